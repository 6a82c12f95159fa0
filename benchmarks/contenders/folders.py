"""The images of class folders."""

from pathlib import Path

from PIL import Image


def images_in(folder: Path) -> list[Path]:
    """Every CLASS/FILE image, in a fixed order."""
    suffixes = Image.registered_extensions()
    return sorted(path for path in folder.glob("[!.]*/[!.]*") if path.suffix.lower() in suffixes)
