"""Checkpoints and run folders from other people, and from earlier versions."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import leaflight
from leaflight import LeaflightError
from leaflight.spreadsheet import read_csv
from tests import fake_data

FORMATS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("run", FORMATS, ids=lambda run: run.name)
def test_a_stored_run_predicts_compares_and_resumes(run, cli, tmp_path):
    data = fake_data.class_folders(tmp_path / "data")
    expected = read_csv(run / "validation.csv").set_index("id").filter(like="prob_").astype(float)
    for source in (run, run / "model.ckpt"):
        found = leaflight.load(source).predict(data).set_index("id")
        np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-3)
    assert "accuracy" in leaflight.compare(run, run).index
    cli("fit", data, "--ckpt_path", run, "--out", tmp_path / "longer", "--trainer.max_epochs", 13)
    assert pd.read_csv(tmp_path / "longer/history.csv")["epoch"].tolist() == list(range(1, 14))


def altered(tmp_path, change):
    checkpoint = torch.load(FORMATS[0] / "model.ckpt")
    change(checkpoint)
    torch.save(checkpoint, tmp_path / "model.ckpt")
    return tmp_path / "model.ckpt"


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(LeaflightError, match="Upgrade"):
        leaflight.load(altered(tmp_path, lambda checkpoint: checkpoint["leaflight"].update(format_version=99)))
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(LeaflightError, match="Upgrade"):
        leaflight.load(tmp_path)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "model.ckpt").write_bytes((FORMATS[0] / "model.ckpt").read_bytes()[:5000])
    with pytest.raises(LeaflightError, match=r"model\.ckpt is damaged"):
        leaflight.load(tmp_path)


def test_a_pickled_call_does_not_run(tmp_path):
    class Call:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(LeaflightError, match="not opened"):
        leaflight.load(altered(tmp_path, lambda checkpoint: checkpoint.update(extra=Call())))
    assert not (tmp_path / "ran").exists()


def test_prediction_imports_no_class_path_from_a_run(cli, photos, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(FORMATS[0], run := tmp_path / "run")
    (run / "config.yaml").write_text("model: {class_path: stranger.Model}")
    paths = {"_class_path": "stranger.Model", "_instantiator": "stranger.Model", "lr": {"class_path": "stranger.Model"}}
    altered(run, lambda checkpoint: checkpoint["hyper_parameters"].update(paths))
    cli("predict", photos, "--ckpt_path", run, "--out", tmp_path / "p.csv")
    assert "stranger" not in sys.modules and len(pd.read_csv(tmp_path / "p.csv")) == 60
