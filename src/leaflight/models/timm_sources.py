"""Where a timm network's architecture and weights come from: its registry, the Hugging Face hub or a folder."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from leaflight import plugins
from leaflight.errors import LeaflightError

log = logging.getLogger("leaflight")

CONFIG, WEIGHTS = "config.json", "model.safetensors"
LOCAL_ADVICE = (
    f"Without a network, copy the model's {CONFIG} and {WEIGHTS} into a folder, "
    "and give --model.backbone local-dir:FOLDER."
)


@dataclass(frozen=True)
class Source:
    """A network as its name describes it.

    Attributes:
        name: The name that timm builds it by.
        architecture: Its name in timm's registry, with no tag.
        tag: Which of the architecture's published weights it has.
        fixed_size: Whether its layers depend on the images' size.
        arguments: What makes it from the architecture.
        repository: Where its weights are on the hub, with any `@revision`.
    """

    name: str
    architecture: str
    tag: str | None
    fixed_size: bool
    arguments: dict[str, Any] = field(default_factory=dict)
    repository: str | None = None

    def weight_options(self) -> dict[str, Any]:
        """Options for `create_model` that take weights which were downloaded earlier without asking the hub again."""
        scheme, _, folder = self.name.partition(":")
        cached = self.repository and _cached(self.repository, WEIGHTS)
        # Given the folder, timm reads safetensors with `torch.load`, which older versions of torch cannot do.
        file = str(Path(folder, WEIGHTS)) if scheme == "local-dir" else cached
        if file and Path(file).is_file():
            return _from_file(file)
        if self.repository:
            log.warning(f"Downloading the weights of {self.repository} from huggingface.co. {LOCAL_ADVICE}")
        return {}


def find(name: str, *, pretrained: bool) -> Source:
    """What a name stands for. For `hf-hub:` and `local-dir:` names, that is in their configuration."""
    scheme, _, place = name.partition(":")
    if scheme not in ("hf-hub", "local-dir"):
        return _from_registry(name)
    try:
        path = Path(place, CONFIG) if scheme == "local-dir" else Path(_cached(place, CONFIG) or _download(place))
        config = json.loads(path.read_bytes())
        architecture, weights = config["architecture"], config.get("pretrained_cfg", config)
    except Exception as error:  # The hub's client raises many unrelated types.
        raise unavailable(name, error) from error
    fixed_size = _from_registry(architecture).fixed_size
    arguments = {key: value for key, value in (config.get("model_args") or {}).items() if key != "num_classes"}
    repository = place if scheme == "hf-hub" and pretrained else None
    return Source(name, architecture, weights.get("tag"), fixed_size, arguments, repository)


def fetch(name: str) -> bool:
    """Whether the weights of a name in timm's registry are on this machine, after trying to download them."""
    repository = str(_from_registry(name).repository)
    if not _cached(repository, WEIGHTS) and not constants.HF_HUB_OFFLINE:
        log.warning(f"Downloading the weights of {repository} from huggingface.co.")
        with suppress(Exception):  # The hub's client raises many unrelated types.
            hf_hub_download(repository, WEIGHTS)
    return bool(_cached(repository, WEIGHTS))


def weights_in(folder: str) -> dict[str, Any]:
    """Options for `create_model` that take a registered network's weights from a folder."""
    if not (file := Path(folder, WEIGHTS).expanduser()).is_file():
        raise LeaflightError(f"The backbone's weights are not there: {file}.")
    return _from_file(str(file))


def _from_file(file: str) -> dict[str, Any]:
    # timm prefers a file only to a repository that its own registry names.
    return {"pretrained_cfg_overlay": {"file": file, "source": "", "custom_load": False}}


def unavailable(name: str, error: Exception) -> LeaflightError:
    reason = f"its {CONFIG} lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
    return LeaflightError(
        f"The pretrained weights of {name!r} cannot be had: {reason}\n"
        f"{LOCAL_ADVICE} To start from random weights, give --model.pretrained false."
    )


def _from_registry(name: str) -> Source:
    if not timm.is_model(name):
        raise plugins.unknown_name(plugins.BACKBONES, name, timm.list_models())
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise plugins.unknown_name(plugins.BACKBONES, name, timm.list_pretrained()) from error
    architecture = name.partition(".")[0]
    if config is None:
        return Source(name, architecture, None, fixed_size=False)
    repository = None if config.hf_hub_filename else config.hf_hub_id
    return Source(name, architecture, config.tag, config.fixed_input_size, repository=repository)


def _cached(repository: str, file: str) -> str | None:
    name, _, revision = repository.partition("@")
    found = try_to_load_from_cache(name, file, revision=revision or None)
    return found if isinstance(found, str) else None


def _download(repository: str) -> str:
    log.warning(f"Downloading the configuration of {repository} from huggingface.co. {LOCAL_ADVICE}")
    name, _, revision = repository.partition("@")
    return hf_hub_download(name, CONFIG, revision=revision or None)
