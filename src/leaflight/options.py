"""How a component's arguments and its subclass's `defaults` become one set of options."""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from leaflight.errors import LeaflightError


def chosen(owner: type, defaults: Mapping[str, Any], /, **arguments: Any) -> dict[str, Any]:
    """The options that are set: each argument that is not None, or else its entry in `defaults`."""
    for name in defaults:
        if name not in arguments:
            hint = suggestion(name, arguments)
            raise LeaflightError(f"{owner.__name__}.defaults has {name!r}, which is not an option.{hint}")
    values = {name: defaults.get(name) if value is None else value for name, value in arguments.items()}
    return {name: value for name, value in values.items() if value is not None}


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names that are nearest to a wrong one, if any is near."""
    close = difflib.get_close_matches(name, list(known), cutoff=0.7)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def require_range(option: str, value: float | None, least: float, most: float = math.inf) -> None:
    """Refuse a number that is set, and is not finite or not within these bounds."""
    if value is not None and not (isinstance(value, Real) and least <= value <= most and math.isfinite(value)):
        bounds = f"{least} or more" if math.isinf(most) else f"from {least} to {most}"
        raise LeaflightError(f"{option} must be {bounds}, not {value!r}.")
