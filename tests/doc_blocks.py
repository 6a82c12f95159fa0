"""The code in the manual's pages, for tests to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)
