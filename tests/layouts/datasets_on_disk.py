"""Making small data sets, and reading them into a form that is easy to compare."""

import io
import json
import re
import zipfile

import numpy as np
import yaml
from PIL import Image

from leaflight.data.layouts import LayoutOptions, read_layout

# Readers decode nothing, so the first bytes of a JPEG stand for a photo.
JPEG = b"\xff\xd8\xff\xe0"


def make(root, *images, **tables):
    """Write images by relative path, and tables by name: `train="..."` becomes train.csv."""
    for name in images:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(JPEG)
    root.mkdir(parents=True, exist_ok=True)
    for name, content in tables.items():
        (root / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read(data, **options):
    return read_layout(data, LayoutOptions(**options))


def labels_by_id(layout, part="train"):
    manifest = getattr(layout, part)
    return dict(zip(manifest.ids, layout.labels.decode(manifest.targets), strict=True))


def meaning(layout):
    """The task, the classes, and each part's file names with their labels: what twins must agree on."""
    parts = {}
    for part in ("train", "val", "test"):
        if (manifest := getattr(layout, part)) is not None:
            assert all(source.is_file() for source in manifest.sources)
            labels = [None] * len(manifest) if manifest.targets is None else layout.labels.decode(manifest.targets)
            parts[part] = sorted(zip((source.name for source in manifest.sources), labels, strict=True))
    return layout.labels, parts


def write(root, files):
    """Write files by relative path: bytes, text, a list of lines, or anything else as JSON."""
    for name, content in files.items():
        if name.endswith(".json") and not isinstance(content, str):
            content = json.dumps(content)
        elif isinstance(content, list):
            content = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in content)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def photo(seed, kind="PNG"):
    """A real image file, unlike that of any other seed."""
    return _encoded(np.random.default_rng(seed).integers(0, 256, (12, 12, 3), dtype=np.uint8), kind)


def mask(seed, kind="PNG"):
    return _encoded(np.tri(12, 12, seed % 7, dtype=np.uint8) * 255, kind)


def _encoded(pixels, kind):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def by_stem(layout):
    """Each part's file names, without extensions, and their labels."""
    return {
        part: {name.rpartition(".")[0] or name: labels for name, labels in rows}
        for part, rows in meaning(layout)[1].items()
    }


def follow(refusal, option):
    """The value that a message proposes for an option, as the command line would read it."""
    *_, proposed = re.findall(rf"--data\.{option} ('[^']+'|\S+\w)", str(refusal.value))
    return yaml.safe_load(proposed.strip("'"))
