"""Results as HTML, for a report or a notebook.

A plot is drawn as SVG by the templates. That takes a millisecond, stays sharp on a projector, and keeps its
labels as text. `Chart` lays it out.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader
from numpy.typing import ArrayLike

from conjucheck_analytic.solution.panels import PALETTE, Panel, Series
from conjucheck_arguments import Array

# The edges of the plotting area, in a drawing 360 wide. Named rows set their own bottom.
RIGHT, TOP, BOTTOM = 338, 8, 174
_ROW_HEIGHT, _ROW_LETTERS = 18, 22


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("conjucheck.results"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(cell=_cell, charts=lambda result: [Chart(panel) for panel in result._panels()])
    return templates


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else "—" if value is None else str(value)


@dataclass(frozen=True)
class _Mark:
    kind: str
    path: str
    colour: str
    label: str


class Chart:
    """The axes of a panel, and an SVG path for each of its series."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        xs = [np.ravel(series.x) for series in panel.series]
        ys = [
            np.ravel(y)
            for s in panel.series
            for y in (s.y, s.upper, 0 if s.kind == "bars" else None)
            if y is not None
        ]
        self.y = (
            _Rows(panel.rows)
            if panel.rows
            else _Range(np.concatenate([[], *ys]), panel.log_y, BOTTOM, TOP, margin=0.05)
        )
        self.left = max(46, 26 + 7 * max((len(label) for _, label in self.y.ticks), default=0))
        self.x = _Range(np.concatenate([[], *xs]), panel.log_x, self.left, RIGHT, margin=0.02)
        self.marks = [
            _Mark(series.kind, self._path(series), PALETTE[series.colour % len(PALETTE)], series.label)
            for series in panel.series
        ]

    def _path(self, series: Series) -> str:
        x, y = self.x.place(series.x), self.y.place(series.y)
        if series.kind == "bars":
            floor = BOTTOM if self.y.log else self.y.place(0)
            x, y = np.repeat(x, 2), np.r_[floor, np.repeat(np.where(np.isfinite(y), y, floor), 2), floor]
        elif series.kind == "band" and series.upper is not None:
            x, y = np.r_[x, x[::-1]], np.r_[y, self.y.place(series.upper)[::-1]]
        shown = np.isfinite(x) & np.isfinite(y)
        if series.kind == "points":
            return "".join(f"M{a:.1f} {b:.1f}h0" for a, b in zip(x[shown], y[shown], strict=True))
        # A line is lifted over values that cannot be drawn.
        commands = np.where(np.r_[False, shown[:-1]], "L", "M")
        return "".join(
            f"{c}{a:.1f} {b:.1f}" for c, a, b in zip(commands[shown], x[shown], y[shown], strict=True)
        )


class _Range:
    def __init__(self, values: Array, log: bool, start: float, end: float, *, margin: float) -> None:
        self.log, self.start, self.end = log, start, end
        scaled = self._scaled(values)
        scaled = scaled[np.isfinite(scaled)]
        low, high = (scaled.min(), scaled.max()) if scaled.size else (0.0, 1.0)
        room = margin * (high - low) if high > low else max(abs(high) * 1e-3, 1e-300) if high else 1.0
        self.low, self.high = low if low == 0 < high and not log else low - room, high + room

    def _scaled(self, values: ArrayLike) -> Array:
        with np.errstate(all="ignore"):
            return np.log10(np.asarray(values, float)) if self.log else np.asarray(values, float)

    def place(self, values: ArrayLike) -> Array:
        return self.start + (self._scaled(values) - self.low) / (self.high - self.low) * (
            self.end - self.start
        )

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values, labels = self._decades() if self.log and self.high - self.low > 1.2 else self._round_numbers()
        return list(
            zip(self.place(values).round(1), [label.replace("-", "−") for label in labels], strict=True)
        )

    def _decades(self) -> tuple[Array, list[str]]:
        powers = np.arange(np.ceil(self.low), self.high + 1e-9, np.ceil((self.high - self.low) / 5))
        return 10**powers, [f"{10**power:g}" if abs(power) < 4 else f"1e{power:.0f}" for power in powers]

    def _round_numbers(self) -> tuple[Array, list[str]]:
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        for most in (6, 3):
            unit = 10 ** np.floor(np.log10((high - low) / most))
            step = next(size * unit for size in (1, 2, 5, 10) if (high - low) / (size * unit) <= most)
            values = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
            digits = max(6, int(np.log10(max(abs(low), abs(high)) / step)) + 2)
            labels = [f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e") for value in values]
            if sum(len(label) + 1 for label in labels) <= 42:
                break
        return values, labels


class _Rows(_Range):
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = [name if len(name) <= _ROW_LETTERS else f"{name[: _ROW_LETTERS - 1]}…" for name in names]
        self.log, self.start, self.end = False, TOP + _ROW_HEIGHT * max(len(names), 4), TOP
        self.low, self.high = len(names) - 0.5, -0.5

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return list(zip(self.place(range(len(self.names))).round(1), self.names, strict=True))
