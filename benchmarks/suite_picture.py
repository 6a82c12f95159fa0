"""The picture of `suite.py`: test error against time, with a panel for each set."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from suite_plan import BUDGETS, CONTENDERS, Job
from suite_results import Results

POINTS = {
    "this": ("leaflight fit", "*", "tab:green"),
    "release": ("leaflight 0.1.0", "s", "tab:grey"),
    "frozen": ("Frozen features", "^", "tab:blue"),
    "fastai": ("fastai", "D", "tab:orange"),
}
PANELS_ACROSS = 3


def draw(results: Results, names: list[str], out: Path) -> None:
    across = min(PANELS_ACROSS, len(names))
    down = math.ceil(len(names) / across)
    figure = Figure(figsize=(max(3 * across, 5), 2.4 * down + 0.6), layout="constrained")
    legend = {}
    for number, name in enumerate(names):
        panel = figure.add_subplot(down, across, number + 1, title=name, xscale="log")
        curve = list(filter(None, (results.mean(Job("this", name, f"--time {budget}")) for budget in BUDGETS)))
        if curve:
            times, errors = zip(*((mean["seconds"], 100 * mean["error"]) for mean in curve), strict=True)
            (legend["leaflight fit --time"],) = panel.plot(times, errors, ".-", color="tab:green")
        for contender in CONTENDERS:
            label, marker, colour = POINTS[contender]
            if mean := results.mean(Job(contender, name)):
                point = mean["seconds"], 100 * mean["error"]
                (legend[label],) = panel.plot(*point, marker, color=colour, markersize=11 if marker == "*" else 6)
        panel.set_xticks(list(BUDGETS.values()), list(BUDGETS))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.set(xlabel="Time of the whole process", ylabel="Test error, %")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=2 * across - 1, frameon=False)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=100)
