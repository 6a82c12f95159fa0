import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests import fake_data

EXAMPLES = Path(__file__).parents[2] / "examples"
DATA_SETS = {
    "DigitsDataModule": fake_data.digits,
    "DogsVsCatsDataModule": fake_data.dogs_vs_cats,
    "PlantPathology2020DataModule": fake_data.plant_2020,
    "PlantPathology2021DataModule": fake_data.plant_2021,
}
RECIPES = sorted(EXAMPLES.rglob("*.yaml"))
SMALLER = {
    "notebook_cnn": ["--data.image_size", 81, "--model.backbone_options", '{"width": 1}'],
    "densenet121": [
        *("--data.image_size", 16),
        *("--model.backbone_options", '{"block_config": [1, 1, 1, 1], "growth_rate": 4}'),
    ],
    "mlp": ["--data.image_size", 16],
}


@pytest.fixture(scope="module")
def data_sets(tmp_path_factory):
    return {name: make(tmp_path_factory.mktemp(name)) for name, make in DATA_SETS.items()}


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_recipe_runs_from_data_to_submission(path, data_sets, cli, tmp_path):
    recipe = yaml.safe_load(path.read_text())
    data = data_sets[recipe["data"]["class_path"].rpartition(".")[2]]
    backbone = recipe["model"].get("init_args", {}).get("backbone")
    small = ["--trainer.max_epochs", 1, "--model.pretrained", "false", *SMALLER.get(backbone, [])]
    cli("fit", data, "--config", path, "--out", tmp_path, *small)

    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert np.isfinite([scores["log_loss"], scores["train"]["accuracy"]]).all()
    assert ("test" in scores) == ("test_share" in recipe["data"].get("init_args", {}))
    submission, sample = pd.read_csv(tmp_path / "submission.csv"), pd.read_csv(data / "sample_submission.csv")
    assert list(submission) == list(sample)
    assert submission.iloc[:, 0].equals(sample.iloc[:, 0])
