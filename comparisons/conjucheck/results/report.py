"""Stored results: strict JSON under a format version, and a page that stands alone."""

import json
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from conjucheck.results.result import Result, Verdict, combine, conclude, plain

_FORMAT = 1
"""The version that every stored document carries."""
_LIBRARIES = ("conjucheck", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "scikit-learn")


def write_report(results: Sequence[Result], folder: Path | str, **settings: Any) -> dict[str, Any]:
    """Write results.json and report.html, and give the document that the first holds."""
    from conjucheck.results.pages import render  # slow to import, and most commands write no page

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


def results_document(results: Sequence[Result], **settings: Any) -> dict[str, Any]:
    verdict = combine(results).verdict
    return {"verdict": verdict.value, **settings, "results": [result.to_dict() for result in results]}


def to_json(document: Mapping[str, Any]) -> str:
    return json.dumps(plain({"format": _FORMAT, **document}), indent=1, allow_nan=False)


def load_results(path: str | PathLike[str]) -> Result:
    """A stored run as one Result, whose `parts` are its checks and whose `details` are its settings."""
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] <= _FORMAT:
            parts = [_result(**record) for record in document.pop("results")]
            verdict = Verdict(document.pop("verdict"))
            passed = sum(map(bool, parts))
            return conclude(
                verdict, f"{passed} of {len(parts)} checks passed.", details=document, parts=parts
            )
    except KeyError as error:
        raise ValueError(f"{path} is not a results.json: it has no {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a results.json: {error}") from None
    raise ValueError(f"{path} has format {document['format']}, which needs a newer conjucheck")


def _result(name: str, verdict: str, message: str, parts: Any = (), **details: Any) -> Result:
    return Result(Verdict(verdict), message, name, details, tuple(_result(**part) for part in parts))
