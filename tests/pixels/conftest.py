from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFLIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data beside the checkout")
    return folder


@pytest.fixture
def scene():
    """Make a picture that, like a photo, has detail at several scales and no symmetry."""

    def make(seed=0, size=(96, 64)):
        random = np.random.default_rng(seed)
        layers = [Image.fromarray(random.integers(0, 256, (side, side, 3), dtype=np.uint8)) for side in (4, 16)]
        return Image.blend(*(layer.resize(size, Image.Resampling.BICUBIC) for layer in layers), 0.25)

    return make
