"""Several rows for one image: repeats, contradictions, or one row for each label."""

import re
from collections import defaultdict
from dataclasses import replace

from leaflight.data.layouts.classes import renames
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.options import LayoutOptions
from leaflight.errors import LeaflightError, quoted

# Fewer images than this with differing rows look like mistakes, and more like a table with one row per label.
_FEWEST_MULTILABEL_IMAGES = 3
_FEWEST_MULTILABEL_SHARE = 0.05
_ANNOTATOR = re.compile(r"(?i)(annotator|labell?er|rater|worker)[ _]?(id|name)?")


def is_common(with_several: int, images: int) -> bool:
    """Whether enough images have several labels for that to be meant."""
    return with_several >= max(_FEWEST_MULTILABEL_IMAGES, _FEWEST_MULTILABEL_SHARE * images)


def _are_opinions(part: Part, differing: list[list[int]]) -> bool:
    """Whether the rows of an image differ because different people wrote them."""
    if (columns := part.images.columns) is None:
        return False
    annotators = (columns[name].tolist() for name in columns if _ANNOTATOR.fullmatch(name))
    return any(all(len({names[row] for row in rows}) > 1 for rows in differing) for names in annotators)


def merge_repeats(part: Part, one_label_a_row: bool, options: LayoutOptions, findings: Findings) -> Part:
    """Give each image one entry, however many rows name it."""
    by_image = defaultdict(list)
    for position, file in enumerate(part.files):
        by_image[file].append(position)
    if len(by_image) in (0, len(part.images)):
        return part
    merged = part.take([positions[0] for positions in by_image.values()])
    if (labels := part.labels) is None:
        return merged
    new_names = renames(options)
    differing = [
        positions
        for positions in by_image.values()
        if len({frozenset(new_names.get(name, name) for name in labels[position]) for position in positions}) > 1
    ]
    if not differing:
        findings.notes.append(f"Repeated rows of {part.origin} count once: {len(labels) - len(by_image):,} dropped.")
        return merged
    common = is_common(len(differing), len(by_image)) and not _are_opinions(part, differing)
    if not one_label_a_row or not (
        options.task == "multilabel" or (options.task is None and common and len(set(labels)) > 2)
    ):
        first = differing[0]
        raise LeaflightError(
            f"Rows contradict each other for {len(differing):,} of the images. {quoted(part.images.ids[first[0]])} is "
            f"{' and '.join(dict.fromkeys(quoted(' '.join(labels[position])) for position in first[:9]))} in "
            f"{part.locate(first)}. Keep one row for each image"
            + (", or use --data.task multilabel if the table has one row per label." if one_label_a_row else ".")
        )
    united = [tuple({name: 0 for each in positions for name in labels[each]}) for positions in by_image.values()]
    if len(united) > 1 and len(set(map(frozenset, united))) == 1:
        raise LeaflightError(
            f"Every image in {part.origin} has a row for every label. Keep only the rows of the labels that apply, or "
            "mark those with 1 and the others with 0 in a column called present."
        )
    findings.notes.append(f"{part.origin} has one row per label: {len(differing):,} images have several.")
    return replace(merged, labels=united)
