import json
from pathlib import Path

from tests.tracking.recorded import recorded_runs


def test_the_summary_says_whose_scores_it_shows(cli):
    cli("fit", "photos", "--out", "run", "--refit", "--wandb", "leaves", "--trainer.max_epochs", 2)
    summary, _, final = runs = recorded_runs("run")
    assert [(run.job_type, run.exit_code) for run in runs] == [("summary", 0), ("fold", 0), ("refit", 0)]
    assert summary.series("refit_note") == [json.loads(Path("run/metrics.json").read_text())["refit"]["note"]]
    assert summary.config["refit"] and "model.ckpt" in summary.models[0]
    assert final.series("train_loss") and not final.series("val_loss")
