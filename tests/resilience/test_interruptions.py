import errno
import os
import resource
import shlex
import shutil
import signal

import pytest
import torch
from lightning import Callback

from leaflight import runs
from tests.resilience.processes import finish, start, wait_for

OPTIONS = ["--trainer.max_epochs", 8, "--data.batch_size", 4, "--data.mixup", 0.2, "--data.sampler", "balanced"]


def results(run):
    return [(run / name).read_text() for name in ("validation.csv", "metrics.json")]


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    finish(start("fit", photos, "--out", run, *OPTIONS))
    return results(run)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_resumes_to_the_same_result(photos, tmp_path, unbroken, stop):
    command = ["fit", photos, "--out", tmp_path, *OPTIONS]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    process = start(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(tmp_path / "last.ckpt", process)
    process.send_signal(stop)
    output = finish(process, code=None)
    assert not (tmp_path / "metrics.json").exists() and "Traceback" not in output
    resume = [*command, "--ckpt_path", tmp_path]
    if stop != signal.SIGKILL:
        assert shlex.join(["leaflight", *map(str, resume)]) in output
    assert "Epoch 1 of" not in finish(start(*resume))
    assert results(tmp_path) == unbroken


class Crash(Callback):
    """Fails once, at a given fold and epoch, as an interruption would."""

    at = None
    error = KeyboardInterrupt

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        if (trainer.datamodule.fold, trainer.current_epoch, batch_idx) == Crash.at:
            Crash.at = None
            raise Crash.error


CRASH = f"--trainer.callbacks+={__name__}.Crash"
PLATEAU = ["--optimizer", "Adam", "--lr_scheduler", "ReduceLROnPlateau", "--lr_scheduler.monitor", "val_loss"]
PLATEAU += ["--lr_scheduler.patience", 1, "--lr_scheduler.threshold", 0.99]
STEPS = ["--optimizer", "Adam", "--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5]


@pytest.mark.parametrize("options", [[], PLATEAU, STEPS], ids=["one cycle", "plateau", "by epoch"])
def test_finished_folds_are_not_repeated(cli, photos, tmp_path, monkeypatch, options):
    command = ["fit", photos, "--folds", 2, "--trainer.max_epochs", 5, "--data.batch_size", 8, CRASH, *options]
    cli(*command, "--out", tmp_path / "unbroken")
    monkeypatch.setattr(Crash, "at", (1, 2, 1))
    with pytest.raises(SystemExit):
        cli(*command, "--out", run := tmp_path / "run")
    with pytest.raises(SystemExit, match="not finished"):
        cli("validate", photos, "--ckpt_path", run)
    written = (run / "fold_0/last.ckpt").stat().st_mtime_ns
    cli("fit", "--ckpt_path", run)
    assert (run / "fold_0/last.ckpt").stat().st_mtime_ns == written
    assert results(run) == results(tmp_path / "unbroken")


def test_a_run_stopped_while_reporting_only_reports_again(cli, trained, tmp_path, capsys):
    _, _, finished = trained
    shutil.copytree(finished, run := tmp_path / "run", ignore=shutil.ignore_patterns("*.csv", "*.html", "metrics.json"))
    runs.mark(run, folds=1, finished=False)
    cli("fit", "--ckpt_path", run)
    assert "Epoch" not in capsys.readouterr().out and results(run) == results(finished)


def test_a_failed_write_is_a_clear_error_and_the_last_checkpoint_survives(cli, photos, tmp_path):
    cli("fit", photos, "--out", tmp_path, "--trainer.max_epochs", 1)
    runs.mark(tmp_path, folds=1, finished=False)
    before = (tmp_path / "last.ckpt").read_bytes()
    limit = (len(before) // 2,) * 2
    resume = ["fit", "--ckpt_path", tmp_path, "--trainer.max_epochs", 2]
    output = finish(start(*resume, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)), code=1)
    assert "Cannot write" in output and os.strerror(errno.EFBIG) in output and "Traceback" not in output
    assert (tmp_path / "last.ckpt").read_bytes() == before and not list(tmp_path.glob(".*.partial"))


def test_a_full_disk_is_found_before_training(cli, photos, tmp_path, monkeypatch):
    real = shutil.disk_usage
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: real(path)._replace(free=10) if path == tmp_path else real(path)
    )
    with pytest.raises(SystemExit, match="MB free"):
        cli("fit", photos, "--out", tmp_path)
    assert not (tmp_path / "model.ckpt").exists()


def test_two_runs_cannot_write_one_folder(cli, photos, tmp_path):
    process = start("fit", photos, "--out", tmp_path, "--trainer.max_epochs", 500)
    try:
        wait_for(tmp_path / "run.json", process)
        with pytest.raises(SystemExit, match="Another run"):
            cli("fit", photos, "--out", tmp_path, "--ckpt_path", tmp_path)
    finally:
        process.kill()


def test_running_out_of_memory_names_the_option(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(Crash, "on_train_batch_start", lambda *arguments: torch.empty(2**50))
    with pytest.raises(SystemExit, match=r"--data\.batch_size"):
        cli("fit", photos, "--out", tmp_path, CRASH)
