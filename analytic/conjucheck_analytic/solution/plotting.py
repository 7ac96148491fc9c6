"""Draws panels with matplotlib, in the one style that every plot shares."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conjucheck_analytic.solution.panels import PALETTE, Panel, Series

_COLUMNS = 3


def draw(panels: Sequence[Panel], ax: Any = None) -> Figure:
    """Draw on a new figure, or fill the given axes (one, or an array) with the first panels."""
    if not panels:
        raise ValueError("there is nothing to plot")
    axes = _new_axes(len(panels)) if ax is None else list(np.ravel(ax))
    for panel, target in zip(panels, axes, strict=False):
        _draw_panel(panel, target)
    figure: Figure = axes[0].figure
    return figure


def _new_axes(count: int) -> list[Any]:
    columns = 2 if count == 4 else min(count, _COLUMNS)
    rows = -(-count // columns)
    width = 5.6 if count == 1 else 4.2 * columns
    figure = plt.figure(figsize=(width, 3.3 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _draw_panel(panel: Panel, ax: Axes) -> None:
    marks = [(_draw_series(series, ax), _plain(series.label)) for series in panel.series]
    ax.set_title(_plain(panel.title), loc="left", fontsize=11)
    ax.set(xlabel=_plain(panel.xlabel), ylabel=_plain(panel.ylabel))
    if panel.log_x:
        ax.set_xscale("log")
    else:
        ax.locator_params(axis="x", nbins=5, min_n_ticks=3)
        ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-3, 6))
    if panel.log_y:
        ax.set_yscale("log")
    if panel.rows:
        ax.set_yticks(range(len(panel.rows)), map(_plain, panel.rows))
        ax.set_ylim(len(panel.rows) - 0.5, -0.5)
    ax.spines[["top", "right"]].set_visible(False)
    named = [(mark, label) for mark, label in marks if label]
    if named:
        # Below the axes, a legend can never cover the data.
        ax.legend(
            *zip(*named, strict=True),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4,
            ncols=4 if max(len(label) for _, label in named) <= 8 else 2,
            frameon=False,
            fontsize=9,
        )


def _draw_series(series: Series, ax: Axes) -> Any:
    colour = PALETTE[series.colour % len(PALETTE)]
    x, y = np.asarray(series.x), np.asarray(series.y)
    match series.kind:
        case "bars":
            return ax.stairs(y, x, fill=True, color=colour, alpha=0.4)
        case "band":
            return ax.fill_between(x, y, np.asarray(series.upper), color=colour, alpha=0.18, linewidth=0)
        case "points":
            return ax.plot(x, y, "o", color=colour, markersize=3.5)[0]
        case _:
            return ax.plot(x, y, "--" if series.kind == "dashed" else "-", color=colour, linewidth=1.6)[0]
