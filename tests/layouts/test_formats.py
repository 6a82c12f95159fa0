"""The exports of annotation tools, and other files that label images."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaflight.data.layouts import read_unlabelled
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import by_stem, follow, labels_by_id, make, read, write

# The files are numbered, so that any row counter fits them too.
LABELS = {"3": ["rust"], "1": ["leaf spot"], "4": ["leaf spot", "rust"], "2": ["scab"], "6": ["scab"], "5": ["rust"]}
EXPECTED = {"train": {name: "|".join(labels) for name, labels in LABELS.items()}}
CODES = {"leaf spot": 0, "rust": 1, "scab": 2}
TASKS = [
    (row, f"/data/upload/7/0a1b2c3{row}-{name}.jpg", labels) for row, (name, labels) in enumerate(LABELS.items(), 1)
]
MINIMAL = [
    {"id": row, "annotation_id": row, "annotator": 1, "image": url, "lead_time": row / 3}
    | {"sentiment": labels[0] if len(labels) == 1 else {"choices": labels}}
    for row, url, labels in TASKS
]
FORMS = {
    "records": {"labels.json": [{"file": f"{name}.jpg", "tags": labels} for name, labels in LABELS.items()]},
    "wrapped records": {
        "x.json": {"version": 1, "items": [{"image": {"path": f"{n}.jpg"}, "labels": v} for n, v in LABELS.items()]}
    },
    "lines": {"data.jsonl": [{"file_name": f"images/{name}.jpg", "label": labels} for name, labels in LABELS.items()]},
    "from image to labels": {"truth.json": {f"{name}.jpg": labels for name, labels in LABELS.items()}},
    "columns": {"t.json": pd.DataFrame({"image": [f"{n}.jpg" for n in LABELS], "label": LABELS.values()}).to_json()},
    "split frame": {
        "t.json": pd.DataFrame({"image": [f"{n}.jpg" for n in LABELS], "label": LABELS.values()}).to_json(
            orient="split"
        )
    },
    "COCO": {
        "annotations/instances.json": {
            "images": [{"id": row, "file_name": f"{name}.jpg"} for row, name in enumerate(LABELS, 1)],
            "categories": [{"id": code, "name": name} for name, code in CODES.items()],
            "annotations": [
                {"image_id": row, "category_id": CODES[n], "bbox": [0, 0, 1, 1]} for row, _, v in TASKS for n in v * 2
            ],
        }
    },
    "Label Studio JSON": {
        "project-7.json": [
            {
                "id": row,
                "data": {"image": url},
                "annotations": [
                    {"was_cancelled": True, "result": [{"from_name": "q", "value": {"choices": ["no"]}}]},
                    {"result": [{"from_name": "q", "value": {"choices": labels}}]},
                ],
                "predictions": [{"result": [{"from_name": "q", "value": {"choices": ["guess"]}}]}],
            }
            for row, url, labels in TASKS
        ]
    },
    "Label Studio JSON-MIN": {"project-7.json": MINIMAL},
    "Label Studio CSV": {
        "project-7.csv": pd.DataFrame(MINIMAL)
        .map(lambda c: json.dumps(c) if isinstance(c, dict) else c)
        .to_csv(index=False)
    },
    "local files": {
        "e.csv": [
            "id,image,choice",
            *(f"{r},/data/local-files/?d=my%20set/{u[-5:]},{'|'.join(v)}" for r, u, v in TASKS),
        ]
    },
    "VOC lists": {
        f"ImageSets/Main/{kind}_trainval.txt": [f"{name} {1 if kind in v else -1:2}" for name, v in LABELS.items()]
        for kind in CODES
    }
    | {"ImageSets/Main/trainval.txt": list(LABELS), "ImageSets/Segmentation/val.txt": ["1", "2"]},
    "VOC XML": {
        f"Annotations/{name}.xml": "<annotation>"
        + "".join(f"<object><name>{label}</name><part><name>tip</name></part></object>" for label in labels)
        + "</annotation>"
        for name, labels in LABELS.items()
    },
    "YOLO": {f"labels/{name}.txt": [f"{CODES[label]} 0.5 0.5 0.1 0.2" for label in v] for name, v in LABELS.items()}
    | {"data.yaml": "names: [leaf spot, rust, scab]"},
    "a list for each class": {f"lists/{kind}.txt": [name for name, v in LABELS.items() if kind in v] for kind in CODES},
    "flags after each name": {
        "list.txt": [f"{name}.jpg {' '.join(str(int(kind in v)) for kind in CODES)}" for name, v in LABELS.items()],
        "classes.txt": list(CODES),
    },
    "LabelMe": {
        f"images/{n}.json": {"flags": {}, "shapes": [{"label": each} for each in v]} for n, v in LABELS.items()
    },
    "a text file each": {f"images/{name}.txt": labels for name, labels in LABELS.items()},
    "a JSON each": {f"images/{name}.json": {"label": labels, "width": 5} for name, labels in LABELS.items()},
}


@pytest.fixture
def root(tmp_path):
    return make(tmp_path, *(f"images/{name}.jpg" for name in LABELS))


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_the_same_labels(root, form):
    layout = read(write(root, FORMS[form]))
    assert by_stem(layout) == EXPECTED
    assert by_stem(read(root, layout=layout.spec.reader)) == EXPECTED


@pytest.mark.parametrize("form", ["records", "lines", "Label Studio JSON", "Label Studio CSV"])
def test_an_export_as_the_data_or_to_predict(root, form):
    export = write(root, FORMS[form]) / next(iter(FORMS[form]))
    assert by_stem(read(export)) == EXPECTED
    assert [source.stem for source in read_unlabelled(export).sources] == list(LABELS)


def test_a_counter_does_not_stand_in_for_names_that_fit_no_file(root):
    write(root, {"export.csv": ["id,image,label", *(f"{row},upload_x{row}.jpg,{v[0]}" for row, _, v in TASKS)]})
    with pytest.raises(LeaflightError, match=r"'upload_x1\.jpg'.*'id' seems only to count.*--data\.id_column"):
        read(root)
    assert labels_by_id(read(root, id_column="id"))["1"] == "rust"


def test_annotators_who_disagree_do_not_make_several_labels(root):
    rows = [f"{name}.jpg,{who},{kind}" for name in LABELS for who, kind in ((1, LABELS[name][0]), (2, "scab"))]
    with pytest.raises(LeaflightError, match="Rows contradict each other"):
        read(write(root, {"export.csv": ["image,annotator,choice", *rows]}))


def test_an_export_in_each_part(tmp_path):
    for part, names in (("train", "ab"), ("valid", "a"), ("test", "b")):
        make(tmp_path, *(f"{part}/{name}.jpg" for name in names))
        write(tmp_path, {f"{part}/_annotations.coco.json": {
            "images": [{"id": place, "file_name": f"{name}.jpg", "location": part} for place, name in enumerate(names)],
            "categories": [{"id": 0, "name": "all"}, {"id": "a", "name": "cat"}, {"id": "b", "name": "dog"}],
            "annotations": [{"image_id": place, "category_id": name} for place, name in enumerate(names)],
        }})  # fmt: skip
    layout = read(tmp_path)
    assert by_stem(layout) == {"train": {"a": "cat", "b": "dog"}, "val": {"a": "cat"}, "test": {"b": "dog"}}
    assert (layout.val.sources[0].parent.name, layout.val.columns["location"].tolist()) == ("valid", ["valid"])


def test_captions_do_not_replace_class_folders(tmp_path):
    names = ["cat/a", "cat/b", "dog/c", "dog/d"]
    write(make(tmp_path, *(f"{name}.jpg" for name in names)), {f"{n}.txt": f"a photo of {n} on a sofa" for n in names})
    assert read(tmp_path).labels.classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.json": '[{"file": "1.jpg", '}, r"Cannot read labels\.json as JSON"),
        ({"train.jsonl": ['{"file": "1.jpg"}', "{oops"]}, r"line 2 of train\.jsonl"),
        ({"images/1.xml": "<annotation>", "images/2.xml": "<annotation/>"}, r"Cannot read images/1\.xml as XML"),
        (
            {"c.json": {"images": [{"id": 1}], "categories": [], "annotations": [{"image_id": 1, "category_id": 9}]}},
            "category '9'",
        ),
    ],
)
def test_broken_exports(root, files, message):
    with pytest.raises(LeaflightError, match=message):
        read(write(root, files))


def test_small_copies_as_pixel_tables_give_way_to_photos(root):
    small = pd.DataFrame(np.arange(128).reshape(2, 64)).add_prefix("pixel").assign(label=[0, 1]).to_csv(index=False)
    write(root, FORMS["records"] | {"small_8.csv": small, "small_8_grey.csv": small})
    assert by_stem(read(root)) == EXPECTED
    assert read(root, table="small_8.csv").train.sources.shape == (2, 8, 8)


def test_a_file_for_each_channel_is_not_read_as_colours(tmp_path):
    make(tmp_path, *(f"{well}_{colour}.png" for well in range(4) for colour in ("red", "green")))
    with pytest.raises(LeaflightError, match=r"several files \(0_green, 0_red\).*ImageDataModule"):
        read(write(tmp_path, {"wells.csv": ["Id,Target", "0,a", "1,b", "2,a", "3,b"]}))


def test_votes(root):
    votes = ["image,very ripe,raw,#bad", *(f"{name}.jpg,{row},3.5,1" for row, name in enumerate(LABELS, 1))]
    with pytest.raises(LeaflightError, match="If they are votes") as refusal:
        read(write(root, {"votes.csv": [*votes[:-1], "5.jpg,1,2,9"]}))
    layout = read(root, label_columns=follow(refusal, "label_columns"))
    assert list(labels_by_id(layout).values()) == ["raw"] * 3 + ["very ripe"] * 2 + ["#bad"]


@pytest.mark.parametrize(
    "rows",
    [
        ["image,label", "nothing.jpg,{}"],
        ["image,label", "1.jpg,{}", "2.jpg,{}"],
        ["image,label", "1.jpg,{}", "1.jpg,b", "2.jpg,b"],
        ["image,label,split", "1.jpg,a,train", "2.jpg,b,{}"],
        ["image,label", "1.jpg,a", "2.jpg,b", "3.jpg,a b", "4.jpg,{} c"],
        ["image,a,b", *(f"{number}.jpg,1,0" for number in range(1, 6)), "6.jpg,{},1"],
    ],
)
def test_a_message_shows_little_of_a_long_cell(root, rows):
    with pytest.raises(LeaflightError) as refusal:
        read(write(root, {"train.csv": [row.format("x" * 5000) for row in rows]}))
    assert "x" * 101 not in str(refusal.value)


def test_rows_of_missing_images_at_the_top_of_a_list_are_kept_to_be_reported(tmp_path):
    write(
        make(tmp_path, "p2.jpg", "p3.jpg"), {"train.txt": ["Survey of planes", "p1 Boeing 737", "p2 Cessna", "p3 A320"]}
    )
    assert labels_by_id(read(tmp_path)) == {"p1": "Boeing 737", "p2": "Cessna", "p3": "A320"}


def test_a_broken_sidecar_need_not_stop_class_folders(tmp_path):
    write(make(tmp_path, "cat/a.jpg", "dog/b.jpg"), {"cat/a.xml": "<annotation>", "dog/b.xml": "<annotation/>"})
    assert "Cannot read cat/a.xml" in read(tmp_path, layout="folders").notes[0]


CELLS = ["1.jpg", "2.jpg", "3", "1", "0", "-1", "cat", "dog", "train", "test", "", " "]
WORDS = st.sampled_from([*CELLS, "id", "image", "images", "label", "data", "annotations", "categories", "shapes"])
VALUES = st.recursive(
    WORDS | st.integers(0, 3) | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)
LINES = st.lists(st.builds(str.join, st.sampled_from(" ,\t"), st.lists(WORDS, max_size=4)), max_size=5)
SIDE_FILES = st.dictionaries(
    st.sampled_from(["a.json", "test.json", "cat/1.json", "dog/2.json"]), VALUES.map(json.dumps)
) | (
    st.dictionaries(
        st.sampled_from(["images.txt", "labels.txt", "val.txt", "cat/x.txt", "dog/x.txt", "split.csv"]), LINES
    )
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(SIDE_FILES)
def test_any_side_files_give_each_image_one_part_or_a_clear_error(files):
    with tempfile.TemporaryDirectory() as folder:
        try:
            layout = read(write(make(Path(folder), "cat/1.jpg", "dog/2.jpg", "dog/3.jpg"), files))
        except LeaflightError:
            return
    held_out = [source for part in (layout.val, layout.test) if part for source in part.sources]
    assert set(layout.train.sources).isdisjoint(held_out)
