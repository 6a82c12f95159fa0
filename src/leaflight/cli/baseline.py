"""`leaflight baseline`."""

from pathlib import Path

import pandas as pd
from lightning.pytorch.cli import LightningArgumentParser

from leaflight import runs
from leaflight.analysis import baselines
from leaflight.cli.parsing import Command
from leaflight.report.baselines import TABLE, write_baselines
from leaflight.spreadsheet import write_csv
from leaflight.storage import refuse_inside
from leaflight.training.intake import Intake


def baseline(arguments: list[str]) -> None:
    """Print the ranked table, and write it with the report and each baseline's predictions."""

    def add_options(parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The folder to write.")
        parser.add_argument("--folds", type=int, default=1, help="Cross-validate on the folds of fit --folds.")

    command = Command("baseline", arguments, add_options)
    root, out = command.required("data.init_args.root", "out")
    out, model, folds = Path(out).expanduser(), command.config.model.init_args, command.config.folds
    refuse_inside(out, Path(root))
    runs.refuse_occupied(out, resume=False)
    data = command.build_data()
    for name in ("task", "classes", "image_size"):  # As in fit, what is set for the model holds for the data too.
        data.options[name] = data.options[name] or model.get(name)
    intake = Intake.of(data.for_fold(0, folds) if folds > 1 else data)
    print("\n".join(intake.lines), end="\n\n", flush=True)
    found = baselines.baseline(
        data, backbone=model.get("backbone"), pretrained=model.get("pretrained") is not False, folds=folds
    )
    write_baselines(found, out, intake.lines)
    if intake.skipped:
        write_csv(pd.DataFrame(intake.skipped, columns=["id", "reason"]), out / runs.SKIPPED)
    print(f"{found}\n\nWritten to {out}: {runs.REPORT}, {TABLE} and a folder for each baseline")
