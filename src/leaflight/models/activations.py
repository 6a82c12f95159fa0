"""Keep what a backbone's frozen layers made of each image, so that they run once and not in every epoch.

Entries are found by the very numbers that reach the backbone. Whatever changes those, or the frozen layers, finds
nothing and is computed as usual, so the store changes how long a step takes, and not what it gives.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import torch
import xxhash
from torch import Tensor, nn

from leaflight.models.hooks import hook_tables
from leaflight.storage import cache_folder

# Of the free space on the cache's disk.
MOST_SHARE = 0.5


class StoredActivations:
    """Runs a backbone that has a `frozen_part`, a `trained_part` and `frozen_layers`, on a CPU.

    The file has no name, so it is gone when the process is. A copy or a pickle of the store is None.

    Args:
        backbone: The backbone, with its layers frozen.
        images: How many images will be recorded.
    """

    def __init__(self, backbone: Any, images: int) -> None:
        self._backbone, self._images, self._is_recording = backbone, images, False
        self._layers = backbone.frozen_layers()
        self._hooks = [
            table for module in (backbone, *nn.ModuleList(self._layers).modules()) for table in hook_tables(module)
        ]
        self._file: IO[bytes] | None = None
        self._places: dict[int, int] = {}
        self._situation: object = None
        self._example = torch.empty(0)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()

    def __call__(self, backbone: nn.Module, images: Tensor) -> Tensor:
        is_plain = backbone is self._backbone and self._layers and not images.requires_grad
        if not is_plain or torch.compiler.is_compiling() or any(self._hooks):
            return backbone(images)
        keys = [xxhash.xxh3_128_intdigest(_bytes(image)) for image in images.permute(0, 2, 3, 1)]
        if self._is_recording:
            self._write(keys, frozen := self._backbone.frozen_part(images), images)
        elif all(key in self._places for key in keys) and self._situation == self._situation_of(images):
            frozen = self._read(keys)
        else:
            return backbone(images)
        return self._backbone.trained_part(frozen)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the images that pass meanwhile."""
        self._is_recording = True
        try:
            yield
        finally:
            self._is_recording = False

    def close(self) -> None:
        """Free the space. Everything is computed from now on."""
        self._layers, self._places = [], {}
        if self._file:
            with suppress(OSError):  # A full disk may refuse what was still buffered.
                self._file.close()

    def _situation_of(self, images: Tensor) -> object:
        """All else that the frozen part's result depends on."""
        frozen = {weight: weight.sum().item() for weight in self._backbone.parameters() if not weight.requires_grad}
        precision = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        return frozen, self._backbone.frozen_layers(), images.shape[1:], precision

    def _write(self, keys: list[int], frozen: Tensor, images: Tensor) -> None:
        try:
            if self._file is None:
                cache_folder().mkdir(parents=True, exist_ok=True)
                if self._images * frozen[0].nbytes > MOST_SHARE * shutil.disk_usage(cache_folder()).free:
                    return self.close()
                self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115 - until `close`
                self._situation, self._example = self._situation_of(images), frozen[0].clone()
            for key, row in zip(keys, frozen, strict=True):
                self._places[key] = self._file.seek(0, 2)
                self._file.write(_bytes(row))
            self._file.flush()
        except OSError:
            self.close()

    def _read(self, keys: list[int]) -> Tensor:
        file: Any = self._file
        frozen = self._example.new_empty(len(keys), *self._example.shape)
        for key, row in zip(keys, frozen, strict=True):
            file.seek(self._places[key])
            file.readinto(_bytes(row))
        return frozen


def _bytes(values: Tensor) -> Any:
    return values.contiguous().view(torch.uint8).numpy().data
