"""The README's and the guides' code runs as it stands, each page as a flat script in a process of its own."""

import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

from tests import fake_data
from tests.doc_blocks import ROOT, blocks
from tests.flat_scripts import run_script

PAGES = ["../README.md", *sorted(page.name for page in (ROOT / "docs").glob("*.md") if blocks(page.name))]
WRITTEN = {
    "../README.md": ["predictions.csv", "python_run/report.html"],
    "index.md": ["predictions.csv", "python_run/report.html"],
    "scores.md": ["maps/red%2F0.png.png", "python_folds/fold_2/model.ckpt"],
    "subclassing.md": ["slides/report.html", "columns/report.html"],
    "explore.md": ["pca.png"],
    "export.md": ["model.onnx"],
    "wandb.md": ["runs/python/report.html"],
}


# The plugin guide needs its package installed, and so has tests of its own.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "plugins.md"])
def test_a_pages_code_runs(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_data.class_folders(tmp_path / "photos", size=8)
    fake_data.class_folders(tmp_path / "new_photos", {"red": 2}, seed=1)
    Image.open("photos/red/0.png").save("photo.jpg")
    for line in "".join(blocks(page, "bash")).splitlines():
        if line.startswith("leaflight ") and "DATA" not in line and "--wandb" not in line:
            cli(*shlex.split(line)[1:], *(["--trainer.max_epochs", 2] if " fit " in line else []))
    Path("example.py").write_text("\n".join(blocks(page)), encoding="utf-8")
    run_script("example.py")
    assert all(Path(path).is_file() for path in WRITTEN.get(page, []))


def test_the_notebook_runs_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.read(ROOT / "examples/quick_start.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert run.results.scores['accuracy'] > 0.9"))
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute()
    assert Path("runs/notebook/report.html").is_file()


def test_ci_runs_the_readmes_test_command():
    (command,) = (block.strip() for block in blocks("../README.md", "bash") if "pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()
