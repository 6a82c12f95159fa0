"""Samplers that show rare classes more often, or common ones less. Each serves every task."""

from dataclasses import dataclass

import numpy as np

from leaflight.errors import LeaflightError

# A class this much smaller than the largest is rare, and by default is repeated up to one of these ratios.
RARE_SHARE = 0.1
DEFAULT_RATIOS = (0.25, 0.1, 0.03)


@dataclass(frozen=True)
class Balanced:
    """Draws as many rows as there are: first a class, then one of its images.

    Args:
        strength: 1 draws every class equally often. 0.5 draws each by the square root of its size.
    """

    strength: float = 1.0

    def __post_init__(self) -> None:
        check_share("strength", self.strength)

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        classes = _with_unlabelled(targets)
        weights = classes @ classes.sum(axis=0).clip(min=1) ** -float(self.strength)
        return random.choice(len(targets), len(targets), p=weights / weights.sum())


@dataclass(frozen=True)
class ByRatio:
    """A sampler that brings the classes' sizes together.

    Args:
        ratio: The least size of the smallest class afterwards, as a share of the largest. 1 makes them equal.
    """

    ratio: float = 1.0

    def __post_init__(self) -> None:
        check_share("ratio", self.ratio)

    def grown_sizes(self, classes: np.ndarray) -> dict[int, int]:
        """The new size of each class that must grow."""
        sizes = np.bincount(classes)
        wanted = round(sizes.max() * self.ratio)
        return {int(number): wanted for number in np.flatnonzero((sizes > 0) & (sizes < wanted))}


class Oversample(ByRatio):
    """Keeps every row and repeats those of small classes, so an epoch grows."""

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        from imblearn.over_sampling import RandomOverSampler  # Slow to import, and most sets need no sampler.

        classes = rarest_class(targets)
        return _resampled_rows(RandomOverSampler, classes, self.grown_sizes(classes), random)


class Undersample(ByRatio):
    """Leaves out rows of large classes, other ones in each epoch, so an epoch shrinks."""

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        from imblearn.under_sampling import RandomUnderSampler

        classes = rarest_class(targets)
        sizes = np.bincount(classes)
        wanted = round(sizes[sizes > 0].min() / self.ratio)
        shrunk = {int(number): wanted for number in np.flatnonzero(sizes > wanted)}
        return _resampled_rows(RandomUnderSampler, classes, shrunk, random)


def default_sampler(targets: np.ndarray) -> tuple[str, dict[str, float] | None]:
    """A sampler's name and options: rare classes are repeated, but an epoch grows by half at most."""
    sizes = np.bincount(rarest_class(targets))
    sizes = sizes[sizes > 0]
    for ratio in DEFAULT_RATIOS if sizes.min() < RARE_SHARE * sizes.max() else ():
        if 0 < (ratio * sizes.max() - sizes).clip(min=0).sum() <= len(targets) / 2:
            return "oversample", {"ratio": ratio}
    return "none", None


def rarest_class(targets: np.ndarray) -> np.ndarray:
    """Each row's class or, of several labels, its rarest. Whole combinations would be too many and too small."""
    classes = _with_unlabelled(targets)
    by_rarity = classes.sum(axis=0).argsort(kind="stable")
    return by_rarity[classes[:, by_rarity].argmax(axis=1)]


def check_share(name: str, value: float) -> None:
    if not (isinstance(value, int | float) and 0 < value <= 1):
        raise LeaflightError(f"The sampler's {name} must be above 0 and at most 1, not {value!r}.")


def _with_unlabelled(targets: np.ndarray) -> np.ndarray:
    """Having no label counts as one more class, or such rows would never be drawn."""
    return np.column_stack([targets, ~targets.any(axis=1)])


def _resampled_rows(kind: type, classes: np.ndarray, sizes: dict[int, int], random: np.random.Generator) -> np.ndarray:
    rows = np.arange(len(classes))
    if not sizes:
        return rows
    sampler = kind(sampling_strategy=sizes, random_state=int(random.integers(2**32)))
    return sampler.fit_resample(rows[:, None], classes)[0].ravel()
