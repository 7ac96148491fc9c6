"""What a plot shows, as plain data. `draw` renders it with matplotlib, and the report renders it as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PALETTE = (
    "#1b2a41",
    "#2a7fb8",
    "#d1495b",
    "#2a9d78",
    "#e29a21",
    "#8257b5",
    "#8c6d5a",
    "#d070ad",
    "#7a8794",
    "#9aa327",
)
EXACT, SAMPLED, CONTRAST = 0, 1, 2


@dataclass(frozen=True)
class Series:
    """One set of marks.

    For "bars", `x` holds the edges of the bins, so it is one longer than `y`. A "band" fills from `y`
    up to `upper`. Series with a label appear in the legend; `colour` is a place in the palette.
    """

    kind: Literal["line", "dashed", "points", "bars", "band"]
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: int = EXACT
    upper: ArrayLike | None = None


@dataclass(frozen=True)
class Panel:
    """One pair of axes. All text is plain: it is never read as TeX or HTML.

    `rows` names the heights 0, 1, 2 and so on, which then run from the top down.
    """

    title: str
    xlabel: str
    ylabel: str
    series: tuple[Series, ...]
    log_x: bool = False
    log_y: bool = False
    rows: tuple[str, ...] = ()


def interval_series(
    lower: ArrayLike, upper: ArrayLike, rows: ArrayLike, label: str, colour: int = EXACT
) -> Series:
    """A level line from `lower` to `upper` in each of `rows`."""
    lower, upper, rows = np.broadcast_arrays(*map(np.atleast_1d, (lower, upper, rows)))
    ends = np.column_stack([lower, upper, np.full(len(rows), np.nan)])
    return Series("line", ends.ravel(), np.repeat(rows, 3), label, colour)


_COLUMNS = 3


def draw(panels: Sequence[Panel], ax: Any = None) -> "Figure":
    """Draw on a new figure, or fill the given axes (one, or an array) with the first panels."""
    if not panels:
        raise ValueError("there is nothing to plot")
    axes = _new_axes(len(panels)) if ax is None else list(np.ravel(ax))
    for panel, target in zip(panels, axes, strict=False):
        _draw_panel(panel, target)
    figure: Figure = axes[0].figure
    return figure


def _new_axes(count: int) -> list[Any]:
    import matplotlib.pyplot as plt  # slow to import

    columns = 2 if count == 4 else min(count, _COLUMNS)
    rows = -(-count // columns)
    width = 5.6 if count == 1 else 4.2 * columns
    figure = plt.figure(figsize=(width, 3.3 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _draw_panel(panel: Panel, ax: "Axes") -> None:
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


def _draw_series(series: Series, ax: "Axes") -> Any:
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
