"""Scientific TIFFs, which Pillow refuses or garbles: deep, planar, of many bands, or with a page for each channel."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from leaflight.data.decode import MAX_PIXELS, TOO_LARGE
from leaflight.data.rasters import Raster
from leaflight.errors import LeaflightError

# Classic and big TIFF, in both byte orders.
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Palettes, inks and the colour spaces of photos are left to Pillow.
PLAIN_VALUES = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
# tifffile's names for an axis of channels, and for the unnamed one of an array that was saved as it was.
CHANNEL_AXES = "CQ"


@contextmanager
def open_tiff(file: BinaryIO) -> Iterator[Raster | None]:
    """The first image of a TIFF, or None if that is an ordinary picture, or has a header that only Pillow may bear."""
    with ExitStack() as stack:
        try:
            raster = _raster(stack.enter_context(tifffile.TiffFile(file)))
        except (tifffile.TiffFileError, IndexError):
            raster = None
        if raster and math.prod(raster.size) * max(4, raster.band_count) > 4 * MAX_PIXELS:
            raise LeaflightError(TOO_LARGE)
        yield raster


def _raster(tiff: tifffile.TiffFile) -> Raster | None:
    page = tiff.pages.first
    if page.photometric not in PLAIN_VALUES or page.bitspersample < 8 or page.dtype is None:
        return None
    if page.dtype.kind not in "uif":
        raise LeaflightError(f"unsupported format: a TIFF of {page.dtype} values")
    count, is_rgb = page.samplesperpixel, page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel >= 3
    colours = 3 if is_rgb or count == 3 else 1
    # Four samples of RGB are RGBA by custom, where the file says nothing.
    spare = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA if is_rgb else None
    has_alpha = count == colours + 1 and spare in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

    def read() -> np.ndarray:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Planes x H x W x interleaved samples.
        return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)

    orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
    black = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[page.dtype.kind]  # It keeps values within their type.
    raster = Raster(
        size=(page.imagewidth, page.imagelength),
        band_count=count,
        dtype=page.dtype,
        colours=colours if is_rgb or count <= colours + 1 else 0,
        has_alpha=has_alpha,
        read=read,
        is_premultiplied=spare == EXTRASAMPLE.ASSOCALPHA,
        orientation=lambda: orientation,
        no_data=page.nodata,
        black=black if page.photometric == PHOTOMETRIC.MINISWHITE else None,
    )
    if count == 1 and (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        raster = _with_channel_pages(raster, tiff)
    is_ordinary = raster.band_count == 1 or (is_rgb and count == 3 and page.planarconfig == 1)
    return None if is_ordinary and page.dtype == np.uint8 else raster


def _with_channel_pages(raster: Raster, tiff: tifffile.TiffFile) -> Raster:
    """A band for each channel of the first slice and time, where the file's description says which pages those are."""
    series = tiff.series[0]
    shape, axes = series.shape, series.axes
    if axes == "QYX" and shape[2] < min(shape[:2]):
        # An H x W x C array, saved with a page for each of its rows.
        colours = {1: 1, 3: 3}.get(shape[2], 0)
        return replace(raster, size=(shape[1], shape[0]), band_count=shape[2], colours=colours, read=series.asarray)
    axis = next((axes.rindex(name) for name in CHANNEL_AXES if name in axes[:-2]), None)
    if axis is None or not axes.endswith("YX"):
        return raster
    stride = math.prod(shape[axis + 1 : -2])

    def read_pages() -> np.ndarray:
        pages = tiff.asarray(key=range(0, shape[axis] * stride, stride), series=0, maxworkers=1)
        return np.moveaxis(pages.reshape(-1, *shape[-2:]), 0, -1)

    return replace(raster, band_count=shape[axis], read=read_pages)
