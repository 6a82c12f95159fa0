"""Reading the labels in a cell: one name, several with a separator, or a list.

Whether a space or a comma separates labels cannot be told from one cell, so a whole column is judged at once.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from leaflight.data.layouts.layout import Labels
from leaflight.data.layouts.names import composed
from leaflight.errors import LeaflightError, quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LABEL_KEY = re.compile(r"choices|\w*labels?|name|class|category")
_LIST = re.compile(r"""\[.*\]|[({]\s*(['"].*)?[)}]""", re.DOTALL)


class AmbiguousSeparatorError(LeaflightError):
    """`cell` may be one class or several, split by `separator`."""

    def __init__(self, cell: str, separator: str) -> None:
        super().__init__(f"{quoted(cell)} may be one class or several labels split by {separator!r}.")
        self.cell, self.separator = cell, separator


def split_cell(cell: str, separator: str | None) -> Labels:
    """The distinct labels in a cell. Each character of `separator` is one, if they are all of `|;,`."""
    if separator is None:
        names = [cell]
    elif separator == " ":
        names = cell.split()
    else:
        names = re.split(f"[{separator}]" if set(separator) <= set("|;,") else re.escape(separator), cell)
    return _distinct(names)


def _distinct(names: Iterable[str]) -> Labels:
    return tuple(dict.fromkeys(composed(name.strip()) for name in names if name.strip()))


def _unquote(item: str) -> str:
    try:
        return str(json.loads(item) if item.startswith('"') else ast.literal_eval(item))
    except (ValueError, SyntaxError):
        return item[1:-1]


def labels_within(value: object) -> list[str]:
    """The labels in nested JSON, as annotation tools write it: `{"choices": [...]}`, or boxes with their labels."""
    if isinstance(value, list):
        return [name for item in value for name in labels_within(item)]
    if not isinstance(value, dict):
        return [] if value is None else [str(value)]
    if isinstance(paths := value.get("taxonomy"), list):
        return [name for path in paths for name in labels_within(path)[-1:]]
    keys = [key for key in value if _LABEL_KEY.fullmatch(key)]
    return labels_within(value[keys[0]]) if keys else []


def _parse_list(cell: str) -> Labels:
    if re.match(r'\[?\s*\{\s*"', cell):
        with suppress(ValueError, RecursionError):
            return _distinct(labels_within(json.loads(cell)))
    inside = cell[1:-1].strip()
    # Item by item, because NumPy prints ['a' 'b'], which Python would read as one string.
    if inside.startswith(("'", '"', "np.str_(")):
        return _distinct(map(_unquote, re.findall(_QUOTED, inside, re.DOTALL)))
    return split_cell(inside, " " if re.fullmatch(r"[\d\s]+", inside) else ",")


def _are_lists(cells: list[str]) -> bool:
    lists = [cell for cell in cells if _LIST.fullmatch(cell)]
    # Among plain names, [unknown] is one more name.
    return 2 * len(lists) > len(cells) or any(re.search("['\",]|^..$", cell) for cell in lists)


def _separates(separator: str, cells: Collection[str], known: Collection[str], multilabel: bool) -> bool:
    """Whether a space or a comma separates labels, judged by how the pieces recur in other cells."""
    pieces = {cell: split_cell(cell, separator) for cell in cells}
    compound = {cell: names for cell, names in pieces.items() if len(names) > 1 and cell not in known}
    if separator == ",":
        # Pepper,_bell is one name whose spaces were replaced.
        compound = {cell: names for cell, names in compound.items() if ",_" not in cell or names[-1] in cells}
    if not compound:
        return False
    alone = {names[0] for names in pieces.values() if len(names) == 1} | set(known)
    uses = Counter(name for names in pieces.values() for name in names)
    # Whoever writes frog_eye_leaf_spot keeps spaces for separating labels.
    clear = [
        cell
        for cell, names in compound.items()
        if (any if separator == "," else all)(name in alone for name in names)
        or (separator == " " and all(name in alone or ("_" in name and uses[name] > 1) for name in names))
    ]
    isolated = [
        cell for cell, names in compound.items() if all(uses[name] == 1 and name not in alone for name in names)
    ]
    # More combinations than words, of several lengths, are tags. Those of one length are a grid: ripe pear, raw plum.
    recombined = len(pieces) > len(uses) and len({len(names) for names in compound.values()}) > 1
    if recombined or (separator == "," and (clear or multilabel)):
        return True
    if not isolated and (multilabel or 2 * len(clear) >= len(compound)):
        return True
    if clear or separator == ",":
        raise AmbiguousSeparatorError((clear or list(compound))[0], separator)
    return False


def label_parser(
    cells: Iterable[str], *, separator: str | None = None, known: Collection[str] = (), multilabel: bool | None = None
) -> tuple[Callable[[str], Labels], str | None]:
    """Work out how a column writes its labels.

    Args:
        cells: The column's cells.
        separator: The user's choice, or `"none"`.
        known: Names that are known to be single classes.
        multilabel: Whether an image may have several labels, if that is known.

    Returns:
        A function from a cell to its labels, and the separator, if there is one.
    """
    distinct = [cell for cell in dict.fromkeys(map(composed, cells)) if cell]
    unknown = [cell for cell in distinct if cell not in known]
    if separator == "none":
        separator = None
    elif separator is None and _are_lists(unknown):
        return (lambda cell: _parse_list(cell) if _LIST.fullmatch(cell) else _distinct([cell])), None
    elif separator is None and multilabel is not False:
        separator = "".join(mark for mark in "|;" if any(mark in cell for cell in unknown)) or next(
            (mark for mark in ", " if _separates(mark, distinct, known, bool(multilabel))), None
        )
    return (lambda cell: split_cell(cell, None if composed(cell) in known else separator)), separator
