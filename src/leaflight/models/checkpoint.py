"""What a checkpoint holds beside weights and options. It is all plain values and tensors, so it loads weights-only."""

import io
import os
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leaflight import plugins
from leaflight.data.provenance import Provenance
from leaflight.data.spec import DataSpec
from leaflight.errors import LeaflightError
from leaflight.models.migrations import FORMAT_VERSION, KEY, RECORD_KEY, migrate, pack
from leaflight.storage import atomic_write


@dataclass(frozen=True, eq=False)
class Record:
    """All that a classifier has learnt or chosen beside its weights. It travels in the `state_dict`, as bytes.

    That is the one thing that reaches the parent of spawned processes, which builds its layers from it.
    """

    spec: DataSpec
    options: dict[str, Any]
    provenance: Provenance

    def to_tensor(self) -> Tensor:
        seen = {name: torch.from_numpy(prints) for name, prints in vars(self.provenance).items()}
        return pack({"spec": self.spec.to_plain(), "options": plain(self.options), **seen})

    @classmethod
    def from_tensor(cls, packed: Tensor) -> "Record":
        fields = torch.load(io.BytesIO(packed.cpu().numpy().tobytes()), weights_only=True)
        provenance = Provenance(**{name: value.numpy() for name, value in fields.items() if isinstance(value, Tensor)})
        return cls(DataSpec.from_plain(fields["spec"]), fields["options"], provenance)

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> "Record":
        return cls.from_tensor(checkpoint["state_dict"][RECORD_KEY])


def plain(value: Any) -> Any:
    """A value as a weights-only load accepts it: NumPy's as Python's, and paths as text.

    Raises:
        TypeError: If it has no such form.
    """
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    raise TypeError(f"{type(value).__name__} is not a plain value")


def write(checkpoint: dict[str, Any], path: Path) -> None:
    """Save a checkpoint atomically."""
    # Through memory, because torch hides the cause when a write to a file fails.
    torch.save(checkpoint, contents := io.BytesIO())
    with atomic_write(path) as partial:
        partial.write_bytes(contents.getbuffer())


def read(path: Path) -> dict[str, Any]:
    """A checkpoint's contents, in today's format. Only weights and plain values load, so no code in it can run."""
    try:
        # torch writes a checksum for each tensor, but does not read it.
        with zipfile.ZipFile(path) as archive:
            if any(member.CRC for member in archive.infolist()) and archive.testzip():
                raise zipfile.BadZipFile("its contents do not match their checksum")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise LeaflightError(
            f"{path} is not a checkpoint of weights and plain values, so it was not opened."
        ) from error
    except Exception as error:
        raise LeaflightError(f"{path} is damaged, or is not a checkpoint: {str(error).split('.')[0]}.") from error
    upgrade(checkpoint, str(path))
    package, backbone = checkpoint[KEY]["backbone_package"], Record.of(checkpoint).options["backbone"]
    if package and not plugins.package_of(plugins.BACKBONES, backbone):
        raise LeaflightError(f"{path} needs the backbone {backbone!r}. Install the package {package}.")
    return checkpoint


def upgrade(checkpoint: Any, name: str) -> None:
    """Check that this is leaflight's and holds numbers, and bring it to today's format in place."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise LeaflightError(f"{name} was not made by leaflight.")
    if (version := checkpoint[KEY]["format_version"]) > FORMAT_VERSION:
        raise LeaflightError(
            f"{name} has format {version}, and this leaflight reads up to {FORMAT_VERSION}. Upgrade it."
        )
    migrate(checkpoint)
    for key, weights in checkpoint["state_dict"].items():
        if isinstance(weights, Tensor) and weights.is_floating_point() and weights.sum().isnan():
            raise LeaflightError(f"{name} is damaged: {key} holds values that are not numbers.")
