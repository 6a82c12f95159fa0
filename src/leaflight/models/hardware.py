"""What makes a network fast, and what breaks it, on the device at hand."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import torch
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator

from leaflight.errors import LeaflightError


def mixed_precision(inputs: torch.Tensor, bfloat16: bool | None) -> AbstractContextManager[object]:
    """The context in which to compute on these inputs. A precision that a Trainer has set is left alone."""
    device = inputs.device
    wanted = fast_at_bfloat16(device) if bfloat16 is None else bfloat16
    if not wanted or inputs.dtype != torch.float32 or torch.is_autocast_enabled(device.type):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16)


@cache
def fast_at_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Where they are emulated, float32 is several times faster."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type != "cpu":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    flags = Path("/proc/cpuinfo")  # torch_xla needs a torch from before that call.
    return flags.is_file() and b"avx512_bf16" in flags.read_bytes()


def has_accelerator() -> bool:
    """Whether a Trainer would find a GPU."""
    return CUDAAccelerator.is_available() or MPSAccelerator.is_available()


def needs_float16(device: torch.device) -> bool:
    """Whether the fast path is float16 with a scaled loss, as on a T4, which has tensor cores but no bfloat16."""
    return device.type == "cuda" and (7, 0) <= torch.cuda.get_device_capability(device) < (8, 0)


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it breaks the backward pass of batch norm and pooling."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def require_kernels(device: torch.device) -> None:
    """Refuse a GPU that is older than any that this build of torch was compiled for."""
    if device.type != "cuda" or torch.version.hip:
        return
    built = [int("".join(filter(str.isdigit, name))) for name in torch.cuda.get_arch_list()]
    major, minor = torch.cuda.get_device_capability(device)
    if built and 10 * major + minor < min(built):
        raise LeaflightError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}. "
            "Choose a newer GPU, install a build of torch that has them, or use --trainer.accelerator cpu."
        )
