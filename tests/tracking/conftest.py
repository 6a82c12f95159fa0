import logging

import pytest
import wandb


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch, photos):
    """A working folder that holds `photos/`. No W&B run outlives the test."""
    wandb.teardown()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(photos)
    # The command line leaves a handler behind that writes to an earlier test's output.
    monkeypatch.setattr(logging.getLogger("leaflight"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("leaflight"), "propagate", True)
    yield
    monkeypatch.undo()
    wandb.finish()
    wandb.teardown()  # Its service would keep this working folder.
