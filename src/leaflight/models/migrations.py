"""The checkpoint's format, and the way to it from each earlier one."""

import io
from typing import Any

import torch
from torch import Tensor

FORMAT_VERSION = 2
KEY = "leaflight"
# torch's name, in a `state_dict`, for what `get_extra_state` returns.
RECORD_KEY = "_extra_state"

OPTIONS_OF_1 = (
    *("backbone", "pretrained", "backbone_options", "image_size", "freeze", "progressive", "lr", "weight_decay", "l2"),
    *("loss", "class_weights", "label_smoothing", "centre_pixels", "bfloat16", "cuda_graphs", "monitor", "tta"),
    *("calibrate", "tune_thresholds"),
)


def pack(fields: dict[str, Any]) -> Tensor:
    """Plain values as a tensor of bytes, since much code expects a `state_dict` to hold nothing but tensors."""
    torch.save(fields, contents := io.BytesIO())
    return torch.frombuffer(bytearray(contents.getbuffer()), dtype=torch.uint8)


def migrate(checkpoint: dict[str, Any]) -> None:
    if checkpoint[KEY]["format_version"] == 1:
        _from_1(checkpoint)


def _from_1(checkpoint: dict[str, Any]) -> None:
    """Format 1 kept the record beside the weights, and the normalisation in the classifier itself."""
    entry, saved = checkpoint[KEY], checkpoint["hyper_parameters"]
    # Lightning would import a class that is named in a mapping.
    saved.update({name: None for name in OPTIONS_OF_1 if name != "backbone_options" and isinstance(saved[name], dict)})
    if saved["task"] != "multilabel":
        saved["tune_thresholds"] = False  # It was recorded, but did nothing.
    spec = {
        "labels": {"task": saved["task"], "classes": tuple(saved["classes"]), "allow_empty": entry.pop("allow_empty")},
        "preprocessing": entry.pop("preprocessing") or {"size": saved["image_size"] or 224},
        "flips": tuple(entry.pop("flips")),
    }
    options = {name: saved[name] for name in OPTIONS_OF_1 if saved[name] is not None or name.startswith("backbone")}
    # It did not say whether the weights began as published ones. Trained weights suit that recipe in either case.
    options |= {"pretrained": True, "image_size": saved["image_size"] or 224}
    seen = {name: entry.pop(name).cpu() for name in ("trained_on", "validated_on")}
    record = pack({"spec": spec, "options": options, **seen})
    for weights in (checkpoint[key] for key in ("state_dict", "current_model_state") if key in checkpoint):
        weights.update({f"normalisation.{name}": weights.pop(name) for name in ("mean", "std")})
        weights[RECORD_KEY] = record
    entry.update(format_version=2, layers={}, unsaved_arguments=[])
