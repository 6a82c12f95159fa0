"""Save a W&B workspace that lays out leaflight's dashboard: python workspace.py ENTITY PROJECT"""

import argparse

from wandb_workspaces.reports import v2 as panels
from wandb_workspaces.workspaces import Section, Workspace, WorkspaceSettings

from leaflight.tracking.panels import CHARTS

STEP = "trainer/global_step"


def workspace(entity: str, project: str) -> Workspace:
    scores = [panels.BarPlot(metrics=[f"final/{name}"]) for name in ("accuracy", "auc", "f1_macro", "log_loss")]
    curves = [panels.LinePlot(x=STEP, y=[f"train_{name}", f"val_{name}"]) for name in ("loss", "accuracy", "auc")]
    pace = [panels.LinePlot(x=STEP, y=[name]) for name in ("lr", "images_per_second")]
    charts = [
        panels.CustomChart(
            query={"summaryTable": {"tableKey": f"{chart.key}_table"}},
            chart_name=chart.preset,
            chart_fields=chart.fields,
            chart_strings=chart.strings,
        )
        for chart in CHARTS
    ]
    tables = [panels.WeavePanelSummaryTable(table_name=name) for name in ("mistakes", "per_class")]
    sections = {"Scores": scores, "Training": curves + pace, "Classes": charts, "Mistakes": tables}
    return Workspace(
        entity=entity,
        project=project,
        name="leaflight",
        settings=WorkspaceSettings(x_axis=STEP),
        sections=[Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project")
    print(workspace(**vars(parser.parse_args())).save().url)
