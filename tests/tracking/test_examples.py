import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from tests.doc_blocks import ROOT, blocks
from tests.tracking.recorded import recorded_runs

EXAMPLES = ROOT / "examples" / "wandb"


def test_a_trial_of_the_sweep_logs_its_metric_and_fills_the_workspace():
    sweep = yaml.safe_load((EXAMPLES / "sweep.yml").read_text())
    chosen = {name: space.get("values", [space.get("min")])[-1] for name, space in sweep["parameters"].items()}
    # As the agent builds a trial's command and environment.
    arguments = create_sweep_command_args({"args": {name: {"value": value} for name, value in chosen.items()}})
    macros = {"${program}": [sweep["program"]], "${args}": arguments["args"]}
    command = [word for part in create_sweep_command(sweep["command"]) for word in macros.get(part, [part])]
    trial = {"WANDB_SWEEP_ID": "sweep1", "WANDB_RUN_ID": "trial1", "WANDB_PROJECT": "leaves", "DATA": "photos"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    subprocess.run(
        [*command, "--trainer.max_epochs=1", "--folds=2"], env=environment | trial | {"PATH": path}, check=True
    )

    (run,) = recorded_runs("runs/sweep/trial1")
    assert (run.id, run.exit_code, len(run.series(sweep["metric"]["name"]))) == ("trial1", 0, 1)
    assert (run.config["lr"], run.config["label_smoothing"]) == (chosen["model.lr"], chosen["model.label_smoothing"])

    workspace = runpy.run_path(str(EXAMPLES / "workspace.py"))["workspace"]("someone", "leaves")
    assert workspace._to_model().spec.model_dump_json()
    scores, training, classes, mistakes = (section.panels for section in workspace.sections)
    assert all(run.series(panel.metrics[0]) for panel in scores)
    assert all(run.series(key) for panel in training for key in (panel.x, *panel.y))
    for panel in classes:
        assert set(run.table(panel.query["summaryTable"]["tableKey"])) == set(panel.chart_fields.values())
    assert all("truth" in run.table(p.table_name) or "auc" in run.table(p.table_name) for p in mistakes)


def test_tensorboard_and_csv_logs_and_no_import_of_wandb():
    command = [*shlex.split(blocks("wandb.md", "bash")[-1])[1:], "--trainer.max_epochs=2"]
    script = f"import sys; from leaflight.cli import main; main({command}); assert 'wandb' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    events = EventAccumulator(str(next(Path("runs/board").rglob("events.*")).parent)).Reload()
    losses = pd.read_csv("runs/board/history.csv")["val_loss"].tolist()
    assert [event.value for event in events.Scalars("val_loss")] == pytest.approx(losses)
