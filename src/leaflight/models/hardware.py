"""What makes a network fast on the device at hand."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def fastest(images: torch.Tensor, bfloat16: bool | None) -> AbstractContextManager[object]:
    """The context in which to run a network on these images. A precision that a Trainer has set is left alone."""
    device = images.device
    if device.type == "cpu":
        keep_freed_memory()
    wanted = fast_at_bfloat16(device) if bfloat16 is None else bfloat16
    if not wanted or images.dtype != torch.float32 or torch.is_autocast_enabled(device.type):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16)


@cache
def fast_at_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Where they are emulated, float32 is several times faster."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse freed memory in this process.

    By default it hands large blocks back to the kernel, and each step on a CPU then pays again for the page faults of
    all its activations.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
