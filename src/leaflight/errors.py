"""The one exception that leaflight raises for a mistake that the user can put right."""

from collections.abc import Iterable


class LeaflightError(ValueError):
    """Bad input or options. The message names the cause, and the command line shows it without a traceback."""


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
