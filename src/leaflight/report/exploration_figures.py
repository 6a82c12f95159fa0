"""The figures of an exploration. They are made without pyplot, so they need no display and are never left open."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leaflight.analysis.colours import CHANNELS, LEVELS
from leaflight.analysis.components import Projection
from leaflight.analysis.survey import Survey
from leaflight.report.charts import COLOURS

MOST_BARS = 30
MOST_CHARACTERS = 36
SHOWN_COMPONENTS = 10
LEVELS_A_BIN = 4
OTHERS_COLOUR = "#c9d1cc"


def draw_figures(survey: Survey) -> dict[str, Figure]:
    """Every figure by name. Where classes are many, the commonest stand for them."""
    colours, classes = survey.colours, list(survey.colours.classes)
    figures = {"counts": _bars(survey.counts, "Images by label")}
    if not survey.images.labels.exclusive:
        figures["combinations"] = _bars(survey.combinations, "Images by combination")
    figures["sizes"] = _sizes(survey.sizes)
    commonest = survey.counts[survey.counts > 0].nlargest(len(COLOURS)).index
    figures["colours"] = _histograms([(name, colours.histograms[classes.index(name)]) for name in commonest])
    column = classes.index(survey.against)
    figures["against_rest"] = _histograms(
        [(survey.against, colours.histograms[column]), ("the rest", colours.rest[column])]
    )
    for name, projection in survey.projections.items():
        figures[f"pca_{name}"] = _components(projection, survey.table["label"].to_numpy(), survey.combinations)
    return figures


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def _shown(name: str) -> str:
    """A name that fits, without the control characters that SVG cannot hold."""
    name = "".join(character if character.isprintable() else " " for character in name) or "no label"
    return name if len(name) <= MOST_CHARACTERS else f"{name[:17]}…{name[-18:]}"


def _legend(axes: Axes, names: list[str], marker_scale: float = 1) -> None:
    legend = axes.legend(
        axes.lines, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), markerscale=marker_scale
    )
    legend.set_frame_on(False)
    # Set afterwards, as a legend hides names that start with an underscore, and reads dollars as mathematics.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_shown(name), parse_math=False, fontsize=9)


def _bars(counts: pd.Series, title: str) -> Figure:
    counts = counts.sort_values(ascending=False, kind="stable")
    if len(counts) > MOST_BARS:
        title += f": the commonest and rarest of {len(counts):,}"
        counts = pd.concat([counts.head(MOST_BARS // 2), counts.tail(MOST_BARS // 2)])
    figure = _figure(5.4, 0.8 + 0.24 * len(counts))
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(counts)), counts, color=COLOURS[0]), fmt="{:,.0f}", padding=3)
    axes.set_yticks(range(len(counts)), [_shown(name) for name in counts.index], parse_math=False)
    axes.set(xticks=[], ylim=(len(counts) - 0.4, -0.6), xmargin=0.15, frame_on=False)
    figure.suptitle(title)
    return figure


def _sizes(sizes: pd.Series) -> Figure:
    figure = _figure(4.2, 3)
    axes = figure.subplots()
    widths, heights = np.array(list(sizes.index)).T
    axes.scatter(widths, heights, 8 + 200 * sizes / sizes.max(), color=COLOURS[0], alpha=0.5, rasterized=True)
    axes.set(title="Image sizes", xlabel="Width", ylabel="Height")
    axes.set(xlim=(0, 1.1 * widths.max()), ylim=(0, 1.1 * heights.max()))
    return figure


def _histograms(histograms: list[tuple[str, np.ndarray]]) -> Figure:
    figure = _figure(11, 2.7)
    panels = figure.subplots(1, 3, sharey=True)
    centres = LEVELS.reshape(-1, LEVELS_A_BIN).mean(axis=1)
    for channel, axes in enumerate(panels):
        for (_, histogram), colour in zip(histograms, COLOURS, strict=False):
            counts = histogram[channel].reshape(-1, LEVELS_A_BIN).sum(axis=1)
            axes.plot(centres, counts / max(1, counts.sum()), color=colour)
        axes.set(title=CHANNELS[channel].title(), xlim=(0, 255), xticks=[0, 128, 255])
    panels[0].set_ylabel("Share of pixels")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    _legend(panels[-1], [name for name, _ in histograms])
    return figure


def _components(projection: Projection, labels: np.ndarray, combinations: pd.Series) -> Figure:
    figure = _figure(11, 4)
    variance, scatter = figure.subplots(1, 2, width_ratios=(2, 3))
    explained = projection.explained[:SHOWN_COMPONENTS]
    variance.bar(np.arange(len(explained)) + 1, explained, color=COLOURS[0])
    variance.set(title=f"{len(explained)} components explain {explained.sum():.0%}", xlabel="Component")
    variance.xaxis.set_major_locator(MaxNLocator(integer=True))
    variance.yaxis.set_major_formatter(PercentFormatter(1))
    labels = labels[projection.rows]
    named = [name for name in combinations.index if name in labels][: len(COLOURS)]
    layers = [(name, labels == name, colour) for name, colour in zip(named, COLOURS, strict=False)]
    if (others := ~np.isin(labels, named)).any():
        layers.append(("all others", others, OTHERS_COLOUR))
    size = float(np.clip(130 / np.sqrt(len(labels)), 1.5, 6))
    for _, chosen, colour in layers:
        depth = 1 if colour == OTHERS_COLOUR else 2
        points = projection.scores[chosen, :2].T
        scatter.plot(*points, "o", color=colour, markersize=size, mew=0, alpha=0.75, zorder=depth, rasterized=True)
    scatter.set(xlabel="Component 1", ylabel="Component 2")
    _legend(scatter, [name for name, _, _ in layers], 7 / size)
    return figure
