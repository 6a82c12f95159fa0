"""Write a heat map beside each image that a model predicts."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from leaflight.data.layouts import LayoutOptions
from leaflight.inference.heatmaps import BATCH_SIZE, heat_maps, overlay
from leaflight.inference.loop import on_device
from leaflight.inference.predictor import Predictor
from leaflight.runs import require_replaceable
from leaflight.storage import atomic_write

_MARK = PngInfo()
_MARK.add_text("Software", "leaflight")


def write_heat_maps(
    predictor: Predictor, images: Any, folder: str | os.PathLike[str], options: LayoutOptions | None = None
) -> None:
    """For each readable image, write `<id>.png`: the image as the model saw it, and the map of its likeliest class.

    `images` is anything that `Predictor.predict` takes. Slashes in an id are written as `%2F`.
    """
    for chunk in predictor.decode(predictor.manifest_of(images, options)):
        classes = predictor.predict_set(chunk).probabilities.argmax(axis=1)
        for start in range(0, len(chunk), BATCH_SIZE):
            rows = np.arange(start, min(start + BATCH_SIZE, len(chunk)))
            batch = predictor.data.dataset(chunk.take(rows), predictor.labels).__getitems__(range(len(rows))).batch
            found = [
                heat_maps(model, model.unpack(on_device(model, predictor.data, batch))[0], classes[rows])
                for model in predictor.models
            ]
            pixels, maps = found[0][0], np.mean([maps for _, maps in found], axis=0)
            for row, pair in zip(rows, np.concatenate([pixels, overlay(pixels, maps)], axis=2), strict=True):
                name = "".join(c if c.isalnum() else quote(c, safe=" ") for c in chunk.manifest.ids[int(row)])
                path = Path(folder, f"{name}.png")
                require_replaceable(path, "a heat map", _is_heat_map)
                with atomic_write(path) as partial:
                    Image.fromarray(pair).save(partial, "png", pnginfo=_MARK)


def _is_heat_map(path: Path) -> bool:
    with Image.open(path) as image:
        return image.info.get("Software") == "leaflight"
