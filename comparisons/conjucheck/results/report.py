"""Results as a page that stands alone, and as JSON."""

import platform
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from conjucheck.results.documents import to_json
from conjucheck.results.pages import render
from conjucheck.results.result import Result, results_document

_LIBRARIES = ("conjucheck", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "scikit-learn")


def write_report(results: Sequence[Result], folder: Path | str, **settings: Any) -> dict[str, Any]:
    """Write results.json and report.html, and give the document that the first holds."""
    versions = {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
    document = results_document(results, **settings, versions=versions)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(to_json(document) + "\n", encoding="utf-8")
    page = render(
        "report.html",
        results=results,
        verdict=document["verdict"],
        tally=Counter(result.verdict for result in results),
        settings={name: value for name, value in settings.items() if isinstance(value, str | int | float)},
        versions=versions,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return document
