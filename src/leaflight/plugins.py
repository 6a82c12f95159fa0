"""Find backbones and samplers by name, among the entry points of installed packages."""

import inspect
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from leaflight.errors import LeaflightError, some
from leaflight.options import suggestion

BACKBONES = "leaflight.backbones"
SAMPLERS = "leaflight.samplers"


def installed(group: str) -> list[tuple[str, str]]:
    """The name and the package of each plugin in a group. None of them is loaded."""
    return sorted((entry.name, _package(entry)) for entry in entry_points(group=group))


def package_of(group: str, name: str) -> str | None:
    """The package that provides a plugin, if one does."""
    return dict(installed(group)).get(name)


def create(group: str, name: str, /, *arguments: Any, **options: Any) -> Any:
    """Load the one plugin of this name, and call it."""
    entries = list(entry_points(group=group, name=name))
    if not entries:
        raise unknown_name(group, name)
    if len(entries) > 1:
        raise LeaflightError(f"{some(map(_package, entries))} all provide {name!r} in {group}. Uninstall all but one.")
    plugin = f"The plugin {name!r} of {_package(entries[0])}"
    try:
        factory: Callable[..., Any] = entries[0].load()
        signature = inspect.signature(factory)
    except (Exception, SystemExit) as error:
        raise LeaflightError(f"{plugin} is broken: {error!r}.") from error
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        known = some(signature.parameters, 20) or "no options"
        raise LeaflightError(f"The options do not suit {name!r}: {error}. It takes {known}.") from error
    try:
        return factory(*arguments, **options)
    except (LeaflightError, MemoryError):
        raise
    except Exception as error:
        raise LeaflightError(f"{plugin} failed with the options {options}: {error!r}.") from error


def unknown_name(group: str, name: str, others: Iterable[str] = ()) -> LeaflightError:
    """The error for a name that nothing provides, with the nearest names that exist."""
    names = [known for known, _ in installed(group)]
    hint = suggestion(name, [*names, *others])
    kind = group.removeprefix("leaflight.").removesuffix("s")
    return LeaflightError(f"There is no {kind} named {name!r}.{hint} Installed plugins: {some(names, 20)}.")


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
