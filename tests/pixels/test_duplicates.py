import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from leaflight.data.duplicates import duplicate_groups, find_relatives
from leaflight.data.duplicates.neighbours import near_pairs
from leaflight.data.imageset import ImageSet
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError
from tests.textures import frames, texture, versions


def image_set(images, size):
    preprocess = Preprocessing(size)
    pixels = np.stack([preprocess(image) for image in images])
    return ImageSet.load(Manifest([str(row) for row in range(len(pixels))], pixels), preprocess)


def copy_of(image, longer_side, quality):
    small = image.copy()
    small.thumbnail((longer_side, longer_side))
    file = io.BytesIO()
    small.save(file, "JPEG", quality=quality)
    return Image.open(file)


def group_count(images, size):
    return len(set(duplicate_groups(image_set(images, size))))


def assert_copies_are_paired(photos, size):
    copies = [copy_of(photo, *[(96, 70), (128, 50), (999, 30)][row % 3]) for row, photo in enumerate(photos)]
    groups = duplicate_groups(image_set(photos, size), image_set([*copies, photos[0]], size)).tolist()
    assert len(set(groups)) == len(photos)
    assert groups[len(photos) :] == [*groups[: len(photos)], groups[0]]


@pytest.mark.parametrize("size", [28, 64, 224])
def test_copies_are_paired_across_sets(scene, size):
    assert_copies_are_paired([scene(seed, (256, 192)) for seed in range(15)], size)


def test_copies_of_real_photos_are_paired(real_data):
    folders = [real_data / "plant2021" / "train_images", real_data / "dogs-vs-cats" / "train"]
    paths = [path for folder in folders for path in sorted(folder.iterdir())[:30]]
    assert_copies_are_paired([Image.open(path).convert("RGB") for path in paths], 224)


def test_distinct_digits_are_not_paired():
    digits = np.unique(load_digits().images, axis=0) / 16
    assert group_count(digits, 8) >= len(digits) - 2


def test_distinct_real_digits_are_not_paired(real_data):
    with zipfile.ZipFile(real_data / "digit-recognizer.zip") as archive:
        table = next(name for name in archive.namelist() if name.endswith("train.csv"))
        ones = [line for line in archive.read(table).decode().splitlines() if line.startswith("1,")]
    digits = np.loadtxt(ones, np.uint8, delimiter=",")[:, 1:].reshape(-1, 28, 28)
    assert group_count(digits, 28) == len(digits)


@pytest.mark.parametrize("size", [16, 32, 224])
@pytest.mark.parametrize(("pattern", "noise"), [("plain", 2), ("plain", 25), ("square", 2), ("stripes", 10)])
def test_one_pattern_under_different_noise_is_not_paired(size, pattern, noise):
    base = np.full((size, size, 3), [180, 60, 60])
    if pattern == "square":
        base[size // 4 : size // 2, size // 4 : size // 2] = 220
    elif pattern == "stripes":
        base[np.arange(size) % 8 < 3] = 220
    images = np.random.default_rng(0).normal(base, noise, (8, *base.shape)).clip(0, 255).astype(np.uint8)
    assert group_count(images, size) == 8


def test_a_small_object_in_different_places_is_not_paired():
    images = np.full((30, 64, 64, 3), 230, np.uint8)
    for step, image in enumerate(images):
        image[20:26, step : step + 6] = 40
    assert group_count(images, 64) == 30


def test_small_steps_do_not_chain_a_set_together(scene):
    fade = [Image.blend(scene(0), scene(1), step / 59) for step in range(60)]
    assert group_count(fade[:5], 64) == 1
    groups = duplicate_groups(image_set([*fade, fade[0]], 64))
    assert np.bincount(groups).max() == 2
    assert groups[0] == groups[-1]


@pytest.mark.parametrize("size", [1, 3, 32])
def test_blank_images_are_grouped_only_when_identical(size):
    images = [Image.new("L", (8, 8), level) for level in [100] * 20 + [101, 102]]
    assert sorted(np.bincount(duplicate_groups(image_set(images, size)))) == [1, 1, 20]


def test_empty_sets_and_mixed_sizes(scene):
    images = image_set([scene(), scene()], 32)
    assert duplicate_groups(images.take([])).tolist() == []
    assert duplicate_groups(images.take([]), images, images.take([])).tolist() == [0, 0]
    with pytest.raises(LeaflightError, match="one image size"):
        duplicate_groups(images, image_set([scene()], 16))


@pytest.mark.parametrize("size", [64, 224])
def test_altered_copies_are_found(size):
    images = [each for seed in range(12) for each in versions(texture(seed, (160, 120)))]
    copies = find_relatives([image_set(images, size)]).copies.reshape(12, -1)
    assert (copies == copies[:, :1]).all() and len(set(copies[:, 0])) == 12


def test_altered_copies_of_real_photos_are_found(real_data):
    folders = [real_data / "plant2021" / "train_images", real_data / "dogs-vs-cats" / "train"]
    photos = [Image.open(path).convert("RGB") for folder in folders for path in sorted(folder.iterdir())[:20]]
    groups = duplicate_groups(image_set([each for photo in photos for each in versions(photo)], 224)).reshape(40, -1)
    assert (groups == groups[:, :1]).all(axis=1).sum() >= 38 and len(set(groups[:, 0])) == 40


def test_tiny_copies_are_found_in_all_eight_views():
    images = [texture(seed).resize((24, 24)) for seed in range(10)]
    views = [view for image in images for view in (image, *map(image.transpose, Image.Transpose))]
    groups = duplicate_groups(image_set(views, 24)).reshape(10, -1)
    assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 10


@pytest.mark.parametrize(("count", "step"), [(11, 0), (11, 3), (45, 8)])
def test_frames_of_a_clip_are_one_group_however_many(count, step):
    random = np.random.default_rng(0)
    clips = [np.asarray(frame) for seed in range(4) for frame in frames(seed, count, step)]
    noisy = random.normal(clips, 4).clip(0, 255).astype(np.uint8)
    groups = duplicate_groups(image_set(noisy, 96)).reshape(4, -1)
    assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 4


def test_a_clip_that_stops_and_moves_on_is_one_group():
    stops = [np.asarray(frame) for seed in range(3) for frame in frames(seed, 4, 20) for _ in range(15)]
    noisy = np.random.default_rng(0).normal(stops, 1).clip(0, 255).astype(np.uint8)
    assert group_count(noisy, 96) == 3


def test_frames_with_a_moving_subject_are_a_scene_but_not_copies():
    images = np.stack([np.asarray(texture(seed, (96, 96))) for seed in range(4) for _ in range(6)])
    for number, image in enumerate(images):
        image[40:58, 12 * (number % 6) :][:, :18] = 0
    relatives = find_relatives([image_set(images, 96)])
    assert (len(set(relatives.scenes)), len(set(relatives.copies))) == (4, 24)


def test_parts_of_one_make_are_not_copies():
    images = np.stack([np.asarray(texture(seed, (96, 96)).convert("L")) // 12 + 150 for seed in range(30)])
    images[:, 14::22] = images[:, 15::22] = images[:, :, 3] = 40
    assert group_count(images, 96) == 30


def test_parts_whose_labels_lie_in_their_fine_detail_are_not_a_scene():
    makes = [np.asarray(texture(seed, (96, 96)).resize((16, 16)).resize((96, 96))) for seed in range(4)]
    pixels = np.random.default_rng(0).normal(np.repeat(makes, 10, axis=0), 5).clip(0, 255).astype(np.uint8)
    for labels, groups in ((np.arange(40) // 10 % 2, 4), (np.arange(40) % 2, 40)):
        manifest = Manifest(list(map(str, range(40))), pixels, np.eye(2, dtype=bool)[labels])
        assert len(set(duplicate_groups(ImageSet.load(manifest, Preprocessing(96))))) == groups


def test_near_pairs_finds_most_twins_among_many():
    random = np.random.default_rng(0)
    vectors = np.repeat(random.normal(0, 30, (3000, 32)), 2, axis=0) + random.normal(0, 3, (6000, 32))
    pairs = near_pairs(vectors.astype(np.int8), np.arange(6000), 2, 3)
    assert (pairs[:, 0] // 2 == pairs[:, 1] // 2).sum() > 0.95 * 3000 and (pairs[:, 0] < pairs[:, 1]).all()
