"""Options as YAML that LightningCLI reads back unchanged."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Quotes text such as `1e5`, which is a number to LightningCLI's reader though not to this writer."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if text[:1] in "+-.0123456789" else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_file(config: dict[str, Any]) -> str:
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def as_argument(config: dict[str, Any]) -> str:
    """`--config` also takes the contents themselves. It first tries them as a path, so they must be ASCII."""
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, default_flow_style=True)
