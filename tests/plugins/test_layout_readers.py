import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from leaflight import LeaflightError
from leaflight.contracts import check_layout
from leaflight.data.layouts import LayoutOptions, read_layout
from leaflight.plugins import LAYOUTS, installed
from tests.doc_blocks import blocks
from tests.layouts.datasets_on_disk import labels_by_id, make, photo, write

LABELS = {"a": "cat", "b": "dog"}
FLAT = {f"{name}.png": photo(seed) for seed, name in enumerate(LABELS)}
IN_FOLDERS = {f"{LABELS[name[0]]}/{name}": content for name, content in FLAT.items()}
PIXELS = np.arange(32, dtype=np.uint8).reshape(2, 4, 4)
SAMPLES = {
    "folders": IN_FOLDERS,
    "filenames": {"cat.1.png": photo(0), "dog.1.png": photo(1)},
    "table": FLAT | {"t.csv": ["image,label", "a,cat", "b,dog"]},
    "lists": FLAT | {"t.txt": ["a.png cat", "b.png dog"]},
    "numbered_lists": FLAT | {"images.txt": ["1 a.png", "2 b.png"], "labels.txt": ["1 cat", "2 dog"]},
    "json": FLAT | {"t.json": LABELS},
    "sidecars": FLAT | {"a.cls": "cat", "b.cls": "dog"},
    "per_folder": {f"s{n}/{name}.png": photo(n) for n, name in enumerate(LABELS)}
    | {f"s{n}/t.csv": ["image,label", ",".join(row)] for n, row in enumerate(LABELS.items())},
    "voc": FLAT | {"ImageSets/Main/cat_train.txt": ["a 1", "b -1"], "ImageSets/Main/dog_train.txt": ["a -1", "b 1"]},
    "coco": FLAT
    | {
        "t.json": {
            "images": [{"id": name, "file_name": f"{name}.png"} for name in LABELS],
            "categories": [{"id": name, "name": label} for name, label in LABELS.items()],
            "annotations": [{"image_id": name, "category_id": name} for name in LABELS],
        }
    },
    "label_studio": FLAT
    | {
        "t.json": [
            {"data": {"image": f"{name}.png"}, "annotations": [{"result": [{"value": {"choices": [label]}}]}]}
            for name, label in LABELS.items()
        ]
    },
    "pixels": {"t.csv": pd.DataFrame(PIXELS.reshape(2, 16)).assign(label=LABELS.values()).to_csv(index=False)},
    "parquet": {"t.parquet": pd.DataFrame({"image": FLAT.values(), "label": LABELS.values()}).to_parquet()},
    "class_lists": FLAT | {"cat.txt": ["a.png"], "dog.txt": ["b.png"]},
    "matlab": FLAT,
    "npz": {},
}
READER = """
from leaflight.data.layouts import Reader, records_table

class Faulty(Reader):
    suffixes = (".tags", ".txt")

    def open(self, data, name):
        rows = [{"image": "a.png", "label": "cat"}, {"image": "b.png", "label": "dog"}]
        if name.endswith(".txt"):
            return ON_OTHER_FILES
        FAULT
        return [records_table(name, data.path(name).parent, rows)]
"""


@pytest.mark.parametrize("name", [name for name, package in installed(LAYOUTS) if package == "leaflight"])
def test_built_in_readers(tmp_path, name):
    if name == "npz":
        np.savez(tmp_path / "t.npz", images=PIXELS, labels=list(LABELS.values()))
    if name == "matlab":
        images = np.array([(f"{key}.png", label) for key, label in LABELS.items()], [("fname", "O"), ("class", "O")])
        savemat(tmp_path / "annos.mat", {"annotations": images})
    layout = check_layout(name, write(tmp_path, SAMPLES[name]))
    assert (list(labels_by_id(layout).values()), layout.spec.reader) == (["cat", "dog"], name)


@pytest.mark.parametrize(
    ("fault", "on_other_files", "rule"),
    [
        ("1 / 0", "[]", "read the data when it is chosen.*ZeroDivisionError"),
        ("data.path(name).with_suffix('.index').touch()", "[]", "write nothing"),
        ("rows.append({'image': 'gone.png', 'label': 'dog'})", "[]", r"images that exist.*gone\.png"),
        ("pass", "1 / 0", "leave other data alone"),
    ],
)
def test_a_faulty_reader_is_caught(install, tmp_path, fault, on_other_files, rule):
    source = READER.replace("FAULT", fault).replace("ON_OTHER_FILES", on_other_files)
    install("faulty", source, {LAYOUTS: {"faulty": "faulty:Faulty"}})
    with pytest.raises(LeaflightError, match=rule):
        check_layout("faulty", write(tmp_path / "data", FLAT | {"x.tags": ""}))


@pytest.mark.parametrize("source", ["import not_installed", "raise SystemExit(3)", "Tags = object"])
def test_a_broken_reader_is_named_and_breaks_no_other(install, tmp_path, cli, capsys, source):
    install("bad-tags", source, {LAYOUTS: {"bad": "bad_tags:Tags"}})
    root = write(tmp_path / "data", IN_FOLDERS)
    cli("plugins")
    assert ["bad", "bad-tags"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    assert read_layout(root, LayoutOptions(layout="folders")).notes == []
    assert "bad_tags" not in sys.modules
    layout = read_layout(root)
    assert layout.labels.classes == ("cat", "dog")
    assert "'bad' of bad-tags" in layout.notes[0]
    with pytest.raises(LeaflightError, match="'bad' of bad-tags"):
        read_layout(root, LayoutOptions(layout="bad"))


def test_a_miss_lists_the_choices(tmp_path):
    with pytest.raises(LeaflightError, match=r"one of auto, class_lists, coco, .*voc, not 'cocoa'\. Did you mean coco"):
        LayoutOptions(layout="cocoa")
    with pytest.raises(LeaflightError, match=r"Found no labels that --data\.layout coco reads"):
        read_layout(write(tmp_path, SAMPLES["table"]), LayoutOptions(layout="coco"))


def test_the_guides_reader(install, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader, check = blocks("readers.md", "py")
    project = tomllib.loads(blocks("readers.md", "toml")[0])["project"]
    install(project["name"], reader, project["entry-points"])
    root = write(make(tmp_path / "sample", "a.jpg", "b.jpg", "c.jpg"), {"tags.toml": blocks("readers.md", "toml")[1]})
    exec(check, {})
    layout = read_layout(write(root, {"test.txt": ["c.jpg"]}))
    assert labels_by_id(layout) == {"a.jpg": "healthy", "b.jpg": "rust|scab"}
    assert (labels_by_id(layout, "test"), layout.train.columns["tree"].tolist()) == ({"c.jpg": "rust"}, ["1", "2"])
