"""Line charts, laid out here and drawn as SVG by the `chart` macro, which keeps their text as text."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31", "#7f7f7f")
WIDTH, HEIGHT = 280, 190
MOST_POINTS = 400


@dataclass(frozen=True)
class Chart:
    """Lines as (name, colour, points) and ticks as (position, text), in the plot's own pixels."""

    title: str
    x_label: str
    y_label: str
    lines: list[tuple[str, str, list[tuple[float, float]]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    diagonal: bool


def line_chart(
    title: str,
    x_label: str,
    y_label: str,
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    diagonal: bool = False,
) -> Chart:
    """Lay out named lines of x and y values. With `diagonal`, both axes run from 0 to 1."""
    points = {name: np.column_stack(line).astype(float) for name, line in series.items()}
    points = {name: line[np.isfinite(line).all(axis=1)] for name, line in points.items()}
    spread = np.concatenate([*points.values(), [[0, 0], [1, 1]]] if diagonal or not points else [*points.values()])
    x_ticks, y_ticks = _ticks(spread[:, 0], least_step=float(x_label == "Epoch")), _ticks(spread[:, 1])

    def across(values: np.ndarray) -> list[float]:
        return np.interp(values, x_ticks[[0, -1]], [0, WIDTH]).round(1).tolist()

    def up(values: np.ndarray) -> list[float]:
        return np.interp(values, y_ticks[[0, -1]], [HEIGHT, 0]).round(1).tolist()

    lines = []
    for number, (name, line) in enumerate(points.items()):
        line = line[np.linspace(0, len(line) - 1, min(len(line), MOST_POINTS)).round().astype(int)]
        lines.append((name, COLOURS[number % len(COLOURS)], list(zip(across(line[:, 0]), up(line[:, 1]), strict=True))))
    return Chart(
        title,
        x_label,
        y_label,
        lines,
        [(position, f"{tick:.6g}") for position, tick in zip(across(x_ticks), x_ticks, strict=True)],
        [(position, f"{tick:.6g}") for position, tick in zip(up(y_ticks), y_ticks, strict=True)],
        diagonal,
    )


def _ticks(values: np.ndarray, least_step: float = 0.0) -> np.ndarray:
    """About five round numbers that span the values."""
    low, high = values.min(), values.max()
    rough = (high - low or 1.0) / 5
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = max(steps[steps >= rough * 0.999][0], least_step)
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step
