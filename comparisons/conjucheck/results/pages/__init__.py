"""Results as HTML, for a report or a notebook."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader

from conjucheck.results.pages.chart import Chart


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else "—" if value is None else str(value)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(cell=_cell, charts=lambda result: [Chart(panel) for panel in result._panels()])
    return templates
