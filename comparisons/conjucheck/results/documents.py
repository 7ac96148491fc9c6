"""Strict JSON, under the format version that every stored document carries."""

import json
import math
from collections.abc import Mapping
from typing import Any

FORMAT = 1


def plain(value: Any) -> Any:
    """Arrays become lists and NumPy scalars Python ones. JSON has no NaN or infinity, so they become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "__array__"):
        value = value.__array__().tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def to_json(document: Mapping[str, Any]) -> str:
    return json.dumps(plain({"format": FORMAT, **document}), indent=1, allow_nan=False)
