"""Scientific TIFFs, their bands, and the size of a set."""

import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter, PngImagePlugin

import leaflight
from leaflight import ImageDataModule, LeaflightError
from leaflight.data.manifest import Manifest
from leaflight.data.pixel_choices import fitted
from leaflight.data.preprocessing import Preprocessing
from tests.pixels.test_decoding import orientation_tag, write_png

LAKE, MEADOW = (20, 40, 70, 6), (60, 110, 50, 230)


def first(values):
    return np.moveaxis(values, -1, 0)


# How H x W x C values are laid out for tifffile, and what it is told of them.
FORMS = {
    "interleaved": (np.asarray, {"photometric": "minisblack", "planarconfig": "contig"}),
    "planar": (first, {"photometric": "minisblack", "planarconfig": "separate"}),
    "lzw tiles": (
        first,
        {"photometric": "minisblack", "planarconfig": "separate", "compression": "lzw", "tile": (16, 16)},
    ),
    "big-endian": (
        np.asarray,
        {"photometric": "minisblack", "planarconfig": "contig", "byteorder": ">", "bigtiff": True},
    ),
    "imagej": (first, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "imagej slices": (
        lambda values: np.stack([first(values), first(values) // 2]),
        {"imagej": True, "metadata": {"axes": "ZCYX"}},
    ),
    "ome slices": (
        lambda values: np.stack([first(values), first(values) // 2], axis=1),
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CZYX"}},
    ),
    "array, bands first": (first, {"photometric": "minisblack"}),
    "array, bands last": (np.asarray, {"photometric": "minisblack"}),
}


def write_set(root, images, arrange=np.asarray, **options):
    for number, image in enumerate(images):
        (folder := root / "ab"[2 * number // len(images)]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"{number:02}.tif", arrange(image), **options)
    return root


def pixels_of(data):
    return data.pool.main.pixels(np.arange(len(data.pool.main)))


def random_bands(count, images=4):
    return np.random.default_rng(0).integers(0, 256, (images, 20, 20, count), dtype=np.uint8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("count", "bands", "shown"),
    [(2, None, [0, 1, 1]), (3, None, [0, 1, 2]), (13, [13, 3, 2], [12, 2, 1]), (13, 8, [7] * 3)],
)
def test_every_form_gives_the_chosen_bands(tmp_path, form, count, bands, shown):
    images, (arrange, options) = random_bands(count), FORMS[form]
    root = write_set(tmp_path / "d", images.astype(np.uint16) * 257, arrange, **options)
    assert np.array_equal(pixels_of(ImageDataModule(root, bands=bands)), images[..., shown])


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float16, 1)])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_rgb_of_any_type(tmp_path, scene, dtype, white, planes):
    values = (np.asarray(scene()) * (white / 255)).astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif", first(values) if planes == "separate" else values, photometric="rgb", planarconfig=planes
    )
    assert np.array_equal(Preprocessing(32)(tmp_path / "a.tif"), Preprocessing(32)(scene()))


@pytest.mark.parametrize("form", ["interleaved", "imagej", "array, bands last"])
def test_many_bands_get_one_message(tmp_path, form):
    arrange, options = FORMS[form]
    root = write_set(tmp_path / "d", random_bands(13, 20), arrange, **options)
    with pytest.raises(LeaflightError, match=r"^The images have 13 bands.*--data\.bands[^\n]*$"):
        ImageDataModule(root).setup()
    with pytest.raises(LeaflightError, match="band 14, but the images have 13"):
        ImageDataModule(root, bands=[14]).setup()


@pytest.mark.parametrize("wrong", [[0, 1, 2], [1, 2], [1.5], "red"])
def test_bad_bands_are_refused(wrong):
    with pytest.raises(LeaflightError, match="one or three bands"):
        ImageDataModule(bands=wrong)


def test_bands_stay_with_the_run(cli, tmp_path):
    images = random_bands(13, 12).astype(np.uint16) * 9
    root = write_set(tmp_path / "d", images, **FORMS["interleaved"][1])
    cli("fit", root, "--out", tmp_path / "run", "--trainer.max_epochs", 1, "--data.bands", "[3,2,1]")
    predictor = leaflight.load(tmp_path / "run")
    expected = predictor.predict(root)["prob_b"]
    assert predictor.preprocessing.bands == (3, 2, 1)
    for form in (images, np.moveaxis(images, -1, 1), list(images), images[0]):
        found = predictor.predict(form)["prob_b"]
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-5)
    cli("explore", root, "--out", tmp_path / "look", "--data.bands", 5)
    assert "5 as grey" in (tmp_path / "look/report.html").read_text()


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("tag", ["unassalpha", "assocalpha", "unspecified", None])
def test_an_infrared_band_is_not_transparency(tmp_path, tag, gain):
    tones = np.repeat([LAKE, MEADOW], 5, axis=0)[:, None, None]
    images = (tones + np.random.default_rng(0).integers(-5, 6, (10, 16, 16, 4))).astype(np.uint8)
    if tag:
        data = ImageDataModule(write_set(tmp_path / "d", images * gain, photometric="rgb", extrasamples=[tag]))
    else:
        data = ImageDataModule(images * gain, np.repeat([0, 1], 5))
    assert np.corrcoef(pixels_of(data).ravel(), images[..., :3].ravel())[0, 1] > 0.999
    assert "transparency" in data.pixel_notes[0]


def write_pictures(root, images, suffix="png"):
    for number, image in enumerate(images):
        (folder := root / "ab"[2 * number // len(images)]).mkdir(parents=True, exist_ok=True)
        options = {"png": {}, "webp": {"lossless": True}, "jp2": {"level": 0}}[suffix]
        imagecodecs.imwrite(folder / f"{number}.{suffix}", np.ascontiguousarray(image), **options)
    return root


@pytest.mark.parametrize(
    ("suffix", "gain", "count"),
    [("png", 1, 4), ("png", 12, 4), ("png", 1, 2), ("png", 257, 2), ("webp", 1, 4), ("jp2", 1, 4), ("jp2", 12, 4)],
)
def test_infrared_in_the_alpha_of_any_format_reads_as_in_a_tiff(tmp_path, scene, suffix, gain, count):
    images = np.stack([np.dstack([scene(seed, (32, 32)), scene(seed + 9, (32, 32))])[..., :count] for seed in range(4)])
    images = images.clip(1) if gain == 1 else images * np.uint16(gain)
    data = ImageDataModule(write_pictures(tmp_path / "d", images, suffix))
    tags = {"photometric": "rgb" if count == 4 else "minisblack", "extrasamples": ["unassalpha"]}
    assert np.array_equal(pixels_of(data), pixels_of(ImageDataModule(write_set(tmp_path / "t", images, **tags))))
    assert data.preprocessing.bands == ((1, 2, 3) if count == 4 else (1, 2, 2))


@pytest.mark.parametrize("kind", ["shadow", "smoke", "fade", "veil", "icon", "matte"])
def test_translucent_pictures_are_transparency(tmp_path, scene, kind):
    down, across = np.mgrid[-1:1:48j, -1:1:48j]
    radius, grain = np.hypot(down, across), np.random.default_rng(0).random((48, 48))
    alpha = {
        "shadow": 200 * np.exp(-2 * radius**2),
        "smoke": 200 * grain,
        "fade": 120 * (1 + across),
        "veil": 0 * radius + 128,
        "icon": 240 * grain * (np.abs(radius - 0.6) < 0.1),
        "matte": np.where(radius < 0.9, 252, 0) + 3 * grain,
    }[kind].astype(np.uint8)
    colours = [np.asarray(scene(seed, (48, 48))) * (kind != "smoke") for seed in range(4)]
    images = [np.dstack([colour, alpha]) for colour in colours]
    shown = colours + (255 - np.array(colours)) * (1 - alpha[..., None] / 255)
    assert np.abs(pixels_of(ImageDataModule(write_pictures(tmp_path / "d", images))) - shown).max() <= 1


def test_public_samples_of_alpha_are_transparency(real_data):
    for path in real_data.glob("formats/*/*.png"):
        assert fitted(Preprocessing(), Manifest([path.name], [path])).bands is None, path.name


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_a_cut_out_with_soft_edges_is_transparency(tmp_path, scene, mode):
    alpha = Image.new("L", (32, 32))
    ImageDraw.Draw(alpha).ellipse((4, 4, 28, 28), 255)
    for number in range(4):
        picture = scene(number, (32, 32)).convert(mode)
        picture.putalpha(alpha.filter(ImageFilter.GaussianBlur(1)))
        for suffix in ("tif", "png"):
            (folder := tmp_path / suffix / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            picture.save(folder / f"{number}.{suffix}")
    tiffs, pngs = (pixels_of(ImageDataModule(tmp_path / suffix)) for suffix in ("tif", "png"))
    assert np.array_equal(tiffs, pngs) and (tiffs[:, 0, 0] == 255).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_files_get_a_reason(tmp_path, form):
    (arrange, options), path = FORMS[form], tmp_path / "a.tif"
    tifffile.imwrite(path, arrange(random_bands(5)[0].astype(np.uint16)), **options)
    whole = path.read_bytes()
    for length in (6, 40, len(whole) // 2):
        with pytest.raises(LeaflightError, match=r"damaged|no band"):
            Preprocessing(8, bands=(5,))(whole[:length])


@pytest.mark.parametrize("kind", ["zTXt", "iTXt", "tEXt", "iCCP"])
@pytest.mark.parametrize("depth", [8, 16])
def test_a_png_with_large_metadata_is_read_upright(tmp_path, scene, kind, depth):
    text, limit = b"leaf " * 2**20, PngImagePlugin.MAX_TEXT_CHUNK
    after_name = {"tEXt": text, "iTXt": b"\1\0en\0\0" + zlib.compress(text)}.get(kind, b"\0" + zlib.compress(text))
    stored = np.rot90(np.asarray(scene()))
    rows = [(row if depth == 8 else (row * np.uint16(257)).astype(">u2")).tobytes() for row in stored]
    chunks = {kind: b"notes\0" + after_name, "eXIf": orientation_tag(6)[6:]}
    path = write_png(tmp_path / "a.png", *stored.shape[1::-1], depth, 2, rows, **chunks)
    assert np.array_equal(Preprocessing(32)(path), Preprocessing(32)(scene()))
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


@pytest.mark.parametrize(
    ("sides", "size"),
    [
        ([16] * 11 + [100] * 9, 224),
        ([100] * 60 + [16] * 240, 224),
        ([16, 100] * 128, 224),
        ([100] + [16] * 7, 16),
        ([16] * 290 + [100] * 10, 16),
        ([8] * 11 + [48] * 9, 48),
    ],
)
def test_only_strays_shrink_to_the_size_of_tiny_images(tmp_path, sides, size):
    for number, side in enumerate(sides):
        (folder := tmp_path / "d" / "ab"[2 * number // len(sides)]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (side, side)).save(folder / f"{number}.png")
    assert ImageDataModule(tmp_path / "d").image_size == size
