"""Class folders are not overruled, thinned or split by a file that was not meant for that."""

import hashlib
import pickle

import pytest

from leaflight.data.layouts import LayoutOptions
from leaflight.data.layouts.opening import discover
from leaflight.data.layouts.reader import NamedReader, Reader
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, make, read, write
from tests.layouts.leaves import (
    EXPECTED,
    FLAT,
    IN_FOLDERS,
    KINDS,
    LABEL,
    PARTS,
    STEMS,
    TABLE,
    lines,
    lists,
)

FEW = STEMS[:5]
RESULTS = {
    "test_predictions.csv": ["image,label", *lines("{stem}.jpg,ash", FEW)],
    "predictions.json": {f"{stem}.jpg": KINDS[row % 2] for row, stem in enumerate(STEMS)},
    "val_results.json": [{"file": f"{stem}.jpg", "label": "ash"} for stem in FEW],
    "run/validation.csv": ["id,truth,prob_ash", *lines("{stem}.jpg,{kind},0.{row}", FEW)],
    "misclassified_val.txt": lines("{stem}.jpg", FEW),
    "to_test.txt": lines("{stem}.jpg", FEW),
    "train_errors.txt": lines("{stem}.jpg", FEW),
    "test_predictions.pkl": pickle.dumps(lines("{stem}.jpg", FEW)),
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("in_folders", [True, False])
def test_results_and_working_lists_are_passed_over(tmp_path, name, in_folders):
    root = make(tmp_path, *IN_FOLDERS) if in_folders else write(make(tmp_path, *FLAT), {"labels.csv": TABLE})
    layout = read(write(root, {name: RESULTS[name]}))
    assert by_stem(layout) == {"train": LABEL}
    assert name in " ".join(layout.notes)


@pytest.mark.parametrize("name", ["test_predictions.csv", "submission.csv", "results.csv"])
def test_predictions_do_not_label_a_test_folder(tmp_path, name):
    make(tmp_path, *(f"train/{LABEL[s]}/{s}.jpg" for s in STEMS[:18]), *lines("test/{stem}.jpg", STEMS[18:]))
    test = read(write(tmp_path, {name: ["image,label", *lines("{stem}.jpg,{kind}", STEMS[18:])]})).test
    assert (len(test), test.targets) == (6, None)


def test_predictions_are_labels_only_when_named(tmp_path):
    with pytest.raises(LeaflightError, match=r"predictions\.csv.*--data\.table"):
        read(write(make(tmp_path, *FLAT), {"predictions.csv": TABLE}))
    assert by_stem(read(tmp_path, table="predictions.csv")) == {"train": LABEL}


def test_results_may_be_the_only_labels(tmp_path):
    assert by_stem(read(write(make(tmp_path, *FLAT), {"results.csv": TABLE}))) == {"train": LABEL}


@pytest.mark.parametrize(
    "files",
    [
        lists("leaves_{}.txt", "{stem}"),
        {"train.txt": PARTS["train"], "val_fold1.txt": PARTS["val"], "hard_test.txt": PARTS["test"]},
    ],
)
def test_lists_with_longer_names_that_are_a_split(tmp_path, files):
    assert by_stem(read(write(make(tmp_path, *IN_FOLDERS), files))) == EXPECTED


@pytest.mark.parametrize(
    "fields",
    [
        lambda row: {"category": ("photo", "art")[row % 2]},
        lambda row: {"tags": ["green", ("wet", "dry")[row % 2]]},
        lambda row: {"category": ("small", "small", "large")[row % 3]},
        lambda row: {"category": ("photo", "art", "", "art")[row % 4]},
    ],
)
def test_metadata_that_disagrees_with_class_folders_is_a_choice(tmp_path, fields):
    records = [{"file": f"{stem}.jpg"} | fields(row) for row, stem in enumerate(STEMS)]
    with pytest.raises(LeaflightError, match=r"metadata\.json.*--data\.layout folders"):
        read(write(make(tmp_path, *IN_FOLDERS), {"metadata.json": records}))
    assert by_stem(read(tmp_path, layout="folders")) == {"train": LABEL}


def test_metadata_labels_folders_that_only_divide_the_files(tmp_path):
    make(tmp_path, *(f"batch_{row % 2}/{stem}.jpg" for row, stem in enumerate(STEMS)))
    records = [{"file": f"{stem}.jpg", "category": kind} for stem, kind in LABEL.items()]
    assert by_stem(read(write(tmp_path, {"metadata.json": records}))) == {"train": LABEL}


BOX = "<annotation><object><name>leaf</name></object></annotation>"
ASIDES = {
    "checksums": {"sums.txt": [f"{hashlib.sha256(stem.encode()).hexdigest()}  {stem}.jpg" for stem in STEMS]},
    "a table of checksums": {"files.csv": ["image,digest", *lines("{stem}.jpg,f{row}e")]},
    "licences": {"credits.txt": [f"{stem}.jpg {('CC0', 'CC-BY')[row % 2]}" for row, stem in enumerate(STEMS)]},
    "one category": {"metadata.json": [{"file": f"{stem}.jpg", "category": "photo"} for stem in STEMS]},
    "VOC boxes": {name.replace(".jpg", ".xml"): BOX for name in IN_FOLDERS},
    "YOLO boxes": {name.replace(".jpg", ".txt"): "0 0.5 0.5 0.2 0.2" for name in IN_FOLDERS},
}


@pytest.mark.parametrize("form", ASIDES)
def test_what_cannot_be_labels_leaves_class_folders_alone(tmp_path, form):
    assert by_stem(read(write(make(tmp_path, *IN_FOLDERS), ASIDES[form]))) == {"train": LABEL}


@pytest.mark.parametrize(("header", "ones", "held_out"), [("valid", 21, 0), ("valid", 6, 6), ("is_valid", 21, 21)])
def test_a_flag_that_most_rows_have_is_one_of_quality(tmp_path, header, ones, held_out):
    rows = [f"{stem},{LABEL[stem]},{int(row < ones)}" for row, stem in enumerate(STEMS)]
    layout = read(write(make(tmp_path, *FLAT), {"labels.csv": [f"id,label,{header}", *rows]}))
    assert len(layout.train) == len(STEMS) - held_out


def test_the_counters_of_an_old_run_name_no_images(tmp_path):
    make(tmp_path, *(f"{KINDS[number % 2]}/{number}.jpg" for number in range(12)))
    layout = read(write(tmp_path, {"run/curves.csv": ["epoch,step,loss", "0,3,0.5", "1,7,0.4", "2,11,0.3"]}))
    assert (len(layout.train), layout.labels.classes) == (12, KINDS[:2])


def test_train_and_eval_beside_a_class_are_classes(tmp_path):
    classes = ("car", "eval", "train")
    assert read(make(tmp_path, *(f"{kind}/{n}.jpg" for kind in classes for n in range(3)))).labels.classes == classes


def test_a_plugins_crash_names_the_file(tmp_path):
    class Counts(Reader):
        suffixes = (".counts",)

        def open(self, data, name):
            return [int(data.text(name))]

    found = discover(write(make(tmp_path, *IN_FOLDERS), {"leaf.counts": "many"}), LayoutOptions())
    found.readers = [NamedReader("counts", Counts(), "The reader 'counts'")]
    with pytest.raises(LeaflightError, match=r"'counts' failed on leaf\.counts: ValueError"):
        found.open("leaf.counts")


def test_a_list_that_disagrees_with_labels_in_file_names_is_a_question(tmp_path):
    names = [f"{label}.{k}.jpg" for label in ("cat", "dog") for k in range(6)]
    (make(tmp_path, *names) / "credits.txt").write_text("".join(f"{n} author{k % 3}\n" for k, n in enumerate(names)))
    with pytest.raises(LeaflightError, match=r"--data\.layout filenames or --data\.layout table"):
        read(tmp_path)
    assert read(tmp_path, layout="filenames").labels.classes == ("cat", "dog")
    assert read(tmp_path, layout="table").labels.classes == ("author0", "author1", "author2")
