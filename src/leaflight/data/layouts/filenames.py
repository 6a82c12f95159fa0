"""Labels in file names, such as cat.0.jpg."""

import re
from collections import Counter
from collections.abc import Sequence

from leaflight.data.layouts.files import IMAGE_SUFFIX
from leaflight.data.layouts.names import splits_of
from leaflight.errors import LeaflightError

_WORDS = r"[^\W\d_]+(?:[ _'-][^\W\d_]+)*"
_CONVENTIONS = (
    re.compile(rf"({_WORDS})(?:[._ -]+\(?|\()?\d[\d._ ()-]*(?:(?i:copy)[\d ()]*)?"),
    re.compile(rf"\d[\d._ -]*?[._ -]({_WORDS})"),
)
_CAMERA_NAMES = re.compile(
    r"(?i)img|images?|dsc[a-z]?|dcim|pxl|dji|gopr|mvimg|vid|p|pic|picture|photo|frame|scan|file|sample|untitled"
    r"|screen ?shot|whatsapp image|img[_-].*"
)


def _labels_by_pattern(names: Sequence[str], pattern: str) -> list[str | None]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise LeaflightError(f"--data.label_pattern {pattern!r} is not a regular expression: {error}.") from error
    if not compiled.groups:
        raise LeaflightError(f"--data.label_pattern {pattern!r} needs parentheses around the label.")
    return [(match[1] or None) if (match := compiled.search(name)) else None for name in names]


def labels_in_names(paths: Sequence[str], pattern: str | None) -> list[str | None]:
    """The label in each file's name, or None. Without a pattern it is the words before or after a number."""
    names = [path.rpartition("/")[2] for path in paths]
    if pattern:
        return _labels_by_pattern(paths if "/" in pattern else names, pattern)
    stems = [IMAGE_SUFFIX.sub("", name) for name in names]
    readings = [[match[1] if (match := rule.fullmatch(stem)) else None for stem in stems] for rule in _CONVENTIONS]
    labels = min(readings, key=lambda reading: reading.count(None))
    distinct = {label for label in labels if label}
    meaningless = {label for label in distinct if _CAMERA_NAMES.fullmatch(label)}
    # train_1.jpg beside test_1.jpg names the split, but beside bus_1.jpg a class.
    if len(splits := splits_of(distinct)) == len(distinct - meaningless):
        meaningless |= set(splits)
    return [None if label in meaningless else label for label in labels]


def is_convincing(labels: Sequence[str | None]) -> bool:
    """Whether nearly all names have a label and labels recur, which random names do not."""
    counts = Counter(label for label in labels if label)
    return counts.total() >= 0.8 * len(labels) and (len(counts) <= 2 or len(counts) <= counts.total() / 2)
