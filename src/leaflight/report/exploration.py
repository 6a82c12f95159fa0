"""`explore`: what a data set holds and what is wrong with it, as an object and as a report."""

import base64
import io
import os
import warnings
from functools import cached_property
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from leaflight import runs
from leaflight.analysis.survey import Survey
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.report.exploration_figures import draw_figures
from leaflight.report.page import write_page
from leaflight.spreadsheet import write_csv
from leaflight.storage import refuse_inside

MOST_CREDIBLE_SUSPECTS = 0.15  # As a share of the labelled images.


class Exploration(Survey):
    """All the numbers of a `Survey`, with its figures and its report."""

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The report's matplotlib figures, by name."""
        return draw_figures(self)

    @property
    def findings(self) -> list[str]:
        """The plain sentences that open the report."""
        counts, labelled = self.counts, len(self.images.targets)
        parts = ", ".join(f"{len(images):,} {name}" for name, images in self.images.sets.items())
        groups = self.duplicates.drop_duplicates("group")
        flaws = ", ".join(f"{(self.table['flaw'] == flaw).sum():,} {flaw}" for flaw in ("blurry", "dark", "blank"))
        caution = ""
        if len(self.suspects) > MOST_CREDIBLE_SUSPECTS * labelled:
            caution = " With so many, expect most to be the mistakes of a weak model, and not wrong labels."
        return [
            f"Images: {parts}. Classes: {len(counts):,}, with {counts.min():,} to {counts.max():,} images each.",
            f"Groups of duplicates: {len(groups):,}, of which {groups['conflict'].sum():,} with conflicting labels and "
            f"{groups['leak'].sum():,} leaking between training, validation and test images.",
            f"Suspect labels: {len(self.suspects):,} of {labelled:,}, "
            f"of which {(self.suspects['score'] > 0.9).sum():,} with a score above 0.9.{caution}",
            f"Quality: {flaws}, {len(self.images.skipped):,} unreadable or left out.",
        ]

    def __repr__(self) -> str:
        return "\n".join([*self.notes, *self.findings])

    def _write(self, out: Path) -> None:
        write_csv(self.duplicates[["group", "id", "label"]], out / "duplicates.csv")
        write_csv(self.suspects, out / "suspects.csv")
        write_csv(self.flawed[["id", "label", "flaw"]], out / "flawed.csv")
        if self.images.skipped:
            write_csv(pd.DataFrame(self.images.skipped, columns=["id", "reason"]), out / runs.SKIPPED)
        else:
            (out / runs.SKIPPED).unlink(missing_ok=True)
        figures = {name: _as_address(figure) for name, figure in self.figures.items()}
        write_page(out / runs.REPORT, "explore.html", found=self, figures=figures)


def explore(
    data: ImageDataModule | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    backbone: str | None = None,
    pretrained: bool = True,
    against: str | None = None,
) -> Exploration:
    """Count, compare and check a data set's images and labels.

    Args:
        data: A DataModule, or the path of a folder, zip or table.
        out: A folder for `report.html` and the CSV files. Without it, no report is written.
        backbone: The pretrained network that gives features: ConvNeXt by default, and none for tiny images.
        pretrained: If false, nothing is downloaded, and pixels stand in for features.
        against: The class whose colours are set against the rest: `healthy` if there is one, or else the commonest.
    """
    data = data if isinstance(data, ImageDataModule) else ImageDataModule(data)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        if data.root is not None:
            refuse_inside(folder, data.root)
        if (folder / runs.MARKER).exists():
            raise LeaflightError(f"{folder} holds a run, whose report would be replaced. Choose another folder.")
        if folder.is_file():
            raise LeaflightError(f"{folder} is a file, but the report and its tables need a folder.")
    exploration = Exploration.of(data, backbone, pretrained, against)
    if folder is not None:
        exploration._write(folder)
    return exploration


def _as_address(figure: Figure) -> str:
    """A figure as SVG whose text stays text, so that the browser's fonts can show names in any script."""
    encoded = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(encoded, format="svg", dpi=130, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(encoded.getvalue()).decode()}"
