"""Which images belong together, going by their tables' columns and their paths."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from leaflight.data.layouts.files import common_folder, folder_of
from leaflight.data.layouts.group_hints import Hint, cell_groups, column_hints, path_hints
from leaflight.data.layouts.names import Split, composed
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some
from leaflight.linking import DOMINANT_SHARE, confined, joined, label_counts

# How the name starts of a group that is one image, of which nothing says where it belongs.
UNGROUPED = "only "


@dataclass(frozen=True)
class Grouping:
    """Where groups come from, and whether the user named that."""

    description: str
    is_named: bool


def find_groups(
    parts: dict[Split, Manifest], options: LayoutOptions, trained: LayoutSpec | None = None
) -> tuple[dict[Split, Manifest], Grouping | None, list[str]]:
    """The parts with the groups of their labelled images, where those come from, and notes."""
    splits: list[Split] = ["train", "val", "test"]
    labelled = {split: parts[split] for split in splits if split in parts and parts[split].targets is not None}
    images = _Images(list(labelled.values()))
    hints, notes = _named(images, options), list[str]()
    is_named = bool(hints)
    chosen = trained if trained and not is_named and options.group_column is None else options
    if chosen is trained:
        with suppress(LeaflightError):  # Other data need not have the groups that training had.
            hints = _named(images, chosen)
    if not hints and chosen.group_column != "none":
        hints, notes = _inferred(images, np.asarray(parts["train"].targets))
    if not hints:
        return {split: replace(part, groups=None) for split, part in parts.items()}, None, notes
    names, grouped = iter(_united(hints)), dict(parts)
    for split, part in labelled.items():
        groups = [next(names) or f"{UNGROUPED}{split} {row}" for row in range(len(part))]
        grouped[split] = replace(part, groups=groups)
    grouping = Grouping(" and ".join(hint.description for hint in hints), is_named)
    if is_named:
        _refuse_mixed(grouped, grouping)
    return grouped, grouping, notes


class _Images:
    """The labelled parts as one list, with training first."""

    def __init__(self, parts: list[Manifest]) -> None:
        self.ids = [image_id for part in parts for image_id in part.ids]
        self.read_groups = [name for part in parts for name in part.groups or [""] * len(part)]
        frames = [pd.DataFrame(index=range(len(part))) if part.columns is None else part.columns for part in parts]
        titles: dict[str, str] = {}
        frames = [each.rename(columns=lambda name: titles.setdefault(name.casefold(), name)) for each in frames]
        self.columns = pd.concat([each.loc[:, ~each.columns.duplicated()] for each in frames], ignore_index=True)
        self.columns = self.columns.fillna("")
        self.paths = self.ids
        if not any(isinstance(part.sources, np.ndarray) for part in parts):
            files = [os.fspath(source).replace(os.sep, "/") for part in parts for source in part.sources]
            start = sum(len(folder) + 1 for folder in common_folder(set(map(folder_of, files))))
            self.paths = [composed(file[start:]) for file in files]


def _named(images: _Images, options: LayoutOptions | LayoutSpec) -> list[Hint]:
    hints = []
    if (wanted := options.group_column) and wanted != "none":
        found = [name for name in images.columns if name.casefold() == composed(wanted).strip().casefold()]
        if not found:
            others = f"Beside ids and labels it has {some(images.columns, 12)}." if len(images.columns.columns) else ""
            raise LeaflightError(
                f"The data has no column {wanted!r} (--data.group_column). "
                + (others or "For groups in the names of files or folders, use --data.group_pattern.")
            )
        hints.append(Hint(f"the column {found[0]!r}", cell_groups(images.columns[found[0]]), 0))
        if not any(hints[0].names):
            raise LeaflightError(f"The column {found[0]!r} (--data.group_column) is empty for every image.")
    if options.group_pattern is not None:
        hints.append(Hint(f"the pattern '{options.group_pattern}'", _by_pattern(images, options.group_pattern), 0))
    return hints


def _by_pattern(images: _Images, pattern: str) -> list[str | None]:
    try:
        rule = re.compile(composed(pattern))
    except re.error as error:
        raise LeaflightError(f"--data.group_pattern '{pattern}' is not a regular expression: {error}.") from error
    file_names = [path.rpartition("/")[2] for path in images.paths]
    paths = [name if "/" in name else path for name, path in zip(images.ids, images.paths, strict=True)]
    for texts in (paths, images.paths) if "/" in pattern else (file_names, paths):
        matches = map(rule.search, texts)
        if any(names := [match and "/".join(filter(None, match.groups() or [match[0]])) for match in matches]):
            return [name or None for name in names]
    raise LeaflightError(f"--data.group_pattern '{pattern}' fits no image: {some(paths, 3)}.")


def _inferred(images: _Images, targets: np.ndarray) -> tuple[list[Hint], list[str]]:
    """Every hint that joins more images and leaves enough groups to split, and notes on telling ones that do not."""
    taken: list[Hint] = []
    notes, groups = [], np.arange(len(images.ids))
    read = (
        [Hint("the layout's reader", [name or None for name in images.read_groups], 2)]
        if any(images.read_groups)
        else []
    )
    for hint in chain(read, column_hints(images.columns), path_hints(images.paths)):
        if hint.is_guess and any(each.evidence == "word" for each in taken):
            continue
        wider = joined(len(groups), [groups, hint.names])
        if wider.max() == groups.max():
            continue
        training = pd.factorize(wider[: len(targets)])[0]
        if _can_split(training, targets, hint):
            taken, groups = [*taken, hint], wider
        elif hint.fewest <= 3 and hint.evidence == "word" and not taken and training.max() > 0:
            notes.append(f"Groups by {hint.description} are too few to hold some of each class out, and are not used.")
    return taken, notes


def _can_split(groups: np.ndarray, targets: np.ndarray, hint: Hint) -> bool:
    sizes, confined_share = np.bincount(groups), confined(targets, groups)[1]
    if not hint.is_guess:
        return len(sizes) >= hint.fewest and sizes.max() <= DOMINANT_SHARE * len(groups) and confined_share < 0.5
    shared = sizes[sizes > 1]
    if len(shared) < hint.fewest or shared.sum() < 0.2 * len(groups) or sizes.max() > 0.4 * len(groups):
        return False
    counts = label_counts(targets, groups).astype(float)
    shares = counts.sum(axis=0) / len(groups)
    agreement, chance = (counts.data * (counts.data - 1)).sum() / (sizes * (sizes - 1.0)).sum(), shares @ shares
    # 7-cat.jpg and 7-dog.jpg share only a counter. A column that gives the labels away would flatter the score.
    return confined_share < 0.1 and agreement > (chance + shares.sum() * (hint.evidence == "labels")) / 2


def _united(hints: list[Hint]) -> list[str | None]:
    """One name for each group that the hints make together: the first that the likeliest hint has for it."""
    numbers = joined(len(hints[0].names), [hint.names for hint in hints]).tolist()
    names: dict[int, str] = {}
    for place, hint in enumerate(hints):
        for number, name in zip(numbers, hint.names, strict=True):
            if name and number not in names:
                names[number] = f"{name} ({place + 1})" if place else name
    return list(map(names.get, numbers))


def _refuse_mixed(parts: dict[Split, Manifest], grouping: Grouping) -> None:
    trained = set(parts["train"].groups or ())
    for split, title in (("val", "validation"), ("test", "test")):
        held_out = parts.get(split)  # type: ignore[call-overload]
        if held_out and (mixed := sorted(trained.intersection(held_out.groups or ()))):
            raise LeaflightError(
                f"The data's own split has {len(mixed):,} groups of {grouping.description} in both training and "
                f"{title}: {some(mixed)}. Move each to one side, or leave out --data.group_column and "
                "--data.group_pattern to keep the split as it is."
            )
