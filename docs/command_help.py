"""An MkDocs hook that appends each command's own `--help` to the command-line page."""

import contextlib
import io
import re
from typing import Any

from leaflight.cli import COMMANDS, main


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "cli.md":
        return markdown
    for command in COMMANDS:
        with contextlib.redirect_stdout(shown := io.StringIO()), contextlib.suppress(SystemExit):
            main([command, "--help"])
        groups = re.split(r"\n\n(?=\S)", shown.getvalue().strip())
        if command != "fit":
            groups = [group for group in groups if "\n  --data." not in group]
        markdown += f"\n\n## {command}\n\n```text\n" + "\n\n".join(groups) + "\n```\n"
    return markdown
