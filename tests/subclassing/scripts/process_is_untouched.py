import ctypes
import os
import sys

import torch
from common import LABELS, QUIET, fit
from PIL import Image

limit, libraries, load = Image.MAX_IMAGE_PIXELS, [], ctypes.CDLL.__init__
ctypes.CDLL.__init__ = lambda library, name, *rest, **named: (
    libraries.append(name),
    load(library, name, *rest, **named),
)[1]

import leaflight  # noqa: E402

draws = []
for seed in (1, 2):
    torch.manual_seed(seed)
    fit(leaflight.ImageClassifier(**LABELS, backbone="test_resnet", pretrained=False), f"run{seed}", epochs=1)
    assert torch.initial_seed() == seed
    draws.append(torch.rand(1))
assert draws[0] != draws[1]

state, data = torch.get_rng_state(), leaflight.ImageDataModule("photos")
leaflight.cross_validate(leaflight.ImageClassifier(**LABELS), data, "folds", 2, max_epochs=1, **QUIET)
assert torch.get_rng_state().equal(state) and "PL_GLOBAL_SEED" not in os.environ
assert sys.modules["timm.utils.summary"].wandb is sys.modules["wandb"]
assert limit == Image.MAX_IMAGE_PIXELS == 1024**3 // 4 // 3 and "HEIF" not in Image.OPEN
libraries.clear()
leaflight.load("folds").predict("photos")
assert None not in libraries  # That is the C library, for malloc's settings.
