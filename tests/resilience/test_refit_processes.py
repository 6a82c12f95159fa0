"""`--refit` on several processes."""

import json

import pytest

from tests import fake_data
from tests.flat_scripts import run_script
from tests.resilience.processes import finish, start

SPAWNED = """
import sys
import leaflight

if __name__ == "__main__":
    data = leaflight.ImageDataModule(sys.argv[1], batch_size=4)
    model = leaflight.ImageClassifier(data.task, data.classes)
    two = {"accelerator": "cpu", "devices": 2, "strategy": "ddp_spawn"}
    leaflight.fit(model, data, sys.argv[2], refit=True, max_epochs=2, **two)
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_processes_refit(cli, tmp_path, strategy):
    data, run = tmp_path / "data", tmp_path / "run"
    for seed, (part, count) in enumerate({"train": 11, "val": 5, "test": 3}.items()):
        fake_data.class_folders(data / part, dict.fromkeys("abc", count), seed=seed)
    if strategy == "ddp":
        options = ["--trainer.accelerator", "cpu", "--trainer.devices", 2, "--trainer.max_epochs", 2]
        output = finish(start("fit", data, "--out", run, "--refit", "--data.batch_size", 4, *options))
        assert output.count("Training the final model") == output.count("Written to") == 1
    else:
        (tmp_path / "spawned.py").write_text(SPAWNED)
        run_script(tmp_path / "spawned.py", data, run)
    scores = json.loads((run / "metrics.json").read_text())
    assert (scores["images"], scores["refit"]["images"], scores["test"]["images"]) == (15, 48, 9)
    cli("test", data, "--ckpt_path", run, "--trainer.accelerator", "cpu", "--out", tmp_path / "one.json")
    alone = json.loads((tmp_path / "one.json").read_text())
    assert alone["log_loss"] == pytest.approx(scores["test"]["log_loss"], abs=1e-6)
