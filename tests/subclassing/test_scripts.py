"""Each script in `scripts/` uses the library as a user would, and asserts what that user expects."""

from pathlib import Path

import pytest

from tests import fake_data
from tests.flat_scripts import run_script

SCRIPTS = sorted(path for path in (Path(__file__).parent / "scripts").glob("*.py") if path.stem != "common")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_data.class_folders(tmp_path / "photos")


@pytest.mark.parametrize("script", [path for path in SCRIPTS if path.stem != "spawned"], ids=lambda path: path.stem)
def test_script(script):
    run_script(script)


@pytest.mark.parametrize("strategy", ["ddp_notebook", "ddp_spawn"])
def test_the_parent_of_spawned_processes_gets_the_model_and_the_results(strategy):
    run_script(SCRIPTS[0].with_name("spawned.py"), strategy)
