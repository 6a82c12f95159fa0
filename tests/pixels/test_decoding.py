"""Every form of an image gives the pixels of its clean twin."""

import io
import json
import struct
import subprocess
import sys
import zlib
from dataclasses import asdict

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageFile, ImageOps

from leaflight.data.manifest import Manifest
from leaflight.data.pixel_choices import native_size
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError

pillow_heif.register_heif_opener()  # To write samples; leaflight leaves Pillow as it is.
preprocess = Preprocessing(size=32)
# How a camera stores an upright picture under each orientation tag.
STORED = {
    0: lambda upright: upright,
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.swapaxes(0, 1),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


def orientation_tag(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def write_png(path, width, height, depth, colour_type, rows=(), **chunks):
    """Write the kinds of PNG that Pillow cannot."""
    chunks = {
        "IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        "IEND": b"",
    }
    bodies = [name.encode() + content for name, content in chunks.items()]
    framed = (struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.tiff", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.ppm", "RGB", {}, 0),
        ("a.jp2", "RGB", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.gif", "RGB", {}, 4),
        ("a.jpg", "RGB", {"quality": 95}, 3),
        ("a.avif", "RGB", {"quality": 95, "speed": 10}, 3),
        ("a.heic", "RGB", {"quality": 90}, 3),
        ("progressive.jpg", "RGB", {"quality": 95, "progressive": True}, 3),
        ("cmyk.jpg", "CMYK", {"quality": 95}, 3),
        ("cmyk.tiff", "CMYK", {}, 0),
        ("opaque.png", "RGBA", {}, 0),
        ("really_png.jpg", "RGB", {"format": "PNG"}, 0),
        ("UPPER.PNG", "RGB", {}, 0),
        ("no extension", "RGB", {"format": "PNG"}, 0),
        ("caf\u00e9 cafe\u0301 \u8449.png", "RGB", {}, 0),
    ],
)
def test_formats_and_names(tmp_path, scene, name, mode, options, tolerance):
    scene().convert(mode).save(tmp_path / name, **options)
    assert distance(preprocess(tmp_path / name), preprocess(scene())) <= tolerance


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P"])
def test_grey_and_palette(tmp_path, scene, mode):
    image = scene().convert(mode)
    image.save(tmp_path / "a.png")
    assert np.array_equal(preprocess(tmp_path / "a.png"), preprocess(image.convert("RGB")))


@pytest.mark.parametrize("suffix", ["mpo", "gif", "tiff", "webp"])
def test_the_first_of_several_frames_is_read(tmp_path, scene, suffix):
    scene().save(tmp_path / f"a.{suffix}", save_all=True, append_images=[scene(1)])
    assert distance(preprocess(tmp_path / f"a.{suffix}"), preprocess(scene())) < 5


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif", "heic"])
def test_orientations(tmp_path, scene, suffix, orientation):
    stored = Image.fromarray(STORED[orientation](np.asarray(scene())))
    stored.save(tmp_path / f"a.{suffix}", exif=orientation_tag(orientation))
    assert distance(preprocess(tmp_path / f"a.{suffix}"), preprocess(scene())) <= (
        0 if suffix in ("png", "tiff") else 5
    )


@pytest.mark.parametrize("tags", [b"not tags at all", b"II*\0"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_tags_do_not_lose_the_picture(tmp_path, scene, suffix, tags):
    scene().save(tmp_path / f"a.{suffix}", exif=b"Exif\0\0" + tags)
    assert distance(preprocess(tmp_path / f"a.{suffix}"), preprocess(scene())) < 5


@pytest.mark.parametrize("resize", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_reduced_scale_decoding_does_not_shift_the_picture(tmp_path, scene, orientation, resize):
    upright = scene(size=(401, 329)).convert("L")  # One pixel more than whole blocks of eight.
    stored = Image.fromarray(STORED[orientation](np.asarray(upright)))
    stored.save(tmp_path / "a.jpg", quality=98, exif=orientation_tag(orientation))
    preprocessing = Preprocessing(32, resize)
    assert distance(preprocessing(tmp_path / "a.jpg"), preprocessing(upright)) < 0.8


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bit_files(tmp_path, scene, suffix, mode, white):
    twin = scene().convert(mode)
    values = np.rint(np.asarray(twin) * (white / 255)).astype(np.uint16)
    if mode != "L":
        values[..., :3] = values[..., 2::-1].copy()
        values[..., 3:] = 65535
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), values)
    assert np.array_equal(preprocess(tmp_path / f"a.{suffix}"), preprocess(twin))


def deep_colour_file(form, values, bits):
    if form in ("jp2", "j2k"):
        return imagecodecs.jpeg2k_encode(values, level=0, codecformat=form, bitspersample=bits)
    body = values.astype(">u2").tobytes() if form == "P6" else " ".join(map(str, values.ravel())).encode()
    return f"{form}\n# A comment\n{values.shape[1]} {len(values)}\n{2**bits - 1}\n".encode() + body


@pytest.mark.parametrize("form", ["P6", "P3", "jp2", "j2k"])
@pytest.mark.parametrize("bits", [12, 16])
def test_twelve_bit_colour_in_ppm_and_jpeg_2000(scene, form, bits, capfd):
    file = deep_colour_file(form, np.rint(np.asarray(scene()) * (4095 / 255)).astype(np.uint16), bits)
    assert distance(preprocess(file), preprocess(scene())) < 0.05
    with pytest.raises(LeaflightError, match="damaged"):
        preprocess(file[: len(file) // 2])
    assert form == "P3" or not capfd.readouterr().err


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_deep_jpeg_2000_with_alpha_and_signs(scene, mode):
    twin = scene().convert(mode)
    twin.paste(0, (0, 0, 40, 40))
    values = np.asarray(twin) * np.uint16(257)
    for stored in (values, (values.astype(int) - 2**15).astype(np.int16)):
        assert np.array_equal(preprocess(deep_colour_file("jp2", stored, 16)), preprocess(twin))


@pytest.mark.parametrize(
    ("dtype", "black", "options"),
    [("u1", 255, {}), ("u2", 65535, {}), (">u2", 65535, {}), ("u2", 4095, {"bitspersample": 12}), ("f4", 1, {})],
)
def test_white_is_zero(tmp_path, scene, dtype, black, options):
    grey, path = np.asarray(scene().convert("L")), tmp_path / "a.tif"
    stored = (255 - grey) * (black / 255)
    tifffile.imwrite(
        path, (stored if black == 1 else stored.round()).astype(dtype), photometric="miniswhite", **options
    )
    assert np.array_equal(preprocess(path), preprocess(grey))
    if dtype != ">u2" and not options:
        with Image.open(path) as image:
            assert np.array_equal(preprocess(image), preprocess(grey))


def test_white_is_zero_leaves_alpha(tmp_path):
    stored = np.array([[[200, 255], [200, 0]]] * 2, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", extrasamples=["unassalpha"])
    assert Preprocessing(2)(tmp_path / "a.tif")[0, :, 0].tolist() == [55, 255]


def test_settings_of_format_1_read_files_as_their_model_learned_them(tmp_path):
    old = Preprocessing.from_plain({"size": 4, "resize": "stretch", "background": "white", "isolate": None})
    values = np.full((4, 4, 3), 40 * 257, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values[..., 0], photometric="miniswhite")
    files = [tmp_path / "a.tif", deep_colour_file("P6", values // 16, 16), deep_colour_file("jp2", values // 10, 16)]
    for settings in (old, Preprocessing.from_plain(asdict(old))):
        assert [settings(file)[0, 0, 0] for file in files] == [40, 2, 4]
    new = Preprocessing.from_plain(asdict(Preprocessing(4, value_range=(0, 65535))))
    assert new(files[0])[0, 0, 0] == 215


def test_a_dark_picture_widened_to_sixteen_bits_stays_dark(tmp_path, scene):
    dark = np.asarray(scene().convert("L")) // 20
    Image.fromarray(dark.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert np.array_equal(preprocess(tmp_path / "a.png"), preprocess(dark))


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bit_colour_is_turned_once(tmp_path, scene, suffix):
    stored = STORED[6](np.asarray(scene())).astype(">u2") * 257
    height, width = stored.shape[:2]
    path = tmp_path / f"a.{suffix}"
    if suffix == "png":
        write_png(
            path, width, height, 16, 2, [row.astype(">u2").tobytes() for row in stored], eXIf=orientation_tag(6)[6:]
        )
    else:
        tags = {256: width, 257: height, 258: 16, 259: 1, 262: 2, 273: 256, 274: 6, 277: 3, 279: stored.nbytes}
        fields = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
        path.write_bytes((b"II*\0" + struct.pack("<IH", 8, len(tags)) + fields).ljust(256, b"\0") + stored.tobytes())
    assert np.array_equal(preprocess(path), preprocess(scene()))


@pytest.mark.parametrize(("dtype", "white"), [(np.float32, 1), (np.float32, 255), (np.int32, 65535)])
def test_float_and_integer_tiffs(tmp_path, scene, dtype, white):
    grey = np.asarray(scene().convert("L"))
    Image.fromarray((grey.astype(float) * white / 255).astype(dtype)).save(tmp_path / "a.tiff")
    assert np.array_equal(preprocess(tmp_path / "a.tiff"), preprocess(grey))


@pytest.mark.parametrize("background", ["white", "#204080"])
@pytest.mark.parametrize(
    "form", ["RGBA.png", "RGBA.webp", "RGBA.tiff", "LA.png", "P.png", "P.gif", "L.png", "I;16.png"]
)
def test_transparency_goes_onto_the_background(tmp_path, scene, form, background):
    grey = np.asarray(scene().convert("L")).clip(1).copy()
    grey[:, :40] = 0
    opaque = Image.fromarray(grey > 0)
    twin = Image.composite(Image.fromarray(grey).convert("RGB"), Image.new("RGB", opaque.size, background), opaque)
    mode = form.split(".")[0]
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    if mode.endswith("A"):
        image.putalpha(opaque)
        image.save(tmp_path / form, lossless=True)
    else:
        image.save(tmp_path / form, transparency=0)
    preprocessing = Preprocessing(32, background=background)
    assert np.array_equal(preprocessing(tmp_path / form), preprocessing(twin))


def test_transparent_grey_of_four_bits(tmp_path):
    path = write_png(tmp_path / "a.png", 2, 2, 4, 0, [b"\xf0"] * 2, tRNS=b"\0\x0f")
    assert Preprocessing(2, background="red")(path)[0].tolist() == [[255, 0, 0], [0, 0, 0]]


def test_a_file_an_image_and_an_array_agree(tmp_path, scene):
    scene().save(tmp_path / "a.png")
    pixels = preprocess(tmp_path / "a.png")
    assert (pixels.shape, pixels.dtype, pixels.flags.writeable) == ((32, 32, 3), np.uint8, True)
    for source in (scene(), np.asarray(scene()), np.asarray(scene()) / 255):
        assert np.array_equal(preprocess(source), pixels)


def test_an_array_with_channels_first_is_refused():
    with pytest.raises(LeaflightError, match="channels last"):
        preprocess(np.zeros((3, 32, 32), np.uint8))


def test_stretch_and_pad_keep_the_edges_and_crop_does_not():
    framed = ImageOps.expand(Image.new("RGB", (80, 40), "blue"), (20, 0), "red")
    stretched, padded, cropped = (Preprocessing(30, resize, "lime")(framed) for resize in ("stretch", "pad", "crop"))
    assert stretched[0, 0].tolist() == padded[15, 0].tolist() == [255, 0, 0]
    assert (padded[:10] == [0, 255, 0]).all() and (padded[20:] == [0, 255, 0]).all()
    assert (cropped == [0, 0, 255]).all()


def test_shrinking_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8), (250, 125))
    assert np.abs(preprocess(stripes).astype(int) - 128).max() < 20


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tiff", "gif", "avif", "heic"])
def test_truncated_files_are_refused(tmp_path, scene, suffix):
    path = tmp_path / f"a.{suffix}"
    scene().save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(LeaflightError, match="damaged"):
        preprocess(path)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_truncated_pillow_image_is_refused(tmp_path, scene):
    scene().save(tmp_path / "a.png")
    with pytest.raises(LeaflightError, match="truncated"):
        preprocess(Image.open(io.BytesIO((tmp_path / "a.png").read_bytes()[:2000])))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "missing"),
        (b"", "empty"),
        (b"<html>Not found</html>", "unsupported"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "unsupported"),
    ],
)
def test_unreadable_files_get_a_reason(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(LeaflightError, match=reason):
        preprocess(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    with pytest.raises(LeaflightError, match="250 megapixels"):
        preprocess(write_png(tmp_path / "a.png", side, side, 8, 2))


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read(tmp_path):
    Image.new("L", (16_320, 12_240), 90).save(tmp_path / "a.jpg")
    assert (preprocess(tmp_path / "a.jpg") == 90).all()
    with pytest.raises(LeaflightError, match="damaged"):
        preprocess((tmp_path / "a.jpg").read_bytes()[:500_000])


@pytest.mark.parametrize("settings", [{"size": 0}, {"resize": "squash"}, {"background": "whte"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(LeaflightError, match=str(*settings.values())):
        Preprocessing(**settings)


def test_settings_are_plain_values():
    settings = Preprocessing(value_range=np.array([0, 4095], np.uint16), bands=np.arange(1, 4))
    assert Preprocessing(**json.loads(json.dumps(asdict(settings)))) == settings


def test_native_size_passes_over_unreadable_images_and_a_stray(tmp_path, scene):
    paths = [tmp_path / f"{number}.png" for number in range(300)]
    for path, size in zip(paths[201:], [(20, 30), (50, 40), (90, 400)], strict=False):
        scene(size=size).save(path)
    manifest = Manifest([path.name for path in paths], paths)
    assert native_size(manifest) == 50
    assert native_size(Manifest(["a"], np.zeros((1, 8, 12), np.uint8))) == 12
    with pytest.raises(LeaflightError, match=r"0\.png \(missing file\)"):
        native_size(manifest.take([0, 1]))


def test_pixels_need_no_torch():
    script = "import sys, leaflight.data.duplicates, leaflight.data.split; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_public_samples(real_data):
    folder = real_data / "formats"
    pixels = {path.name: preprocess(path) for path in folder.glob("*/*") if not path.name.startswith("LICENSE")}
    assert [name for name, image in pixels.items() if image.max() < 40] == []
    twins = [(f"Portrait_{orientation}.jpg", "Portrait_1.jpg") for orientation in range(9)]
    twins += [(f"hopper.{suffix}", "hopper.png") for suffix in ("bmp", "gif", "jpg", "tif", "webp")]
    twins += [("16bit.MM.cropped.tif", "16bit.cropped.tif"), ("tbbn2c16.png", "tbbn3p08.png")]
    assert [name for name, twin in twins if distance(pixels[name], pixels[twin]) > 4] == []
