import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

import leaflight
from tests.doc_blocks import blocks
from tests.flat_scripts import run_script
from tests.tracking.recorded import recorded_runs


def test_the_command_trains_with_the_options_in_the_yaml_file(guide_plugin, cli):
    command = shlex.split(blocks("plugins.md", "bash")[0])[1:]
    cli(*command, "--trainer.max_epochs", 4, "--data.batch_size", 4)
    assert json.loads(Path("runs/plugin/metrics.json").read_text())["accuracy"] > 0.9
    assert leaflight.load("runs/plugin").models[0].head.in_features == 24
    # Three quarters of 48 rows make 9 batches of 4.
    assert pd.read_csv(next(Path("runs/plugin/logs").rglob("metrics.csv")))["step"].max() + 1 == 4 * 9


def test_the_python_examples(guide_plugin):
    check = 'assert table["prediction"].isin(["red", "green", "blue"]).sum() == 60'
    Path("example.py").write_text("\n".join([*blocks("plugins.md")[1:], check]))
    run_script("example.py", PYTHONPATH=str(guide_plugin.parent))


def test_folds_in_two_processes_with_wandb_then_heat_maps_and_export(guide_plugin, cli):
    options = "--folds 2 --trainer.max_epochs 2 --trainer.devices 2 --trainer.accelerator cpu --wandb leaves"
    command = f"-m leaflight fit photos --config plugin.yaml --out run {options}"
    subprocess.run([sys.executable, *command.split()], check=True, timeout=300)
    assert pd.read_csv("run/validation.csv")["id"].nunique() == 60
    assert [run.job_type for run in recorded_runs("run")] == ["summary", "fold", "fold"]

    cli("predict", "photos/red", "--ckpt_path", "run", "--out", "red.csv", "--heat_maps", "maps")
    assert len(list(Path("maps").glob("*.png"))) == 20
    assert leaflight.export("run", "model.onnx") < 1e-5
