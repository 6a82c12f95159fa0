import os
import signal

import pytest
import torch

from leaflight.cli import main
from tests import fake_data


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Tests touch neither the user's cache nor a network."""
    folder = tmp_path_factory.mktemp("environment")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAFLIGHT_CACHE", str(folder / "cache"))
        # Tests run side by side, and threads that spin on a busy core slow all of them down.
        torch.set_num_threads(1)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(folder))
        yield


@pytest.fixture(autouse=True)
def no_inherited_state():
    """The command line seeds through the environment and handles signals, as a program may."""
    os.environ.pop("PL_GLOBAL_SEED", None)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def cli(private_environment):
    """Run the command line in this process, which spares each test the imports. A failure raises SystemExit."""
    return lambda *arguments: main([str(argument) for argument in arguments])


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three class folders of 20 tiny images. Shared, so tests must not change them."""
    return fake_data.class_folders(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session", params=["binary", "multiclass", "multilabel"])
def trained(request, tmp_path_factory, cli):
    """The task, data folder and finished run folder, for each task. Shared, so tests must not change them."""
    make = {"binary": fake_data.dogs_vs_cats, "multiclass": fake_data.plant_2020, "multilabel": fake_data.plant_2021}
    folder = tmp_path_factory.mktemp(request.param)
    data = make[request.param](folder / "data")
    cli("fit", data, "--out", folder / "run", "--trainer.max_epochs", 12, "--data.batch_size", 8)
    return request.param, data, folder / "run"
