"""The files of `leaflight baseline`."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from leaflight import runs
from leaflight.analysis.baselines import Baselines
from leaflight.evaluation.run_files import write_scores
from leaflight.evaluation.scores import HEADLINES
from leaflight.report.page import write_page
from leaflight.report.run import class_curves, confusion_view
from leaflight.report.verdict import group_sentences
from leaflight.spreadsheet import write_csv
from leaflight.storage import write_text

TABLE = "baselines.csv"


def write_baselines(baselines: Baselines, out: str | os.PathLike[str], data_lines: Sequence[str] = ()) -> None:
    """Write the ranked table, the report, and for each baseline a folder that `leaflight compare` takes as a run.

    Args:
        baselines: What `leaflight.baseline` returned.
        out: A new or empty folder.
        data_lines: A description of the data, for the end of the report.
    """
    out, results = Path(out), baselines.results
    runs.refuse_occupied(out, resume=False)
    for name, result in results.items():
        write_text(out / name / runs.CONFIG, yaml.safe_dump({"baseline": name}))
        write_scores(out / name, result.scores, result.validation)
        runs.mark(out / name, folds=1, finished=True)
    write_csv(baselines.table, out / TABLE)
    write_page(
        out / runs.REPORT,
        "baselines.html",
        baselines=baselines,
        group_sentences=group_sentences(next(iter(results.values())).scores),
        titles={name: title for name, title in HEADLINES.items() if name in results["majority"].scores["intervals"]},
        confusions={name: confusion_view(result.validation) for name, result in results.items()},
        charts={name: class_curves(result.validation, result.scores["per_class"]) for name, result in results.items()},
        data_lines=data_lines,
    )
