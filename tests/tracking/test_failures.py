from pathlib import Path

import pytest
import wandb
from lightning import Trainer

from leaflight import ImageClassifier, ImageDataModule, runs
from leaflight.tracking import ResilientLogger
from tests.tracking.recorded import recorded_runs


def fail(*arguments, **options):
    raise wandb.errors.CommError("out of order")


def fit(logger):
    data, trainer = ImageDataModule("photos"), Trainer(max_epochs=1, logger=logger)
    trainer.fit(ImageClassifier(data.task, data.classes), datamodule=data)
    return trainer


@pytest.mark.parametrize(
    "broken", ["wandb.init", "wandb.Run.log", "wandb.Run.log_artifact", "wandb.Run.finish", "wandb.Table"]
)
def test_a_failure_costs_a_warning_and_nothing_more(cli, monkeypatch, capsys, broken):
    monkeypatch.setattr(broken, fail)
    cli("fit", "photos", "--out", "run", "--wandb", "leaves", "--trainer.max_epochs", 2)
    assert runs.read_marker(Path("run"))["finished"]
    warnings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("W&B could not")]
    assert 1 <= len(warnings) <= 2
    assert all("out of order" in line for line in warnings)


def test_a_logger_that_cannot_start_does_not_stop_training(monkeypatch, caplog):
    monkeypatch.setattr(wandb, "init", fail)
    assert fit(ResilientLogger(log_model=True)).global_step == 1
    assert "nothing is recorded" in caplog.text


@pytest.mark.parametrize(("logged_in", "cause"), [(False, "wandb login"), (True, "out of order")])
def test_without_a_login_or_a_server_the_run_is_recorded_offline(monkeypatch, caplog, logged_in, cause):
    real_init, prompts, attempts = wandb.init, [], []

    def init(**options):
        attempts.append(settings := wandb.setup().settings.model_copy())
        return real_init(**options) if settings.mode == "offline" else fail()

    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setattr(wandb, "login", lambda prompt=True, verify=True: prompts.append(prompt) or logged_in)
    monkeypatch.setattr(wandb.setup().settings, "mode", "online")
    fit(ResilientLogger())
    wandb.finish()
    assert prompts == [False]
    assert [settings.mode for settings in attempts] == ["online"] * logged_in + ["offline"]
    assert (attempts[0].init_timeout, attempts[0].finish_timeout, wandb.setup().settings.mode) == (30, 300, "online")
    assert cause in caplog.text
    assert recorded_runs(".")[0].series("final/accuracy")
