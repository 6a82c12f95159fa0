"""Find backbones, samplers and layout readers by name, among the entry points of installed packages."""

import inspect
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from leaflight.errors import LeaflightError, some
from leaflight.options import suggestion

BACKBONES = "leaflight.backbones"
SAMPLERS = "leaflight.samplers"
LAYOUTS = "leaflight.layouts"


def installed(group: str) -> list[tuple[str, str]]:
    """The name and the package of each plugin in a group. None of them is loaded."""
    return sorted((entry.name, _package(entry)) for entry in entry_points(group=group))


def package_of(group: str, name: str) -> str | None:
    """The package that provides a plugin, if one does."""
    return dict(installed(group)).get(name)


def create(group: str, name: str, /, *arguments: Any, **options: Any) -> Any:
    """Load the one plugin of this name, and call it."""
    if not (entries := by_name(group).get(name)):
        raise unknown_name(group, name)
    return build(entries, *arguments, **options)


def by_name(group: str) -> dict[str, list[EntryPoint]]:
    """The entry points of a group. Several packages may claim one name."""
    entries: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        entries.setdefault(entry.name, []).append(entry)
    return entries


def is_built_in(entries: list[EntryPoint]) -> bool:
    """Whether leaflight itself provides a name."""
    return any(entry.module.startswith("leaflight.") for entry in entries)


def described(entry: EntryPoint) -> str:
    """How a message starts to speak of a plugin."""
    return f"The plugin {entry.name!r} of {_package(entry)}"


def build(entries: list[EntryPoint], /, *arguments: Any, **options: Any) -> Any:
    """Load the entry point of one name, and call it."""
    name, group, plugin = entries[0].name, entries[0].group, described(entries[0])
    if len(entries) > 1:
        raise LeaflightError(f"{some(map(_package, entries))} all provide {name!r} in {group}. Uninstall all but one.")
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
