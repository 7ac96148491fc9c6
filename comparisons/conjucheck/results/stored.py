"""Opening a stored results.json."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from conjucheck.results.documents import FORMAT
from conjucheck.results.result import Result, Verdict, conclude


def load_results(path: str | PathLike[str]) -> Result:
    """A stored run as one Result, whose `parts` are its checks and whose `details` are its settings."""
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] <= FORMAT:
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
