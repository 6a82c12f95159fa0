"""Other data is read as the training data was."""

import json

import pytest

from leaflight.data.layouts import LayoutOptions, LayoutSpec, read_layout
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import labels_by_id, make, read, write

NAMES = ["a.jpg", "b.jpg", "c.jpg"]
TWO_COLUMNS = ["image,sick,ripe", "a.jpg,0,1", "b.jpg,1,0", "c.jpg,1,1"]


@pytest.fixture
def again(tmp_path):
    """Reads one data set with options, and then another as a stored run would."""

    def read_both(first, second, fitted, images=NAMES, first_images=NAMES, **options):
        layout = read(write(make(tmp_path / "fit", *first_images), first), **fitted)
        spec = LayoutSpec.from_plain(json.loads(json.dumps(layout.spec.to_plain())))
        assert spec == layout.spec
        options = LayoutOptions(task=layout.labels.task, classes=layout.labels.classes, **options)
        return list(labels_by_id(read_layout(write(make(tmp_path / "new", *images), second), options, spec)).values())

    return read_both


def test_the_same_column_unless_the_user_names_another(again):
    arguments = (
        {"train.csv": TWO_COLUMNS},
        {"later.csv": ["label,RIPE,sick,image", "1,0,1,a.jpg"]},
        {"label_columns": ["ripe"]},
    )
    assert again(*arguments) == ["0"]
    assert again(*arguments, label_columns=["sick"]) == ["1"]


@pytest.mark.parametrize("header", ["sick", "male", "label,target"])
def test_another_column_is_not_scored_in_silence(again, header):
    rows = [
        f"image,{header}",
        *(
            f"{name},{cells[: 2 * header.count(',') + 1]}"
            for name, cells in zip(NAMES, ("0,1", "1,1", "1,0"), strict=True)
        ),
    ]
    with pytest.raises(
        LeaflightError, match=r"learnt its labels from 'ripe', which new\.csv lacks.*--data\.label_columns"
    ):
        again({"train.csv": TWO_COLUMNS}, {"new.csv": rows}, {"label_columns": ["ripe"]})


@pytest.mark.parametrize(
    "second", [{"new.csv": ["file,Class", "a.jpg,q"]}, {"new.txt": ["a.jpg q"]}, {"new.csv": ["file,p,q", "a.jpg,0,1"]}]
)
def test_the_same_labels_in_another_form(again, second):
    assert again({"train.csv": ["image,species", "a.jpg,p", "b.jpg,q"]}, second, {}) == ["q"]


def test_the_label_map_holds_for_another_layout(again):
    first, fitted = {"train.csv": ["image,label", "a.jpg,0", "b.jpg,1"]}, {"label_map": {0: "cat", 1: "dog"}}
    sizes = {"sizes.csv": ["image,weather", "a.jpg,sun", "b.jpg,rain", "c.jpg,sun"]}
    assert again(first, sizes, fitted, images=["1/a.jpg", "cat/b.jpg", "cat/c.jpg"]) == ["dog", "cat", "cat"]


def test_names_from_a_class_list_hold_without_the_list(again):
    first = {"train.txt": ["a.jpg 0", "b.jpg 1"], "classes.txt": ["cat", "dog"]}
    assert again(first, {"new.txt": ["a.jpg 1", "b.jpg 1"]}, {}) == ["dog", "dog"]


def test_the_separator(again):
    first = {"train.csv": ["image,label", "a.jpg,p+q", "b.jpg,q"]}
    assert again(first, {"new.csv": ["image,label", "a.jpg,q+p"]}, {"label_separator": "+"}) == ["p|q"]


@pytest.mark.parametrize("images", [["x/9_g2.jpg", "y/8_g1.jpg"], ["2/a.jpg"]])
def test_the_pattern_where_it_fits(again, images):
    assert again({}, {}, {"label_pattern": r"_g(\d)"}, images, ["1_g1.jpg", "2_g2.jpg"])[0] == "2"


def test_the_meaning_of_cells(again):
    first = {"train.csv": ["image,p,q", "a.jpg,1,-1", "b.jpg,0,1", "c.jpg,1,"]}
    second = {"new.csv": ["image,q,p", "a.jpg,-1,1", "b.jpg,,1"]}
    assert again(first, second, {"uncertain_labels": "present"}) == ["p|q", "p"]


def test_a_stored_spec_may_lack_entries_or_have_more():
    assert LayoutSpec.from_plain({"reader": "table", "later": 1}) == LayoutSpec("table")


def test_a_choice_between_folders_and_a_table_is_not_asked_again(again):
    images, weather = ["cat/a.jpg", "cat/b.jpg", "dog/c.jpg"], {"meta.csv": ["id,weather", "a,sun", "b,rain", "c,sun"]}
    assert again(weather, weather, {"layout": "table"}, images, images) == ["sun", "rain", "sun"]
    assert again(weather, weather, {"layout": "folders"}, images, images) == ["cat", "cat", "dog"]
