"""Set runs side by side: the settings that differ, their scores, and whether a difference is beyond noise."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from leaflight import runs
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.run_files import read_validation
from leaflight.evaluation.scores import headlines, score
from leaflight.evaluation.uncertainty import noise_margins
from leaflight.labels import LabelSpace
from leaflight.linking import joined

LEAST_SHARED_IMAGES = 10
# These say how a run was watched or where it ran, not what it learnt.
IGNORED_SETTINGS = ("trainer.logger", "trainer.enable_", "trainer.default_root_dir", "data.num_workers")


def compare(*folders: str | os.PathLike[str]) -> pd.DataFrame:
    """A table with a column for each finished run, and a row for each setting that differs and for each score.

    Each later run is also tested against the first on the held-out images that both have, by a paired test over
    their groups. That covers the luck of the images, not the luck of the seed.
    """
    loaded = [_read(Path(folder)) for folder in folders]
    names = sorted({name for settings, _, _ in loaded for name in settings if not name.startswith(IGNORED_SETTINGS)})
    differing = [name for name in names if len({repr(settings.get(name)) for settings, _, _ in loaded}) > 1]
    columns = []
    for number, (settings, scores, predictions) in enumerate(loaded):
        column = {name: str(settings.get(name)) for name in differing}
        column |= {name: f"{value:.4f}" for name, value in headlines(scores).items()}
        column |= {
            f"{part} accuracy": f"{scores[part]['accuracy']:.4f}" for part in ("train", "test") if part in scores
        }
        if unseen := scores.get("unseen_groups"):
            column["accuracy on unseen groups"] = f"{unseen['accuracy']:.4f}"
        columns.append(pd.Series(column | (_differences(loaded[0][2], predictions) if number else {})))
    return pd.concat(columns, axis=1, keys=[str(folder) for folder in folders], sort=False).fillna("")


def _read(run: Path) -> tuple[dict[str, Any], dict[str, Any], Predictions]:
    if not runs.read_marker(run).get("finished"):
        raise LeaflightError(f"{run} is not a finished run.")
    config = yaml.safe_load((run / runs.CONFIG).read_text(encoding="utf-8"))
    settings = {name.replace("init_args.", ""): value for name, value in pd.json_normalize(config).iloc[0].items()}
    scores = json.loads((run / runs.METRICS).read_text(encoding="utf-8"))
    labels = LabelSpace(scores["task"], tuple(scores["per_class"]))
    return settings, scores, read_validation(run, labels)


def _differences(first: Predictions, other: Predictions) -> dict[str, str]:
    _, first_rows, other_rows = np.intersect1d(list(first.ids), list(other.ids), return_indices=True)
    first, other = first.take(first_rows), other.take(other_rows)
    if first.labels != other.labels or not np.array_equal(first.truth, other.truth):
        return {"images shared with the first": "none: the labels differ"}
    if len(first) < LEAST_SHARED_IMAGES:
        return {"images shared with the first": f"{len(first)}: too few to compare"}
    rows = {"images shared with the first": f"{len(first):,}"}
    groups = joined(len(first), [first.group_numbers, other.group_numbers])  # Related if either run found so.
    first, other = replace(first, groups=groups), replace(other, groups=groups)
    if first.has_groups:
        rows["groups shared with the first"] = f"{groups.max() + 1:,}"
    margins, first_scores = noise_margins(first, other), headlines(score(first))
    for name, value in headlines(score(other)).items():
        change, margin = value - first_scores[name], margins[name]
        if margin is None:
            judgement = "too few to judge"
        elif abs(change) <= margin:
            judgement = "within noise"
        else:
            judgement = f"{'better' if (change < 0) == (name == 'log_loss') else 'worse'}, beyond noise"
        rows[f"{name} against the first"] = f"{change:+.4f} ({judgement})"
    return rows
