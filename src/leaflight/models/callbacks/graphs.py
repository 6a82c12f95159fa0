"""Replay a backbone's training passes as CUDA graphs.

At the batch sizes that suit a few thousand photos, a GPU finishes each kernel before Python has launched the next.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor, nn

from leaflight.data.loaders import first_loader
from leaflight.models.hooks import hook_tables

# Recording costs a few steps, so it waits until this many in a row have been alike.
STEADY_STEPS = 3
# A graph keeps its activations' memory to itself, and steps that large keep the GPU busy without one.
MOST_MEMORY_SHARE = 1 / 3


class CudaGraphs(Callback):
    """Replays the backbone in plain training steps: one pass and one update, on one GPU."""

    def __init__(self) -> None:
        self._passes: GraphedPasses | None = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._passes = GraphedPasses() if _suits(trainer, pl_module) else None

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if self._passes and trainer.accumulate_grad_batches == 1:
            self._passes.start_step(pl_module.backbone, look_again=batch_idx == 0)
            pl_module.backbone_pass.replay = self._passes

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *step: Any) -> None:
        pl_module.backbone_pass.replay = None

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._passes = pl_module.backbone_pass.replay = None  # Frees the recording's memory.

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if self._passes:
            self.on_train_end(trainer, pl_module)


def _suits(trainer: Trainer, model: Any) -> bool:
    is_one_gpu = isinstance(trainer.strategy, SingleDeviceStrategy) and trainer.strategy.root_device.type == "cuda"
    # A loader's thread that pins memory would abort a recording.
    loaders = map(first_loader, (trainer.train_dataloader, trainer.val_dataloaders))
    pins = any(getattr(loader, "pin_memory", False) and getattr(loader, "num_workers", 0) for loader in loaders)
    return is_one_gpu and not pins and model.automatic_optimization and getattr(model.backbone, "replayable", False)


class GraphedPasses:
    """Runs a backbone in steps that do not accumulate gradients, from a recording wherever that gives the same."""

    def __init__(self) -> None:
        self._replay: Callable[..., Tensor] | None = None
        self._recorded: object = None
        self._latest: object = None
        self._repeats = 0
        self._is_first = False
        self._modules: list[nn.Module] = []
        self._parameters: list[nn.Parameter] = []
        self._hooks: list[dict[int, Any]] = []

    def start_step(self, backbone: nn.Module, *, look_again: bool) -> None:
        """Walking the backbone would take a tenth of each step, so it is done once an epoch."""
        self._is_first = True
        if look_again or not self._modules:
            self._modules, self._parameters = list(backbone.modules()), list(backbone.parameters())
            self._hooks = [hooks for module in self._modules for hooks in hook_tables(module)]

    def __call__(self, backbone: nn.Module, images: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return backbone(images)
        # A second pass within a step would overwrite the activations of the first.
        is_first, self._is_first = self._is_first, False
        modules, parameters = self._modules, self._parameters
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        is_plain = is_first and trained and torch.is_grad_enabled() and not images.requires_grad
        # A replay would skip hooks, and timm's gradient checkpointing.
        if not is_plain or any(self._hooks) or any(vars(module).get("grad_checkpointing") for module in modules):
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


def _has_room(device: torch.device) -> bool:
    total = torch.cuda.get_device_properties(device).total_memory
    return torch.cuda.max_memory_allocated(device) < MOST_MEMORY_SHARE * total
