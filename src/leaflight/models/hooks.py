"""See whether a module has hooks, which a shortcut past it would skip."""

from typing import Any

from torch import nn


def hook_tables(module: nn.Module) -> list[dict[int, Any]]:
    """The live tables of a module's hooks, which the handle of a passing hook leads to."""
    tables = []
    for kind in ("forward", "forward_pre", "full_backward", "full_backward_pre"):
        try:
            with getattr(module, f"register_{kind}_hook")(lambda *arguments: None) as handle:
                tables.append(handle.hooks_dict_ref())
        except RuntimeError:  # It has a backward hook of the older kind.
            tables.append({0: None})
    return tables
