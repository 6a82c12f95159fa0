"""The one exception that leaflight raises for a mistake that the user can put right."""

from collections.abc import Iterable


class LeaflightError(ValueError):
    """Bad input or options. The message names the cause, and the command line shows it without a traceback."""


def clipped(item: object, most: int = 100) -> str:
    """An item for a message. A cell may hold an essay or a whole image, so only the start of one line is shown."""
    text = str(item)
    line = text[:most].splitlines()[0] if text else ""
    return text if line == text else f"{line}..."


def quoted(cell: object) -> str:
    """A cell in quotes, clipped."""
    return repr(clipped(cell, 60))


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message, and count the rest."""
    names = list(items)
    shown = ", ".join(map(clipped, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
