"""One scale for all the images of a set that have more than 8 bits."""

import cv2
import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image

import leaflight
from leaflight import ImageDataModule, LeaflightError
from leaflight.data.preprocessing import Preprocessing

SIDE = 16


def noisy(levels, spread, dtype=np.uint16, channels=(), seed=0):
    """An image around each level."""
    noise = np.random.default_rng(seed).normal(0, spread, (len(levels), SIDE, SIDE, *channels))
    return (noise + np.reshape(levels, (-1, *[1] * (noise.ndim - 1)))).astype(dtype)


def write(root, images, labels, suffix="tif"):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = root / str(label) / f"{number:03}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            path, image, photometric="rgb" if image.ndim == 3 else None
        ) if suffix == "tif" else cv2.imwrite(str(path), image)
    return root


def pixels_of(data):
    return data.pool.main.pixels(np.arange(len(data.pool.main))).astype(float)


HALVES = np.repeat([0, 1], 10)


@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("form", "dtype", "dim", "bright"),
    [
        ("png", np.uint16, 1000, 4000),
        ("tif", np.uint16, 29_000, 29_600),
        ("tif", np.int16, -900, 300),
        ("tif", np.uint32, 10**6, 4 * 10**6),
        ("tif", np.float32, 0.001, 0.004),
        ("tif", np.float64, -2, 3),
        ("array", np.uint16, 50, 200),
        ("array", np.float32, 0.01, 0.04),
        ("array", np.float64, 1e-8, 4e-8),
        ("array", np.int32, -1000, 4000),
    ],
)
def test_classes_that_differ_in_level_stay_apart(tmp_path, form, dtype, dim, bright, channels):
    images = noisy(np.where(HALVES, bright, dim), (bright - dim) / 50, dtype, channels)
    data = (
        ImageDataModule(images, HALVES)
        if form == "array"
        else ImageDataModule(write(tmp_path / "d", images, HALVES, form))
    )
    means = pixels_of(data).mean(axis=(1, 2, 3))
    assert means[10:].min() - means[:10].max() > 140
    assert np.ptp(means[:10]) < 3 and np.ptp(means[10:]) < 3


@pytest.mark.parametrize(
    ("dtype", "fault", "where"),
    [
        (np.uint16, 60_000, np.s_[:, 3, 3]),
        (np.uint16, 65_535, np.s_[:, :, 0]),
        (np.uint16, 0, np.s_[:, :4]),
        (np.int16, -32_768, np.s_[0]),
        (np.float32, np.nan, np.s_[:, :4]),
        (np.float32, np.inf, np.s_[:, :4]),
        (np.float32, -999, np.s_[:, :4]),
        (np.float32, -3.4e38, np.s_[:, :4]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_faults_and_fills_do_not_flatten_the_set(dtype, fault, where):
    images = noisy(np.where(HALVES, 10_500, 10_000), 20, dtype)
    images[where] = fault
    means = pixels_of(ImageDataModule(images, HALVES))[1:, 8:, 8:].mean(axis=(1, 2, 3))
    assert means[9:].min() - means[:9].max() > 140


def test_a_rare_bright_class_and_small_features_are_not_clipped():
    labels = np.repeat([0, 1, 2], [2500, 2, 2])
    images = noisy(np.full(len(labels), 500), 20)
    images[labels == 1, 4:6, 4:6], images[labels == 2, 9, 4:9] = 3000, 6000
    brightest = pixels_of(ImageDataModule(images, labels)).max(axis=(1, 2, 3))
    assert brightest[:2500].max() < 40 and np.allclose(brightest[2500:], [128, 128, 255, 255], atol=5)


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_files_look_like_the_8_bit_files_beside_them(tmp_path, scene, white):
    pictures = [np.asarray(scene(seed, (SIDE, SIDE)).convert("L")) // 2 for seed in range(10)]
    widened = [np.rint(picture * (white / 255)).astype(np.uint16) for picture in pictures]
    pixels = pixels_of(ImageDataModule(write(tmp_path / "d", pictures + widened, HALVES, "png")))
    assert np.array_equal(pixels[:10], pixels[10:])


def test_a_given_range_is_used_or_refused(photos):
    data = ImageDataModule(noisy(np.where(HALVES, 4000, 1000), 0), HALVES, value_range=[0, 5100])
    assert np.unique(pixels_of(data)).tolist() == [50, 200] and "5100" in data.pixel_notes[0]
    assert ImageDataModule(photos).pixel_notes == []
    with pytest.raises(LeaflightError, match="these have 8"):
        ImageDataModule(photos, value_range=[0, 100]).setup()
    for wrong in ([5, 5], [1], [0, np.inf], "wide"):
        with pytest.raises(LeaflightError, match="a lower and a higher"):
            ImageDataModule(photos, value_range=wrong)


@pytest.mark.parametrize("suffix", ["ppm", "jp2"])
def test_deep_colour_has_a_scale_in_any_format(tmp_path, suffix):
    images = np.tile(noisy(np.where(HALVES, 4000, 1000), 0, channels=(3,)), (1, 4, 4, 1))
    root = write(tmp_path / "d", images, HALVES, suffix)
    assert ImageDataModule(root).pixel_notes[0].startswith("Scale:")
    assert np.unique(pixels_of(ImageDataModule(root, value_range=[0, 5100]))).tolist() == [50, 200]


def test_validation_images_do_not_shape_the_scale(tmp_path):
    write(tmp_path / "d/train", noisy(np.where(HALVES, 2000, 1000), 20), HALVES)
    write(tmp_path / "d/val", noisy(np.where(HALVES, 50_000, 1000), 20), HALVES)
    assert ImageDataModule(tmp_path / "d").preprocessing.value_range[1] < 2200


def test_a_model_of_8_bit_images_reads_deep_ones_by_their_type(photos):
    preprocessing = ImageDataModule(photos).preprocessing
    levels = [preprocessing(np.full((4, 4), level, np.uint16))[0, 0, 0] for level in (200, 1000, 4000, 65535)]
    assert levels == [1, 4, 16, 255]
    assert preprocessing(np.full((4, 4), 0.2))[0, 0, 0] == preprocessing(np.full((4, 4), 51))[0, 0, 0] == 51
    with pytest.raises(LeaflightError, match="no scale for float64 values from 900"):
        preprocessing(np.full((4, 4), 900.0))


def test_settings_without_a_scale_read_each_image_by_its_own_values():
    stored = {"size": 4, "resize": "stretch", "background": "white", "isolate": None}
    assert [Preprocessing(**stored)(np.full((4, 4), level, np.uint16))[0, 0, 0] for level in (1000, 4000)] == [249, 249]


def test_the_scale_stays_with_the_run(cli, tmp_path):
    images = noisy(np.where(HALVES, 900, 150), 10, np.float32).round()
    data, run = write(tmp_path / "d", images, HALVES), tmp_path / "run"
    cli("fit", data, "--out", run, "--trainer.max_epochs", 8, "--model.image_size", 12, "--data.batch_size", 4)
    predictor = leaflight.load(run)
    recorded = yaml.safe_load((run / "config.yaml").read_text())["data"]["init_args"]["value_range"]
    assert tuple(recorded) == predictor.preprocessing.value_range == ImageDataModule(data).preprocessing.value_range
    expected = predictor.predict(data)
    assert expected["prediction"].astype(int).tolist() == HALVES.tolist()
    dim = images[:10]  # On their own, these could pass for 8-bit images.
    for form in (dim, dim.astype(np.uint16), list(dim), [Image.fromarray(image) for image in dim]):
        np.testing.assert_allclose(predictor.predict(form)["prob_1"], expected["prob_1"][:10], atol=1e-5)
    cli("fit", data, "--ckpt_path", run, "--out", tmp_path / "longer", "--trainer.max_epochs", 9)
    with pytest.raises(SystemExit, match="was trained with"):
        cli("predict", data, "--ckpt_path", run, "--out", tmp_path / "p.csv", "--data.value_range", "[0,9]")
