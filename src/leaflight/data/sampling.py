"""Apply the sampler that a user names, or passes, to the training rows."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from leaflight import plugins
from leaflight.data.batches import Batches, EpochOrder, Sampler
from leaflight.data.blends import BlendedBatches, Blender, Blends
from leaflight.errors import LeaflightError
from leaflight.labels import LabelSpace


def resampled(
    batches: Batches, labels: LabelSpace, sampler: Any, options: dict[str, Any], seed: int
) -> tuple[Batches, np.ndarray, Sampler | None]:
    """The rows to train on, their classes as a boolean matrix, and what chooses among them in each epoch.

    Args:
        batches: The training rows.
        labels: The task and classes.
        sampler: None or `none`, a plugin's name, a `Sampler` or one of torch's samplers. Or a class or function that
            makes either, which gets `batches` if it needs one argument, as torch's samplers take their data set.
        options: Keyword arguments for the plugin, class or function.
        seed: Seeds new rows, such as SMOTE's.
    """
    targets = batches.images.manifest.targets
    assert targets is not None
    sampler = _create(sampler, batches, options)
    if isinstance(sampler, Blender):
        blends = sampler.blends(batches.images, labels, seed)
        return BlendedBatches(batches, blends), targets[blends.first], None
    if sampler is None or callable(sampler):
        return batches, targets, sampler
    if isinstance(sampler, torch.utils.data.Sampler):
        return batches, targets, _TorchSampler(sampler)
    raise LeaflightError(
        f"{sampler!r} is not a sampler. Give a plugin's name, one of torch's samplers, "
        "or a function of (targets, random) that returns row numbers."
    )


def first_epoch(batches: Batches, labels: LabelSpace, sampler: Any, options: dict[str, Any], seed: int) -> Blends:
    """The rows that a network would see in its first epoch, for a model that is fitted in one go."""
    batches, targets, sampler = resampled(batches, labels, sampler, options, seed)
    rows = np.sort(list(EpochOrder(targets, sampler, seed, rank=0, processes=1)))
    return batches.blends.take(rows) if isinstance(batches, BlendedBatches) else Blends.of_real(rows)


def prior_shift(labels: LabelSpace, real: np.ndarray, drawn: np.ndarray) -> tuple[float, ...]:
    """How far each class's prior logit is raised by training on the drawn targets; empty if they are the real ones."""
    before, after = (labels.prior_logits(targets.sum(axis=0), len(targets)) for targets in (real, drawn))
    return tuple((after - before).round(4).tolist()) if (after != before).any() else ()


def _create(sampler: Any, batches: Batches, options: dict[str, Any]) -> Any:
    if isinstance(sampler, str):
        return None if sampler == "none" else plugins.create(plugins.SAMPLERS, sampler, **options)
    if inspect.isclass(sampler) or inspect.isroutine(sampler) or isinstance(sampler, partial):
        sampler = partial(sampler, **options)
        needed = sum(
            parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            for parameter in inspect.signature(sampler).parameters.values()
        )
        if needed < 2:
            return sampler(batches) if needed else sampler()
        if inspect.isclass(sampler.func):
            raise LeaflightError(f"{sampler.func.__name__} needs more arguments. Give them in sampler_options.")
    elif options:
        raise LeaflightError("--data.sampler_options needs a --data.sampler that is a name, a class or a function.")
    return sampler


@dataclass(frozen=True)
class _TorchSampler:
    rows: Iterable[int]

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        # torch's samplers draw from its global generator, which differs between processes.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random.integers(2**63)))
            return np.array(list(self.rows))
