"""Which file each row means, and which part of the data it belongs to."""

import unicodedata

import pytest

from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import labels_by_id, make, meaning, read

TRAIN = "id,label\n1,cat\n2,dog\n"
FLAT = ["images/1.jpg", "images/2.jpg", "images/3.jpg", "images/4.jpg"]
FOLDERS = ["train/1.jpg", "train/2.jpg", "val/3.jpg", "test/4.jpg"]
SPLITS = {
    "tables": (FLAT, {"train": TRAIN, "valid": "ID,Label\n3,dog\n", "test": "id\n4\n"}),
    "column": (FLAT, {"all": "id,label,set\n1,cat,train\n2,dog,Train\n3,dog,valid\n4,,test\n"}),
    "flag": (FLAT, {"all": "id,label,is_valid\n1,cat,False\n2,dog,False\n3,dog,True\n", "test": "id\n4\n"}),
    "folders": (FOLDERS, {"labels": TRAIN + "3,dog\n"}),
    "table in each folder": (FOLDERS, {"train/metadata": TRAIN, "val/metadata": "id,label\n3,dog\n"}),
    "overlapping": (FLAT, {"labels": TRAIN + "3,dog\n", "val": "id,label\n3,dog\n", "test": "id,label\n4,-1\n"}),
}


def paths(manifest, root):
    return [source.relative_to(root).as_posix() if source.exists() else None for source in manifest.sources]


@pytest.mark.parametrize("form", SPLITS)
def test_ways_to_give_a_split(tmp_path, form):
    images, tables = SPLITS[form]
    clean = read(make(tmp_path / "clean", "train/cat/1.jpg", "train/dog/2.jpg", "val/dog/3.jpg", "test/4.jpg"))
    layout = read(make(tmp_path / "data", *images, **tables))
    assert (meaning(layout), layout.skipped) == (meaning(clean), [])


def test_an_unknown_value_in_the_split_column(tmp_path):
    with pytest.raises(LeaflightError, match=r"'split' of train\.csv.*'tset' \(row 3\)"):
        read(make(tmp_path, *FLAT, train="id,label,split\n1,cat,train\n2,dog,tset\n"))


def test_a_table_given_as_the_data_is_the_labelled_set_whatever_its_name(tmp_path):
    make(tmp_path, *FLAT, train=TRAIN, val="id,label\n3,dog\n4,cat\n")
    layout = read(tmp_path / "val.csv")
    assert (labels_by_id(layout), layout.val) == ({"3": "dog", "4": "cat"}, None)


def test_a_missing_file_is_not_replaced_by_its_namesake_in_another_part(tmp_path):
    images = ["train/1.jpg", "train/3.jpg", "test/1.jpg", "test/2.jpg"]
    layout = read(make(tmp_path, *images, train=TRAIN + "3,dog\n", sample_submission="id,label\n3,x\n2,x\n1,x\n"))
    assert paths(layout.train, tmp_path) == ["train/1.jpg", None, "train/3.jpg"]
    assert paths(layout.test, tmp_path) == [None, "test/2.jpg", "test/1.jpg"]


@pytest.mark.parametrize("missing", ["q/1.jpg", "p/1.png", "p/1.jpg.jpg"])
def test_a_missing_file_is_not_replaced_by_a_similar_name(tmp_path, missing):
    layout = read(make(tmp_path, "p/1.jpg", "p/2.jpg", train=f"id,label\np/1.jpg,a\np/2.jpg,b\n{missing},b\n"))
    assert paths(layout.train, tmp_path) == ["p/1.jpg", "p/2.jpg", None]


def test_an_id_that_fits_two_files(tmp_path):
    make(tmp_path, "full/1.jpg", "full/2.jpg", "small/1.jpg", "small/2.jpg", train=TRAIN)
    with pytest.raises(LeaflightError, match=r"'1' in train\.csv fits several files.*--data\.image_folder"):
        read(tmp_path)
    assert paths(read(tmp_path, image_folder="small").train, tmp_path) == ["small/1.jpg", "small/2.jpg"]


def test_decomposed_file_names_match_composed_ids(tmp_path):
    on_disk = unicodedata.normalize("NFD", "été.jpg")
    layout = read(make(tmp_path, on_disk, "b.jpg", train="id,label\nété.jpg,a\nb.jpg,b\n"))
    assert paths(layout.train, tmp_path) == [on_disk, "b.jpg"]


@pytest.mark.parametrize("header", [",image_id,label", "id,file,label", "row,Bild,label"])
def test_a_row_counter_is_not_taken_for_the_id(tmp_path, header):
    layout = read(make(tmp_path, *FLAT, train=f"{header}\n1,4,1\n2,3,2\n3,2,3\n4,1,3\n"))
    assert labels_by_id(layout) == {"4": "1", "3": "2", "2": "3", "1": "3"}


def test_two_columns_that_name_different_images(tmp_path):
    make(tmp_path, *FLAT, train="left,right,label\n1.jpg,2.jpg,a\n3.jpg,4.jpg,b\n")
    with pytest.raises(LeaflightError, match=r"'left', 'right'.*--data\.id_column"):
        read(tmp_path)
    assert labels_by_id(read(tmp_path, id_column="right")) == {"2.jpg": "a", "4.jpg": "b"}


def test_images_without_a_row_are_counted_aloud(tmp_path):
    layout = read(make(tmp_path, *FLAT, train=TRAIN))
    assert layout.skipped == [("images/3.jpg", "no row in the table"), ("images/4.jpg", "no row in the table")]
    assert any("Left out 2 images" in note for note in layout.notes)


def test_a_training_table_that_fits_no_image_is_not_passed_over(tmp_path):
    with pytest.raises(LeaflightError, match=r"No column of train\.csv names image files"):
        read(make(tmp_path, "x/a.jpg", "y/b.jpg", train=TRAIN))


def test_class_folders_beside_a_table_of_something_else(tmp_path):
    make(tmp_path, "cat/1.jpg", "cat/2.jpg", "dog/3.jpg", meta="id,weather\n1,sun\n2,rain\n3,sun\n")
    with pytest.raises(LeaflightError, match=r"--data\.layout folders or --data\.layout table"):
        read(tmp_path)
    assert read(tmp_path, layout="folders").labels.classes == ("cat", "dog")
    assert read(tmp_path, layout="table").labels.classes == ("rain", "sun")
    assert read(make(tmp_path, meta="id,width,date\n1,5,2020\n2,5,2021\n3,6,2021\n")).labels.classes == ("cat", "dog")


def test_class_folders_with_a_list_of_test_images(tmp_path):
    layout = read(make(tmp_path, "train/cat/1.jpg", "train/dog/2.jpg", "test/3.jpg", test="id,site\n3,north\n"))
    assert (layout.labels.classes, layout.test.ids) == (("cat", "dog"), ["test/3.jpg"])


def test_a_sample_submission_without_its_images_is_set_aside(tmp_path):
    layout = read(make(tmp_path, *FOLDERS[:2], train=TRAIN, sample_submission="id,label\n1,x\n"))
    assert (layout.test, layout.sample_submission) == (None, None)
    assert "no submission" in layout.notes[0]


def test_test_labels_follow_the_order_of_the_sample_submission(tmp_path):
    make(tmp_path, *FLAT, train=TRAIN, test="id,label\n3,cat\n4,dog\n", sample_submission="id,label\n4,x\n3,x\n")
    assert list(labels_by_id(read(tmp_path), "test").items()) == [("4", "dog"), ("3", "cat")]


def test_a_validation_table_that_fits_no_image_is_not_passed_over(tmp_path):
    with pytest.raises(LeaflightError, match=r"No column of val\.csv names image files"):
        read(make(tmp_path, *FLAT, train=TRAIN, val="id,label\nx,cat\n"))


def test_unbreakable_spaces_match_plain_ones(tmp_path):
    layout = read(make(tmp_path, "a 1.jpg", "b\u202f2.jpg", train="id,label\na\xa01.jpg,p\nb 2.jpg,q\n"))
    assert paths(layout.train, tmp_path) == ["a 1.jpg", "b\u202f2.jpg"]
