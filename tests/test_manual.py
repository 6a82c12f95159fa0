"""The README's and the guides' code runs as it stands."""

import json
import shlex
from pathlib import Path

import pytest

from tests import fake_data
from tests.doc_blocks import ROOT, blocks


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("../README.md", ["predictions.csv", "python_run/report.html"]),
        ("index.md", ["predictions.csv", "python_run/report.html"]),
        ("scores.md", ["maps/red%2F0.png.png", "python_folds/fold_2/model.ckpt"]),
        ("subclassing.md", ["smooth/report.html"]),
        ("explore.md", ["pca.png"]),
    ],
)
def test_a_pages_code_runs(page, written, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_data.class_folders(tmp_path / "photos", size=8)
    fake_data.class_folders(tmp_path / "new_photos", {"red": 2}, seed=1)
    for line in "".join(blocks(page, "bash")).splitlines():
        if line.startswith("leaflight "):
            cli(*shlex.split(line)[1:], *(["--trainer.max_epochs", 2] if " fit " in line else []))
    monkeypatch.setattr("leaflight.models.recipe.default_epochs", lambda *arguments: 2)
    exec("\n".join(blocks(page)), {"__name__": "guide"})
    assert all(Path(path).is_file() for path in written)


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/quick_start.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names := {})
    assert names["run"].results.scores["accuracy"] > 0.9


def test_ci_runs_the_readmes_test_command():
    (command,) = (block.strip() for block in blocks("../README.md", "bash") if "pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()
