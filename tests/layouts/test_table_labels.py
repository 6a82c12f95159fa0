"""Which columns are labels, and what their cells mean."""

import json

import pandas as pd
import pytest

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import labels_by_id, make, meaning, read

CLASSES = ["healthy", "rust", "scab"]
ROWS = [["healthy"], ["rust"], ["scab"], ["scab", "rust"], ["rust", "scab"], ["healthy", "rust"]]
NAMES = [f"{letter}.jpg" for letter in "abcdef"]


@pytest.fixture
def table(tmp_path):
    """Reads a table of the given columns beside six images."""

    def read_columns(columns, **options):
        frame = pd.DataFrame(columns)
        frame = frame if "image" in frame else frame.assign(image=NAMES[: len(frame)])
        return read(make(tmp_path, *NAMES, train=frame.to_csv(index=False)), **options)

    return read_columns


def indicators(no, yes):
    return {name: [yes if name in row else no for row in ROWS] for name in CLASSES}


def labels(layout):
    return list(labels_by_id(layout).values())


MULTILABEL = {
    **{repr(mark): {"labels": [mark.join(row) for row in ROWS]} for mark in (" ", ",", ", ", ";", "; ", " | ")},
    "python list": {"labels": [repr(row) for row in ROWS]},
    "python tuple": {"labels": [repr(tuple(row)) for row in ROWS]},
    "json list": {"labels": [json.dumps(row) for row in ROWS]},
    "numpy list": {"labels": [repr(row).replace(",", "") for row in ROWS]},
    "bare list": {"labels": [f"[{', '.join(row)}]" for row in ROWS]},
    "row per label": {
        "image": [name for name, row in zip(NAMES, ROWS, strict=True) for _ in row],
        "label": [label for row in ROWS for label in row],
    },
    "0/1": indicators(0, 1),
    "0.0/1.0": indicators(0.0, 1.0),
    "exponents": indicators("0.000e+00", "1.000e+00"),
    "TRUE/FALSE": indicators("FALSE", "TRUE"),
    "ticks": indicators("", "x"),
    "0/1 beside a date and a site": {"date": ["2021-01-02", "2021-01-03"] * 3, "site": list("nsnsns")}
    | indicators(0, 1),
    "both forms": {"found": [" ".join(row) for row in ROWS]} | indicators(0, 1),
}


@pytest.mark.parametrize("form", MULTILABEL)
def test_multilabel_forms(table, form):
    clean = table({"labels": ["|".join(row) for row in ROWS]})
    assert labels(clean) == ["healthy", "rust", "scab", "rust|scab", "rust|scab", "healthy|rust"]
    assert (clean.labels.task, clean.labels.allow_empty) == ("multilabel", False)
    assert meaning(table(MULTILABEL[form])) == meaning(clean)


def test_lists_in_parquet(tmp_path):
    pd.DataFrame({"image": NAMES, "tags": ROWS}).to_parquet(make(tmp_path, *NAMES) / "train.parquet")
    assert labels(read(tmp_path))[2:4] == ["scab", "rust|scab"]


@pytest.mark.parametrize("cells", [[0, 1, 1], [0.0, 1.0, 1.0], ["FALSE", "TRUE", "true"]])
def test_one_indicator_column_is_binary(table, cells):
    layout = table({"has_cactus": cells})
    assert (layout.labels.task, labels(layout)) == ("binary", ["0", "1", "1"])


def test_one_hot_columns_are_multiclass_in_column_order(table):
    layout = table({"pear": [1, 0, 0], "date": [0, 0, 1], "apple": [0, 1, 0], "verified": [1, 1, 0]})
    assert (layout.labels.task, layout.labels.classes) == ("multiclass", ("pear", "date", "apple"))
    assert labels(layout) == ["pear", "apple", "date"]


@pytest.mark.parametrize("name", ["date", "camera", "picture"])
def test_a_column_that_completes_one_hot_rows_is_a_class_whatever_its_name(table, name):
    assert labels(table({"pear": [1, 0, 0], "apple": [0, 1, 0], name: [0, 0, 1]})) == ["pear", "apple", name]


def test_a_stray_value_does_not_drop_an_indicator_column(table):
    with pytest.raises(LeaflightError, match=r"'scab' of train\.csv should hold 0 or 1, but has '2' \(row 4\)"):
        table(indicators(0, 1) | {"scab": [0, 0, 2, 1, 1, 0]})


@pytest.mark.parametrize("names", [("label", "category"), ("species", "disease"), ("Art", "Ort"), ("label", "label")])
def test_two_plausible_label_columns(tmp_path, names):
    make(tmp_path, *NAMES[:3], train=f"image,{','.join(names)}\na.jpg,x,p\nb.jpg,x,q\nc.jpg,z,q\n")
    with pytest.raises(LeaflightError, match=rf"'{names[0]}' or '{names[1]}.*--data\.label_columns"):
        read(tmp_path)
    assert labels(read(tmp_path, label_columns=[names[0].upper()])) == ["x", "x", "z"]


def test_the_sample_submission_settles_the_label_column(table, tmp_path):
    make(tmp_path, "test/t.jpg", sample_submission="image,disease\nt.jpg,rust\n")
    assert labels(table({"species": list("aab"), "disease": list("pqq")})) == list("pqq")


def test_labels_that_differ_in_spelling(table):
    columns = {"label": ["rust", "scab", "Rust", "rust"]}
    with pytest.raises(LeaflightError, match=r"'Rust' \(row 4 of train\.csv\) and 'rust' \(rows 2, 5.*label_map"):
        table(columns)
    assert labels(table(columns, label_map={"Rust": "rust"})) == ["rust", "scab", "rust", "rust"]
    assert labels(table(columns, classes=["rust", "Rust", "scab"])) == columns["label"]
    assert labels(table({"label": ["A", "a"]})) == ["A", "a"]


def test_label_map_takes_numbers_as_keys(table):
    assert labels(table({"label": [0, 1]}, label_map={0: "cat", 1: "dog"})) == ["cat", "dog"]


def test_an_ambiguous_separator(table):
    columns = {"label": ["scab", "rust", "scab rust", "powdery mildew"]}
    with pytest.raises(LeaflightError, match=r"row 4 of train\.csv, 'scab rust' may be.*--data\.label_separator"):
        table(columns)
    assert labels(table(columns, label_separator="none")) == columns["label"]
    assert labels(table(columns, label_separator=" "))[2:] == ["rust|scab", "mildew|powdery"]


def test_a_models_classes_split_cells_that_alone_would_not_be(table):
    assert labels(table({"label": ["scab rust"]}, classes=CLASSES, task="multilabel")) == ["rust|scab"]


def test_contradicting_rows(table):
    columns = {"image": [*NAMES, "b.jpg"], "label": [*CLASSES, *CLASSES, "scab"]}
    with pytest.raises(LeaflightError, match=r"'b\.jpg' is 'rust' and 'scab' in rows 3, 8.*--data\.task multilabel"):
        table(columns)
    assert labels(table(columns, task="multilabel"))[1] == "rust|scab"


def test_rows_are_numbered_as_in_the_file(tmp_path):
    make(tmp_path, *NAMES, train='Survey\n\nimage,label,note\na.jpg,x,"two\nlines"\n\nb.jpg,,\nc.jpg,z,\n')
    with pytest.raises(LeaflightError, match=r"missing in row 7 of train\.csv"):
        read(tmp_path)


@pytest.mark.parametrize(
    "columns",
    [
        {"label": ["p", " ", "q"]},
        {"label": ["p", "#N/A", "q"]},
        {"p": [1, 0, 0], "q": [0, 0, 1]},
        {"p": [1, "", 0], "q": [0, "", 1]},
    ],
)
def test_an_empty_label_is_never_a_class(table, columns):
    with pytest.raises(LeaflightError, match=r"missing in row 3 .*--data\.empty_labels"):
        table(columns)
    skipping = table(columns, empty_labels="skip")
    assert labels_by_id(skipping) == {"a.jpg": "p", "c.jpg": "q"}
    assert [reason for image_id, reason in skipping.skipped if image_id == "b.jpg"] == ["no label in train.csv"]
    keeping = table(columns, empty_labels="none")
    assert (labels(keeping), keeping.labels.task, keeping.labels.allow_empty) == (["p", "", "q"], "multilabel", True)


def test_a_row_of_zeros_among_multilabel_rows_has_no_label(table):
    assert labels(table({"p": [1, 0, 1], "q": [0, 0, 1]})) == ["p", "", "p|q"]


def test_an_exclusive_task_refuses_several_labels(table):
    with pytest.raises(LeaflightError, match=r"exactly one class.*rows 5, 6, 7 of train\.csv"):
        table(indicators(0, 1), task="multiclass")


@pytest.mark.parametrize("option", [{"id_column": "x"}, {"label_columns": ["x"]}])
def test_a_column_that_is_not_there(table, option):
    with pytest.raises(LeaflightError, match=rf"no column 'x' \(--data\.{next(iter(option))}\).*label, image"):
        table({"label": list("pq")}, **option)


@pytest.mark.parametrize("pair", [["scab", "scab."], ["leaf spot", "leaf_spot"], ["2", "2.0"], ["1", "\uff11"]])
def test_other_near_spellings_are_not_silently_two_classes(table, pair):
    with pytest.raises(LeaflightError, match="differ only in spelling"):
        table({"label": [*pair, "rust"]})


@pytest.mark.parametrize(
    ("cells", "note"),
    [(["1", "2", "NaN"], "'NaN' (row 4 of train.csv)"), (["scab", "scab rust", "healthy"], "each: 'scab rust'")],
)
def test_a_doubtful_class_is_said_aloud(table, cells, note):
    layout = table({"label": cells})
    assert labels(layout) == cells
    assert note in layout.notes[-1]


def test_measurements_are_not_classes(tmp_path):
    rows = "".join(f"{number}.jpg,{number / 7:.3f}\n" for number in range(20))
    make(tmp_path, *(f"{number}.jpg" for number in range(20)), train="image,target\n" + rows)
    with pytest.raises(LeaflightError, match=r"a label of its own.*--data\.label_columns"):
        read(tmp_path)
    assert len(read(tmp_path, label_columns=["target"]).labels.classes) == 20


def test_minus_one_without_any_zero_is_absent(table):
    assert meaning(table(indicators(-1, 1))) == meaning(table(indicators(0, 1)))


@pytest.mark.parametrize(
    ("choice", "expected"), [("absent", ["p", "", "q", ""]), ("present", ["p|q", "p", "q", ""]), ("skip", ["q", ""])]
)
def test_uncertain_cells(table, choice, expected):
    columns = {"Sex": list("FMMF"), "p": ["1.0", "-1.0", "", "0.0"], "q": ["-1.0", "", "1.0", ""]}
    with pytest.raises(LeaflightError, match=r"rows 2, 3\).*--data\.uncertain_labels absent, present or skip"):
        table(columns)
    layout = table(columns, uncertain_labels=choice)
    assert (labels(layout), layout.labels.task) == (expected, "multilabel")


def test_uncertain_cells_in_one_column(table):
    assert labels(table({"p": [1, -1, "", 0]}, uncertain_labels="present")) == list("1100")


@pytest.mark.parametrize(("choice", "message"), [("skip", "is for columns of 0, 1 and -1"), ("yes", "must be one of")])
def test_uncertain_labels_takes_effect_or_is_refused(table, choice, message):
    with pytest.raises(LeaflightError, match=message):
        table({"label": list("pq")}, uncertain_labels=choice)


def test_a_group_is_never_offered_as_the_labels(table):
    columns = {"lesion_id": list("aabbcc"), "dx": list("ppqqpp"), "dx_type": list("xyxyxy"), "sex": list("fffmmm")}
    assert labels(table(columns)) == columns["dx"]
    with pytest.raises(LeaflightError, match="several columns") as refusal:
        table({"lesion_id": list("aabbcc"), "Art": list("ppqqpp"), "Ort": list("xyxyxy")})
    assert "lesion_id" not in str(refusal.value)
