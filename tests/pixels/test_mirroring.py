"""Images are mirrored unless their classes depend on left and right."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps

from leaflight import ImageDataModule
from leaflight.data import lopsidedness
from leaflight.data.preprocessing import Preprocessing
from leaflight.models.views import views

SIDE = 80


def mark(shape):
    stencil = Image.new("L", (64, 64))
    draw = ImageDraw.Draw(stencil)
    if shape == "arrow":
        draw.rectangle((0, 26, 36, 38), 255)
        draw.polygon([(34, 8), (63, 32), (34, 56)], 255)
    elif shape == "ring":
        draw.ellipse((4, 4, 60, 60), outline=255, width=10)
    else:
        draw.text((32, 32), shape, 255, ImageFont.load_default(64), anchor="mm", stroke_width=2)
    return stencil


def photo(random, *stencils):
    """Marks of any size, colour and place, on clutter."""
    picture = Image.fromarray(random.integers(0, 256, (7, 7, 3), np.uint8)).resize((SIDE, SIDE))
    for stencil in stencils:
        side = random.integers(24, 48)
        corner = tuple(random.integers(0, SIDE - side, 2).tolist())
        picture.paste(tuple(random.integers(0, 256, 3).tolist()), corner, stencil.resize((side, side)))
    return np.asarray(picture)


def data_of(stencils, each, **options):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(stencils)), each)
    images = np.stack([photo(random, stencils[label]) for label in labels])
    return ImageDataModule(images, labels, image_size=SIDE, group_duplicates=False, **options)


@pytest.mark.parametrize(("shape", "each", "others"), [("arrow", 12, 0), ("R", 30, 0), ("arrow", 30, 30)])
def test_a_pair_of_mirror_images_is_not_mirrored(shape, each, others):
    data = data_of([mark(shape), ImageOps.mirror(mark(shape)), *[mark("ring")] * others], each)
    assert data.flips == (False, False)
    assert data.mirroring == "not mirrored, as 0 and 1 lean opposite ways"


def test_many_letters_with_few_images_each_are_not_mirrored():
    assert data_of([mark(letter) for letter in "BCDEFGJKLNPRSZ"], 5).flips == (False, False)


def test_directions_among_several_labels():
    random, stencils = np.random.default_rng(0), [mark("arrow"), ImageOps.mirror(mark("arrow")), mark("ring")]
    targets = random.random((120, 3)) < 0.4
    images = np.stack([photo(random, *(stencils[column] for column in np.flatnonzero(row))) for row in targets])
    assert not ImageDataModule(images, targets, image_size=SIDE, group_duplicates=False).flips[0]


@pytest.mark.parametrize("each", [5, 60])
def test_symmetric_marks_are_mirrored(each):
    data = data_of([mark("ring"), mark("arrow").rotate(90), mark("arrow").rotate(-90)], each)
    assert data.flips == (True, False) and data.mirroring == "mirrored, as no class leans left or right"


def turned_data(turns, tints):
    """Scenes with more upright edges than level ones, and nothing to tell left from right."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(turns)), 20)
    scenes = [Image.fromarray(random.integers(0, 200, (7, 9, 3), np.uint8)).resize((SIDE, SIDE)) for _ in labels]
    images = [
        np.rot90(scene, turns[label]) + np.uint8(tints[label]) for scene, label in zip(scenes, labels, strict=True)
    ]
    return ImageDataModule(np.stack(images), labels, image_size=SIDE, group_duplicates=False)


@pytest.mark.parametrize(
    ("turns", "tints", "mirrored"),
    [
        ([0, 1, 2, 3], [0] * 4, False),
        ([0, 1, 3], [0] * 3, False),
        ([0, 1, 2, 3] * 2, [0] * 4 + [25] * 4, False),
        ([0, 1], [0] * 2, True),
        ([0, 0, 2, 2], [0] * 4, True),
        ([0, 1, 2, 3], [0, 25, 25, 0], True),
    ],
)
def test_quarter_turns_of_one_subject_are_not_mirrored(turns, tints, mirrored):
    data = turned_data(turns, tints)
    assert data.flips[0] == mirrored and ("a quarter turn apart" in data.mirroring) != mirrored


def test_turned_pets_are_not_mirrored(real_data):
    paths, turns = sorted(real_data.glob("dogs-vs-cats/**/dog.*.jpg"))[:240], np.arange(240) % 4
    upright = np.stack([Preprocessing(SIDE)(path) for path in paths])
    turned = np.stack([np.rot90(image, turn) for image, turn in zip(upright, turns, strict=True)])
    for images, mirrored in ((upright, True), (turned, False)):
        assert ImageDataModule(images, turns, image_size=SIDE, group_duplicates=False).flips[0] == mirrored


def test_light_from_one_side_in_every_class_is_no_direction():
    random, light = np.random.default_rng(0), np.linspace(0.7, 1, SIDE)[:, None]
    images = np.stack([photo(random) * light for _ in range(100)]).astype(np.uint8)
    assert ImageDataModule(images, np.arange(100) % 2, image_size=SIDE, group_duplicates=False).flips[0]


@pytest.mark.parametrize("measure", [lopsidedness.of_shapes, lopsidedness.of_layout])
def test_mirroring_reverses_the_evidence(measure):
    images = 255 * torch.rand(2, 3, lopsidedness.SIDE, lopsidedness.SIDE, generator=torch.Generator().manual_seed(0))
    assert measure(images).abs().max() > 1e-3
    torch.testing.assert_close(measure(images.flip(3)), -measure(images), atol=1e-4, rtol=1e-3)


def test_augmentation_and_views_keep_a_direction():
    data = data_of([mark("arrow"), ImageOps.mirror(mark("arrow"))], 12, upside_down=True)
    ramps = torch.linspace(0, 1, SIDE).expand(32, 3, SIDE, SIDE)
    for images in (data.configure_augmentation()(ramps), *views(ramps, *data.spec.flips)):
        assert (images[..., SIDE // 2 :].mean(dim=(1, 2, 3)) > images[..., : SIDE // 2].mean(dim=(1, 2, 3))).all()
    assert data.mirroring.endswith("turned upside down")


@pytest.mark.parametrize(("names", "mirrored"), [(["LeftEye", "right eye"], False), (["bright", "cleft"], True)])
def test_classes_that_are_named_for_both_sides(names, mirrored):
    random = np.random.default_rng(0)
    images = np.stack([photo(random) for _ in range(20)]).astype(np.uint8)
    assert ImageDataModule(images, names * 10, image_size=SIDE, group_duplicates=False).flips[0] == mirrored


def test_the_option_beats_the_evidence():
    data = data_of([mark("arrow"), ImageOps.mirror(mark("arrow"))], 12, mirror=True)
    assert data.flips[0] and data.mirroring == "mirrored, as --data.mirror says"
