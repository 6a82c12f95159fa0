"""What makes a network fast on the device at hand."""

import ctypes
import platform
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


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
