"""Render a template into one self-contained page. Jinja escapes every value, so users' names stay text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from leaflight.storage import write_text

PICTURE_SIDE = 224


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill one of `templates/`, and write it atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leaflight.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(picture=picture, number=number)
    write_text(path, environment.get_template(template).render(**values))


def picture(pixels: np.ndarray, most: int = PICTURE_SIDE) -> str:
    """uint8 pixels as a data address. Tiny images stay lossless, since a page enlarges them."""
    image, encoded = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((most, most))
    kind = "png" if max(image.size) <= 64 else "jpeg"
    image.save(encoded, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def number(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"
