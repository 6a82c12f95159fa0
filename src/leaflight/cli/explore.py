"""`leaflight explore`."""

from pathlib import Path

from lightning.pytorch.cli import LightningArgumentParser

from leaflight import runs
from leaflight.cli.parsing import Command
from leaflight.report import exploration


def explore(arguments: list[str]) -> None:
    """Write the report, and print what it opens with."""

    def add_options(parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The folder for the report and its tables.")
        parser.add_argument(
            "--against",
            type=str | None,
            help="The class whose colours are set against the rest: `healthy`, or else the commonest.",
        )

    command = Command("explore", arguments, add_options)
    _, out = command.required("data.init_args.root", "out")
    model = command.config.model.init_args
    found = exploration.explore(
        command.build_data(),
        out,
        backbone=model.get("backbone"),
        pretrained=model.get("pretrained") is not False,
        against=command.config.against,
    )
    print(found)
    print(f"The report is {Path(out, runs.REPORT)}")
