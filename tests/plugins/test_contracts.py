import pytest

from leaflight import LeaflightError
from leaflight.contracts import check_backbone, check_sampler
from leaflight.plugins import BACKBONES, SAMPLERS, installed

FAULTY_BACKBONE = """
import torch
from torch import nn

class Net(nn.Conv2d):
    def __init__(self, *, image_size, pretrained, fault):
        super().__init__(3, 4, 3)
        self.fault, self.shift = fault, torch.rand(1) * (fault == "unsaved")
        self.spare = nn.Linear(1, 1) if fault == "unused" else None
        self.function = (lambda: 0) if fault == "lambda" else None

    def forward(self, images):
        maps = super().forward(images) + self.shift
        return maps.flatten(2) if self.fault == "tokens" else maps - maps.mean(dim=0) * (self.fault == "mixing")
"""


def built_in(group):
    """Packages that extend leaflight run the checks in their own tests."""
    return [name for name, package in installed(group) if package == "leaflight"]


@pytest.mark.parametrize("name", built_in(BACKBONES))
def test_built_in_backbones(name):
    check_backbone(name, image_size=81 if name == "notebook_cnn" else 28)


@pytest.mark.parametrize("name", built_in(SAMPLERS))
def test_built_in_samplers(name):
    check_sampler(name, **({"tasks": ["binary", "multiclass"]} if name == "smote" else {}))


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("tokens", "turn images into features"),
        ("lambda", "pickling"),
        ("unused", "use every trainable weight.*spare"),
        ("mixing", "same features in any batch"),
        ("unsaved", "reopened"),
    ],
)
def test_a_faulty_backbone_is_caught(install, fault, rule):
    install("faulty", FAULTY_BACKBONE, {BACKBONES: {"faulty": "faulty:Net"}})
    with pytest.raises(LeaflightError, match=rule):
        check_backbone("faulty", {"fault": fault}, image_size=8)


@pytest.mark.parametrize(
    ("rows", "tasks", "rule"),
    [
        ("targets[:, 0]", ["binary"], "no list of row numbers"),
        ("[len(targets)]", ["binary"], "do not exist"),
        ("random.shuffle(targets) or [0]", ["binary"], "read-only"),
        ("np.arange(random.integers(1, 20))", ["binary"], "equally many"),
        ("np.random.permutation(len(targets))", ["binary"], "all chance"),
        ("[0]", ["binary"], "must refuse a multiclass task"),
    ],
)
def test_a_faulty_sampler_is_caught(install, rows, tasks, rule):
    source = f"import numpy as np\ndef make(): return lambda targets, random: {rows}"
    install("faulty", source, {SAMPLERS: {"faulty": "faulty:make"}})
    with pytest.raises(LeaflightError, match=rule):
        check_sampler("faulty", tasks=tasks)
