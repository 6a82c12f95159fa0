"""Several real processes, with an odd number of rows."""

import json

import numpy as np
import pandas as pd
import pytest

from leaflight import ImageDataModule
from leaflight.data.batches import EpochOrder
from leaflight.plugins import SAMPLERS, create
from tests import fake_data
from tests.resilience.processes import finish, free_port, start

TWO = ["--trainer.accelerator", "cpu", "--trainer.devices", 2]


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return fake_data.class_folders(tmp_path_factory.mktemp("odd"), {"a": 25, "b": 25, "c": 15})


def check_run(run, data, cli, rows):
    """Each held-out image counts once, and one process scores the run as two did."""
    table, scores = pd.read_csv(run / "validation.csv"), json.loads((run / "metrics.json").read_text())
    assert len(table) == table["id"].nunique() == rows and (table["truth"] == table["id"].str[0]).all()
    cli("validate", data, "--ckpt_path", run, "--trainer.accelerator", "cpu", "--out", run / "one.json")
    assert json.loads((run / "one.json").read_text())["log_loss"] == pytest.approx(scores["log_loss"], abs=1e-6)
    return table, scores


def test_two_processes_train_score_and_predict(odd, cli, tmp_path):
    run = tmp_path / "run"
    options = ["--trainer.max_epochs", 3, "--data.batch_size", 4, "--data.sampler", "smote", "--model.calibrate", False]
    output = finish(start("fit", odd, "--out", run, *options, *TWO))
    assert output.count("Layout:") == output.count("Written to") == 1
    table, scores = check_run(run, odd, cli, 13)
    assert table["id"].tolist() == list(ImageDataModule(odd).parts.val.manifest.ids)
    best = pd.read_csv(run / "history.csv").set_index("epoch").loc[scores["best_epoch"]]
    assert best["val_log_loss"] == pytest.approx(scores["log_loss"], abs=1e-5)

    finish(start("predict", odd, "--ckpt_path", run, "--out", tmp_path / "two.csv", *TWO))
    cli("predict", odd, "--ckpt_path", run, "--out", tmp_path / "one.csv", "--trainer.accelerator", "cpu")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "two.csv"), pd.read_csv(tmp_path / "one.csv"), atol=1e-5)


def test_two_nodes_cross_validate_under_torchrun(odd, cli, tmp_path):
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nnodes",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    command = ["fit", odd, "--out", tmp_path / "run", "--folds", 2, "--trainer.max_epochs", 2, "--data.batch_size", 4]
    command += ["--trainer.accelerator", "cpu", "--trainer.devices", 1, "--trainer.num_nodes", 2]
    caches = [tmp_path / f"cache{node}" for node in range(2)]
    nodes = [
        start(*command, launcher=[*torchrun, "--node-rank", node], environment={"LEAFLIGHT_CACHE": str(cache)})
        for node, cache in enumerate(caches)
    ]
    try:
        outputs = [finish(node) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert ["Written to" in output for output in outputs] == [True, False] and all(cache.is_dir() for cache in caches)
    check_run(tmp_path / "run", odd, cli, 65)


@pytest.mark.parametrize("name", [None, "balanced", "oversample", "undersample"])
def test_every_sampler_shards_one_list(name):
    targets = np.eye(3, dtype=bool)[np.repeat([0, 1, 2], [21, 9, 3])]

    def rows(rank, processes, epoch=4):
        order = EpochOrder(targets, name and create(SAMPLERS, name), seed=1, rank=rank, processes=processes)
        order.set_epoch(epoch)
        return list(order)

    whole, first, second = rows(0, 1), rows(0, 2), rows(1, 2)
    assert len(first) == len(second) and np.column_stack([first, second]).ravel().tolist()[: len(whole)] == whole
    assert whole != rows(0, 1, epoch=5)
