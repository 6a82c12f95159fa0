"""Replay a backbone's training passes as CUDA graphs.

At the batch sizes that suit a few thousand photos, a GPU finishes each kernel before Python has launched the next.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# Recording costs a few steps, so it waits until this many in a row have been alike.
STEADY_STEPS = 3
# A graph keeps its activations' memory to itself, and steps that large keep the GPU busy without one.
MOST_MEMORY_SHARE = 1 / 3


class GraphedPasses:
    """Runs a backbone in steps that do not accumulate gradients, from a recording wherever that gives the same."""

    def __init__(self) -> None:
        self._replay: Callable[..., Tensor] | None = None
        self._recorded: object = None
        self._latest: object = None
        self._repeats = 0
        self._step = -1

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return GraphedPasses, ()  # A recording belongs to one model's memory, so a copy starts without.

    def __call__(self, backbone: nn.Module, images: Tensor, step: int) -> Tensor:
        # A second pass within a step would overwrite the activations of the first.
        is_first, self._step = step != self._step, step
        modules = _flattened(backbone)
        parameters = dict.fromkeys(p for module in modules for p in module._parameters.values() if p is not None)
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        is_plain = is_first and trained and torch.is_grad_enabled() and not images.requires_grad
        if not is_plain or any(map(_needs_python, modules)):
            return backbone(images)
        autocast = {"enabled": torch.is_autocast_enabled("cuda"), "dtype": torch.get_autocast_dtype("cuda")}
        weights = [(parameter.data_ptr(), parameter.requires_grad) for parameter in parameters]
        situation = (images.shape, autocast, weights, [module.training for module in modules])
        self._repeats = self._repeats + 1 if situation == self._latest else 1
        self._latest = situation
        if situation != self._recorded and self._repeats == STEADY_STEPS and _has_room(images.device):
            self._replay = None  # Its memory is freed first.
            self._replay, self._recorded = _record(backbone, images, trained, autocast), situation
        if self._replay is None or situation != self._recorded:
            return backbone(images)
        for parameter in trained:
            parameter.grad = None  # The last step's gradients lie in the graph's memory.
        return self._replay(images, *trained)


def _record(
    backbone: nn.Module, images: Tensor, trained: list[nn.Parameter], autocast: dict[str, Any]
) -> Callable[..., Tensor]:
    name_of = {parameter: name for name, parameter in backbone.named_parameters()}
    names = [name_of[parameter] for parameter in trained]

    def forward(images: Tensor, *weights: Tensor) -> Tensor:
        with torch.autocast("cuda", cache_enabled=False, **autocast):
            return torch.func.functional_call(backbone, dict(zip(names, weights, strict=True)), images)

    # These share the weights' memory but not their place in autograd, which is tied to the default stream.
    aliases = [parameter.detach().requires_grad_() for parameter in trained]
    statistics = [buffer.clone() for buffer in backbone.buffers()]
    with torch.autocast("cuda", enabled=False), torch.random.fork_rng([images.device]), warnings.catch_warnings():
        # PyTorch's trial pass and its recording use two streams, neither of them the default one.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        replay: Any = torch.cuda.make_graphed_callables(
            forward, (images.clone(), *aliases), num_warmup_iters=1, allow_unused_input=True
        )
    for buffer, before in zip(backbone.buffers(), statistics, strict=True):
        buffer.copy_(before)  # The trial pass must not count in batch norm's statistics.
    return replay


def _flattened(root: nn.Module) -> list[nn.Module]:
    """`modules()` without its names and nested generators, which would take a tenth of a step."""
    modules = [root]
    for module in modules:
        modules += [child for child in module._modules.values() if child is not None]
    return modules


def _needs_python(module: nn.Module) -> bool:
    """Whether a module has hooks, which a replay would skip, or timm's gradient checkpointing."""
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooks or vars(module).get("grad_checkpointing"))


def _has_room(device: torch.device) -> bool:
    total = torch.cuda.get_device_properties(device).total_memory
    return torch.cuda.max_memory_allocated(device) < MOST_MEMORY_SHARE * total
