"""Run a typed function as a command: its parameters are the options, and its docstring is the help."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from pydoc import ErrorDuringImport, locate
from typing import Annotated, Any, get_args, get_origin

from jsonargparse import ArgumentParser

from leaflight.cli import configs
from leaflight.cli.arguments import IMPORT_ADVICE, as_word, options_in, plain_errors, spelt_out, without_subclasses
from leaflight.config_text import as_argument
from leaflight.errors import LeaflightError


class _Parser(ArgumentParser):
    def format_help(self, *arguments: Any) -> str:
        return without_subclasses(super().format_help(*arguments))


def run(command: Callable[..., None], arguments: list[str]) -> None:
    """Parse the arguments and call the command.

    A parameter `Annotated[ImageDataModule, names]` is DATA, and takes `--data` for a subclass and all `--data.*`
    options but those names. Such a command also takes the config of a `fit`, for those of its options that apply.
    """
    name, parameters = command.__name__, inspect.signature(command).parameters
    takes_data = "data" in parameters and get_origin(parameters["data"].annotation) is Annotated
    parser = _parser(command, takes_data, with_subclasses=not {"-h", "--help"} & set(arguments))
    if "model" in parameters:
        arguments = [as_word(option and _model_option(option), value) for option, value in options_in(arguments)]
    if takes_data:
        arguments = spelt_out(arguments, lambda path: _applicable(configs.read(path), parameters))
    with plain_errors(name, lambda: _option_names(_parser(command, takes_data, with_subclasses=False))):
        config = parser.parse_args(arguments)
        config.pop("config", None)
        if takes_data:
            _seed(config.pop("seed_everything"))
            if "root" in config.data.init_args and config.data.init_args.root is None and not _has_root(config.data):
                raise LeaflightError(f"DATA is missing. See leaflight {name} --help.")
            _pass_to_data(config)
        options = parser.instantiate(config)
    command(**{key: options[key] for key in parameters})


def imported_class(path: str, base: type) -> Any:
    """The subclass that `--model` names."""
    try:
        found = locate(path)
    except ErrorDuringImport as error:
        raise LeaflightError(f"--model {path} cannot be imported: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise LeaflightError(f"--model {path} is not an {base.__name__} that Python can import. {IMPORT_ADVICE}")
    return found


def _parser(command: Callable[..., None], takes_data: bool, *, with_subclasses: bool) -> ArgumentParser:
    name, summary = command.__name__, (inspect.getdoc(command) or "").partition("\n")[0]
    usage = f"leaflight {name} DATA [options]" if takes_data else None
    parser = _Parser(
        prog=f"leaflight {name}", usage=usage, description=summary, exit_on_error=False, allow_abbrev=False
    )
    parameters = inspect.signature(command).parameters
    if "runs" in parameters:
        parser.add_argument("runs", nargs="+", metavar="RUN", help="Run folders. Each is tested against the first.")
    flags = [key for key, parameter in parameters.items() if parameter.default is False]
    for key in flags:
        parser.add_argument(f"--{key}", action="store_true", help="As described above.")
    parser.add_function_arguments(command, skip={"runs", *flags, *(["data"] if takes_data else [])}, as_group=False)
    if takes_data:
        kind, unused = get_args(parameters["data"].annotation)
        parser.add_argument("-c", "--config", action="config", help="A config of fit, for those options that apply.")
        parser.add_argument("--seed_everything", type=int | bool, default=0, help="The seed, as in fit.")
        # Subclass mode allows class paths, but its help would hide the options of the usual class.
        if with_subclasses:
            parser.add_subclass_arguments(kind, "data", skip=set(unused), fail_untyped=False)
            parser.set_defaults(data={"class_path": "leaflight.ImageDataModule"})
        else:
            parser.add_class_arguments(kind, "data", skip=set(unused))
    return parser


def _option_names(parser: ArgumentParser) -> list[str]:
    return [f"--{name}" for name in parser.get_defaults().keys()]  # noqa: SIM118 - a Namespace is no mapping


def _model_option(option: str) -> str:
    """A group of plain options stands where `fit` has a class, and takes the same spellings."""
    return "--model.class_path" if option == "--model" else option.replace("--model.init_args.", "--model.")


def _pass_to_data(config: Any) -> None:
    """As in `fit`, what is set for the model holds for the data too."""
    for name in ("task", "classes", "image_size"):
        if (value := config.get(f"model.{name}")) is not None:
            if config.data.init_args.get(name) not in (None, value):
                raise LeaflightError(f"--model.{name} and --data.{name} differ. Give only one.")
            config.data.init_args[name] = value


def _has_root(data: Any) -> bool:
    return "root" in getattr(locate(data.class_path), "defaults", {})


def _seed(seed: int | bool) -> None:
    from lightning import seed_everything

    if seed is not False:
        seed_everything(None if seed is True else seed, verbose=False)


def _applicable(config: dict[str, Any], parameters: Any) -> str:
    """Those options of a `fit` that a command has too."""
    unused: Collection[str] = get_args(parameters["data"].annotation)[1]
    kept: dict[str, Any] = {
        key: config[key]
        for key in ("seed_everything", "folds")
        if key in config and key in (*parameters, "seed_everything")
    }
    data = config.get("data") or {}
    options = {key: value for key, value in configs.section(config, "data").items() if key not in unused}
    if configs.is_recorded(config) and options.get("seed") == config["seed_everything"]:
        del options["seed"]
    options.pop("class_path", None)
    kept["data"] = {"class_path": data.get("class_path", "leaflight.ImageDataModule"), "init_args": options}
    for group in ("model", "trainer"):
        if group in parameters and is_dataclass(kind := parameters[group].annotation):
            given = {**(config.get(group) or {}), **configs.section(config, group)}
            kept[group] = {each.name: given[each.name] for each in fields(kind) if given.get(each.name) is not None}
    return as_argument(kept)
