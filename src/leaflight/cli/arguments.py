"""From a command line as people type it to the one that jsonargparse reads, and from its errors to one sentence."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jsonargparse import ArgumentError

from leaflight.errors import LeaflightError
from leaflight.options import suggestion

FLAGS = ("--print_config", "--help", "-h", "--clear")
# These may stand alone, or take true or false.
SWITCHES = ("--refit",)
IMPORT_ADVICE = "For a file in the working folder, set PYTHONPATH=. before the command."


def without_subclasses(help_text: str) -> str:
    """jsonargparse lists every subclass of an option's type, and those of `nn.Module` fill 1,500 lines."""
    return re.sub(r",\s+known\s+subclasses:[^)]*", "", help_text)


def options_in(arguments: list[str]) -> list[tuple[str | None, str | None]]:
    """Each option with its value. A word that no option claims has None for one."""
    pairs: list[tuple[str | None, str | None]] = []
    words = deque(arguments)
    while words:
        word = words.popleft()
        name, is_joined, value = word.partition("=")
        if not word.startswith("-"):
            pairs.append((None, word))
        elif is_joined:
            pairs.append((name, value))
        elif name in SWITCHES and not (words and words[0].lower() in ("true", "false")):
            pairs.append((name, "true"))
        else:
            pairs.append((name, words.popleft() if words and name not in FLAGS else None))
    return pairs


def names_in(arguments: list[str]) -> set[str]:
    """The names of the options, such as `model.lr`."""
    return {name.lstrip("-").replace(".init_args", "") for name, _ in options_in(arguments) if name}


def as_word(name: str | None, value: str | None) -> str:
    return "=".join(part for part in (name, value) if part is not None)


def spelt_out(arguments: list[str], read_config: Callable[[Path], str]) -> list[str]:
    """The arguments with DATA as `--data.root DATA`, and each config file as `read_config` gives it."""
    words, data = [], None
    for name, value in options_in(arguments):
        if name is None and data is None and value is not None:
            data = value
        elif name in ("--config", "-c") and value and os.path.isfile(value):  # noqa: PTH113 - it may be long JSON
            words += [name, read_config(Path(value))]
        else:
            words.append(as_word(name, value))
    # Last, so that it beats any --config. With a dot before it, a path that reads as a number stays text.
    path = data and (data if data[:1] == "~" else os.path.join(os.curdir, data))  # noqa: PTH118 - pathlib drops the dot
    return [*words, f"--data.root={path}"] if path else words


@contextmanager
def plain_errors(command: str, known: Callable[[], Iterable[str]] = tuple) -> Iterator[None]:
    """Make what the parser, or a class that it builds, says of the options one plain message."""
    try:
        yield
    except ArgumentError as error:
        raise LeaflightError(_condensed(str(error), command, known)) from error
    except ValueError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, LeaflightError):
            cause = cause.__cause__
        raise LeaflightError(str(cause or _union_reason(str(error)))) from error


def _union_reason(message: str) -> str:
    """What a class itself said, among what each member of its option's union type thought of the value."""
    found = re.search(r"^Errors:\n(.*?)^Given value", message, re.DOTALL | re.MULTILINE)
    reasons = [line.strip().removeprefix("- ") for line in found[1].splitlines()] if found else []
    return " ".join(reason for reason in reasons if "NoneType" not in reason) or message


def _condensed(message: str, command: str, known: Callable[[], Iterable[str]]) -> str:
    """jsonargparse lists what each member of each nested union type thought of a value."""
    keys = re.findall(r'Parser key "([^"]+)"', message)
    if found := re.search(r"(?:Option|Key) '([^']+)' is not|[Uu]nrecognized arguments: --?([^\s=]+)", message):
        name = ".".join([*keys, found[1] or found[2]])
        return f"--{name} is not an option of {command}.{suggestion(f'--{name}', known())} See its --help."
    if not keys:
        return " ".join(message.split()).removeprefix("error: ")
    option = "--" + ".".join(keys)
    lines = [line.strip(" -") for line in message.splitlines()]
    wanted = [
        re.sub(r"<class '(?:[\w.]*\.)?(\w+)'>|typing\.Literal\[(.*)\]", r"\1\2", line.removeprefix("Expected a "))
        for line in lines
        if line.startswith(("Expected a <class", "Expected a typing.Literal")) and "NoneType" not in line
    ]
    given = re.search(r"Given value: (.{1,80})", message)
    if wanted and given:
        return f"{option} must be {' or '.join(dict.fromkeys(wanted))}, not {given[1]}."
    noise = ("Parser key", "Does not validate", "Subtypes", "Errors", "Problem with", "Expected a path", "Given value")
    lines = [line for line in lines if "NoneType" not in line]
    reason = next((line for line in lines if line and not line.startswith(noise)), "it is not valid")
    return f"{option}: {reason.rstrip('.')}." + (f" {IMPORT_ADVICE}" if "No module named" in reason else "")
