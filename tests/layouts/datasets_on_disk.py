"""Making small data sets, and reading them into a form that is easy to compare."""

import io
import zipfile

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
