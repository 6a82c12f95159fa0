import subprocess
import sys
import unicodedata

import pytest

from leaflight.data.layouts import limits
from leaflight.errors import LeaflightError
from tests.layouts.datasets_on_disk import labels_by_id, make, meaning, read

PETS = ["cat/a.jpg", "cat/b.jpg", "dog/c.jpg", "dog/d.jpg"]
SPLIT = ["train/cat/a.jpg", "train/dog/b.jpg", "val/dog/c.jpg", "test/cat/d.jpg"]
NAMED = ["cat.0.jpg", "cat.1.jpg", "dog.0.jpg", "dog.1.jpg"]


@pytest.fixture
def clean(tmp_path):
    return meaning(read(make(tmp_path / "clean", *PETS)))


def test_class_folders(tmp_path):
    layout = read(make(tmp_path, *PETS))
    assert (layout.labels.task, layout.labels.classes) == ("binary", ("cat", "dog"))
    assert labels_by_id(layout) == {"cat/a.jpg": "cat", "cat/b.jpg": "cat", "dog/c.jpg": "dog", "dog/d.jpg": "dog"}
    assert (layout.val, layout.test, layout.notes) == (None, None, [])


@pytest.mark.parametrize(
    "junk",
    [".DS_Store", "cat/._a.jpg", "__MACOSX/cat/a.jpg", ".ipynb_checkpoints/a.jpg", "cat/Thumbs.db", "@eaDir/a.jpg"],
)
def test_junk_is_neither_image_nor_class(tmp_path, clean, junk):
    layout = read(make(tmp_path / "data", *PETS, junk))
    assert (meaning(layout), layout.skipped) == (clean, [])


def test_stray_text_is_neither_image_nor_class(tmp_path, clean):
    root = make(tmp_path / "data", *PETS, counts="kind,total\ncat,2\ndog,2\n", empty="")
    (root / "docs").mkdir()
    for name in ("cat/notes.txt", "docs/README"):
        (root / name).write_text("BM is not enough to make a bitmap")
    assert meaning(read(root)) == clean


@pytest.mark.parametrize("wrapper", ["archive", "archive/pets/images", "train", "pets/train/train"])
def test_wrapper_folders(tmp_path, clean, wrapper):
    make(tmp_path / "data" / wrapper, *PETS)
    layout = read(make(tmp_path / "data", "preview.png"))
    assert meaning(layout) == clean
    assert layout.train.ids[0] == f"{wrapper}/cat/a.jpg"
    assert [image_id for image_id, _ in layout.skipped] == ["preview.png"]


@pytest.mark.parametrize("name", ["e.JPG", "e.txt", "e", "e.jpg.bak", "é 猫.jpeg"])
def test_an_image_is_one_whatever_its_name(tmp_path, name):
    assert labels_by_id(read(make(tmp_path, *PETS, f"cat/{name}")))[f"cat/{name}"] == "cat"


@pytest.mark.parametrize("name", ["e.CR2", "e.nef", "e.dng", "e.psd", "e.svg", "e.jxl", "empty.png"])
def test_files_that_cannot_be_decoded_are_listed_to_be_reported(tmp_path, name):
    (make(tmp_path, *PETS) / "cat" / name).touch()
    assert f"cat/{name}" in read(tmp_path).train.ids


def test_composed_and_decomposed_folder_names_are_one_class(tmp_path):
    decomposed = unicodedata.normalize("NFD", "épi")
    layout = read(make(tmp_path, "train/épi/a.jpg", "train/blé/b.jpg", f"val/{decomposed}/c.jpg"))
    assert layout.labels.classes == ("blé", "épi")
    assert meaning(layout)[1]["val"] == [("c.jpg", "épi")]


def test_linked_folders_are_followed_but_loops_are_not(tmp_path, clean):
    elsewhere = make(tmp_path / "elsewhere", "c.jpg", "d.jpg")
    root = make(tmp_path / "data", *PETS[:2])
    (root / "dog").symlink_to(elsewhere)
    (root / "cat/up").symlink_to(root)
    (root / "cat/far_up").symlink_to(tmp_path)
    (root / "alias").symlink_to(root / "cat")
    (root / "self").symlink_to(root / "self")
    layout = read(root)
    assert meaning(layout) == clean
    assert any("alias" in note for note in layout.notes)


def test_a_broken_link_to_an_image_keeps_its_row(tmp_path):
    (make(tmp_path, *PETS) / "cat/gone.jpg").symlink_to(tmp_path / "nowhere")
    assert "cat/gone.jpg" in read(tmp_path).train.ids


@pytest.mark.parametrize(
    "form",
    [
        ["Training/cat/a.jpg", "Training/dog/b.jpg", "Validation/dog/c.jpg", "Testing/cat/d.jpg"],
        ["seg_train/seg_train/cat/a.jpg", "seg_train/seg_train/dog/b.jpg", "seg_val/dog/c.jpg", "seg_test/cat/d.jpg"],
        ["cat/train/a.jpg", "dog/train/b.jpg", "dog/valid/c.jpg", "cat/test/d.jpg"],
        ["cat/a.jpg", "dog/b.jpg", "val/dog/c.jpg", "test/cat/d.jpg"],
        ["train/cat/images/a.jpg", "train/dog/images/b.jpg", "val/dog/c.jpg", "test/cat/d.jpg", "extra/e.jpg"],
    ],
)
def test_split_folders(tmp_path, form):
    layout = read(make(tmp_path / "clean", *SPLIT))
    assert labels_by_id(layout, "val") == {"val/dog/c.jpg": "dog"}
    assert labels_by_id(layout, "test") == {"test/cat/d.jpg": "cat"}
    assert meaning(read(make(tmp_path / "form", *form))) == meaning(layout)


@pytest.mark.parametrize("classes", [("bus", "train"), ("bullet_train", "test_tube"), ("control", "test")])
def test_a_class_may_be_named_like_a_split(tmp_path, classes):
    assert read(make(tmp_path, *(f"{name}/1.jpg" for name in classes))).labels.classes == classes


@pytest.mark.parametrize("image", ["test/9.jpg", "test/unknown/9.jpg"])
def test_a_test_folder_without_classes_is_unlabelled(tmp_path, image):
    test = read(make(tmp_path, *SPLIT[:2], image)).test
    assert (test.ids, test.targets) == ([image], None)


def test_a_class_that_only_the_test_folder_has_is_kept(tmp_path):
    layout = read(make(tmp_path, *SPLIT, "test/fox/e.jpg", "test/fox/f.jpg"))
    assert list(labels_by_id(layout, "test").values()) == ["cat", "fox", "fox"]
    assert "No training image has the class fox." in layout.notes


def test_validation_without_labels_is_refused(tmp_path):
    with pytest.raises(LeaflightError, match=r"val/9\.jpg.*none of the training classes"):
        read(make(tmp_path, *SPLIT[:2], "val/9.jpg"))


def test_numeric_classes_sort_as_numbers(tmp_path):
    names = ("-1", "0.5", "2", "10")
    assert read(make(tmp_path, *(f"{name}/a.jpg" for name in names))).labels.classes == names


@pytest.mark.parametrize("images", [PETS[:2], NAMED[:2], ["train/cat/a.jpg"]])
def test_one_class_is_an_error(tmp_path, images):
    with pytest.raises(LeaflightError, match="only one class"):
        read(make(tmp_path, *images))


@pytest.mark.parametrize("data", ["", "dog"])
def test_given_classes_keep_their_columns(tmp_path, data):
    layout = read(make(tmp_path, *PETS[2:]) / data, classes=["fox", "dog", "cat"])
    assert layout.train.targets.tolist() == [[False, True, False]] * 2


def test_a_class_outside_the_given_ones_is_an_error(tmp_path):
    with pytest.raises(LeaflightError, match=r"not expected: dog \(dog/c\.jpg"):
        read(make(tmp_path, *PETS), classes=["cat", "fox"])


def test_too_many_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    with pytest.raises(LeaflightError, match=r"3 classes.*limits are 2 classes"):
        read(make(tmp_path, *PETS, "fox/e.jpg"))


@pytest.mark.parametrize("form", ["{}.{}.jpg", "{}_{}.png", "{} ({}).JPG", "{}{}.jpg", "00{1}-{0}.jpg"])
def test_labels_in_file_names(tmp_path, form):
    expected = {form.format(label, number): label for label in ("great_dane", "pug") for number in (1, 2)}
    assert labels_by_id(read(make(tmp_path, *expected))) == expected


def test_flat_train_and_val_folders(tmp_path):
    layout = read(make(tmp_path, *(f"train/{name}" for name in NAMED), "val/dog.7.jpg", "test/10.jpg", "test/9.jpg"))
    assert labels_by_id(layout, "val") == {"val/dog.7.jpg": "dog"}
    assert (layout.test.ids, layout.test.targets) == (["test/9.jpg", "test/10.jpg"], None)
    assert layout.description == "labels in file names in train/, val/, test/"


@pytest.mark.parametrize(
    "names",
    [["IMG_1.jpg", "IMG_2.jpg", "DSC_1.jpg", "DSC_2.jpg"], ["a1.jpg", "fe3.jpg", "9c.jpg", "8a0f.jpg"]],
)
def test_camera_names_and_hashes_are_not_labels(tmp_path, names):
    with pytest.raises(LeaflightError, match=r"Found no labels.*--data\.label_pattern"):
        read(make(tmp_path, *names))


def test_label_pattern(tmp_path):
    layout = read(make(tmp_path, "x/IMG_1_g0.jpg", "y/IMG_2_g3.jpg", "y/cover.jpg"), label_pattern=r"_g(\d)")
    assert labels_by_id(layout) == {"x/IMG_1_g0.jpg": "0", "y/IMG_2_g3.jpg": "3"}
    assert layout.skipped == [("y/cover.jpg", "no label in the file name")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pattern": "("}, "not a regular expression"),
        ({"label_pattern": "cat"}, "needs parentheses"),
        ({"label_pattern": "(fox)"}, "fits no name"),
        ({"layout": "table"}, "Found no table"),
        ({"layout": "pixels"}, "numbered pixel columns"),
        ({"layout": "tabel"}, "must be one of"),
        ({"id_column": "file"}, "No table in .* has a column 'file'"),
        ({"table": "gone.csv"}, "does not exist"),
        ({"image_folder": "gone"}, "does not exist"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(LeaflightError, match=message):
        read(make(tmp_path, *PETS), **options)


def test_the_sample_submission_orders_the_test_set_and_keeps_missing_files(tmp_path):
    images = [*(f"train/{name}" for name in NAMED), "test/1.jpg", "test/007.jpg", "test/8.jpg"]
    layout = read(make(tmp_path, *images, sample_submission="Id, Label\n007,0.5\n2,0.5\n1,0.5\n"))
    assert layout.test.ids == ["007", "2", "1"]
    assert [source.exists() and source.name for source in layout.test.sources] == ["007.jpg", False, "1.jpg"]
    assert layout.sample_submission.to_dict("list") == {"Id": ["007", "2", "1"], " Label": ["0.5"] * 3}
    assert layout.skipped == [("test/8.jpg", "not in the sample submission")]


def test_reading_does_not_import_torch():
    check = "import sys, leaflight.data.layouts; sys.exit('torch' in sys.modules or 'lightning' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_folder_of_images_beside_a_folder_of_masks_is_not_two_classes(tmp_path):
    make(tmp_path, *(f"{folder}/{name}" for folder in ("images", "masks") for name in NAMED))
    with pytest.raises(LeaflightError, match=r"images/ .* does not look like a class.*--data\.image_folder"):
        read(tmp_path)
    assert read(tmp_path, image_folder="images").labels.classes == ("cat", "dog")


def test_a_labelled_train_folder_is_not_a_class_beside_a_stray_folder(tmp_path):
    layout = read(make(tmp_path, *(f"train/{name}" for name in NAMED), "later/1.jpg"))
    assert layout.labels.classes == ("cat", "dog")
    assert layout.skipped == [("later/1.jpg", "outside the train, val and test folders")]


def test_two_levels_of_folders_that_could_be_classes(tmp_path):
    make(tmp_path, *(f"{day}/{name}" for day in ("day1", "day2") for name in PETS))
    with pytest.raises(LeaflightError, match="day1, day2, or cat, dog inside them") as refusal:
        read(tmp_path)
    assert read(tmp_path, layout="folders").labels.classes == ("day1", "day2")
    assert read(tmp_path, label_pattern=str(refusal.value).split("'")[-2]).labels.classes == ("cat", "dog")


def test_subfolders_belong_to_their_class(tmp_path):
    layout = read(make(tmp_path, "cat/tom/a.jpg", "cat/kit/b.jpg", "dog/c.jpg"))
    assert list(labels_by_id(layout).values()) == ["cat", "cat", "dog"]
    assert layout.notes == ["The folders inside cat are not classes of their own."]


def test_named_images_loose_beside_val_and_test_folders(tmp_path):
    held_out = ["val/dog.7.jpg", "test/1.jpg"]
    clean = read(make(tmp_path / "clean", *(f"train/{name}" for name in NAMED), *held_out))
    loose = read(make(tmp_path / "loose", *NAMED, *held_out))
    assert (meaning(loose), loose.skipped) == (meaning(clean), [])
