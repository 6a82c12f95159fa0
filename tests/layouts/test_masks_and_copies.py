"""Images that are not examples, or are one example stored several times."""

import io

import pytest
from PIL import Image, ImageDraw

from leaflight.data.layouts import LayoutOptions, read_layout
from tests.layouts.datasets_on_disk import labels_by_id, mask, photo, read, write

EXAMPLES = [(kind, 10 * place + number) for place, kind in enumerate(("cyst", "lump")) for number in range(4)]


@pytest.mark.parametrize(
    ("photo_name", "mask_names"),
    [
        ("{}/Imgs/n{}.jpg", ["{}/Imgs/n{}.png"]),
        ("{}/scan ({}).png", ["{}/scan ({})_mask.png", "{}/scan ({})_mask_1.png"]),
        ("{}/images/{}.png", ["{}/masks/{}.png"]),
        ("{}/{}.png", ["{} GT/{}.png"]),
        ("train/{}/{}.png", ["ground_truth/{}/{}_mask.png"]),
        ("images/{}/{}.jpg", ["segmentations/{}/{}.png"]),
        ("Segmentation Data/{}/images/img_{}.png", ["Segmentation Data/{}/lung masks/mask_{}.png"]),
        ("{}/{}_sat.jpg", ["{}/{}_mask.png"]),
        ("{}/{}.jpg", ["masks/{}/{}.jpg"]),
    ],
)
def test_masks_are_not_examples(tmp_path, photo_name, mask_names):
    photos = {photo_name.format(*example): example for example in EXAMPLES}
    masks = {name.format(*each): mask(each[1]) for name in mask_names for each in EXAMPLES}
    layout = read(write(tmp_path, masks | {name: photo(seed) for name, (_, seed) in photos.items()}))
    assert labels_by_id(layout) == {name: kind for name, (kind, _) in photos.items()}
    assert sorted(name for name, reason in layout.skipped if reason == "a mask") == sorted(masks)


@pytest.mark.parametrize("form", ["{}/{}.png", "images/{}/{}.png", "{1}_{0}.png"])
def test_photos_of_masks_are_a_class(tmp_path, form):
    files = {form.format(kind, n): photo(10 * len(kind) + n) for kind in ("mask", "plain") for n in range(4)}
    layout = read(write(tmp_path, files))
    assert (layout.labels.classes, len(layout.train)) == (("mask", "plain"), 8)


@pytest.mark.parametrize("home", ["", "train/"])
@pytest.mark.parametrize("content", [mask, photo])
@pytest.mark.parametrize("classes", [("gt", "pred"), ("label", "photo"), ("bottle", "box", "ground_truth")])
def test_a_folder_that_shares_only_counters_with_classes_is_a_class(tmp_path, classes, content, home):
    files = {
        f"{home}{kind}/{n}.png": (content if kind in ("gt", "label", "ground_truth") else photo)(10 * place + n)
        for place, kind in enumerate(classes)
        for n in range(4)
    }
    layout = read(write(tmp_path, files), task="multiclass")
    assert (layout.labels.classes, len(layout.train)) == (classes, len(files))


def test_photos_are_not_masks_whatever_their_folder(tmp_path):
    files = {f"{kind}/scene{n}.png": photo(10 * len(kind) + n) for kind in ("fake", "ground_truth") for n in range(4)}
    assert len(read(write(tmp_path, files)).train) == 8


def test_one_folder_of_masks_for_images_that_are_numbered_through(tmp_path):
    files = {f"{kind}/{n}.jpg": photo(n) for kind, n in EXAMPLES} | {f"masks/{n}.png": mask(n) for _, n in EXAMPLES}
    assert read(write(tmp_path, files)).labels.classes == ("cyst", "lump")


def drawing(seed, kind):
    image, buffer = Image.new("RGB", (64, 64), "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((seed, 20, seed + 24, 44), fill="black")
    image.save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize("content", [drawing, photo])
def test_drawings_that_share_numbers_with_other_pictures_are_examples(tmp_path, content):
    files = {f"{kind}/{n}.png": drawing(n, "PNG") for kind, n in EXAMPLES}
    files |= {f"{kind}/{n}.jpg": content(n + 20, "JPEG") for kind, n in EXAMPLES}
    assert len(read(write(tmp_path, files)).train) == len(files)


def test_the_note_says_how_to_keep_what_seem_to_be_masks(tmp_path):
    files = {f"{k}/{n}.png": photo(n) for k, n in EXAMPLES} | {f"{k}/{n}_mask.png": mask(n) for k, n in EXAMPLES}
    assert "--data.keep_masks true" in read(write(tmp_path, files)).notes[0]
    assert len(read(tmp_path, layout="folders").train) == len(files) / 2
    kept = read(tmp_path, keep_masks=True, task="binary")
    assert len(kept.train) == len(read_layout(tmp_path, LayoutOptions(task="binary"), kept.spec).train) == len(files)


def test_drawings_are_not_masks_of_photos_with_their_numbers(tmp_path):
    files = {f"photo/{n}.png": photo(n) for n in range(4)} | {f"sketch/{n}.png": mask(n) for n in range(4)}
    assert len(read(write(tmp_path, files)).train) == 8


@pytest.mark.parametrize(
    ("outer", "inner"), [("", "copy/"), ("", "Set/Set/"), ("scans/", "scans/scans/"), ("a/train/", "a/a/train/")]
)
def test_a_set_nested_in_itself(tmp_path, outer, inner):
    files = {f"{home}{kind}/{seed}.png": photo(seed) for home in (outer, inner) for kind, seed in EXAMPLES}
    assert labels_by_id(read(write(tmp_path, files))) == {f"{outer}{k}/{seed}.png": k for k, seed in EXAMPLES}


def test_other_images_under_the_same_names_are_not_a_copy(tmp_path):
    files = {f"{home}{k}/{seed}.png": photo(seed + 99 * len(home)) for home in ("", "more/") for k, seed in EXAMPLES}
    assert len(read(write(tmp_path, files), layout="folders").train) == 16


def test_a_file_in_several_class_folders_has_all_their_labels(tmp_path):
    expected = ["a|b", "a|c", "a|b|c", "b", "c", ""]
    files = {f"{kind or 'no_label'}/{n}.png": photo(n) for n, kinds in enumerate(expected) for kind in kinds.split("|")}
    layout = read(write(tmp_path, files))
    assert {name[-5]: labels for name, labels in labels_by_id(layout).items()} == dict(
        zip("012345", expected, strict=True)
    )
    assert layout.skipped == []
    assert len(read(tmp_path, task="multiclass").train) == len(files)


def test_one_misfiled_copy_does_not_make_the_task_multilabel(tmp_path):
    files = {f"{kind}/{n}.png": photo(10 * ord(kind) + n) for kind in "abc" for n in range(4)}
    assert read(write(tmp_path, files | {"b/0.png": files["a/0.png"]})).labels.task == "multiclass"
