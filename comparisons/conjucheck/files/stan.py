"""CmdStan's CSV files: settings in comments, then one chain."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from conjucheck.files.cells import quoted
from conjucheck.files.entries import Saved, assemble
from conjucheck.files.opening import lines_of, open_text

_NOT_DRAWS = {"optimize": "an optimiser's result", "diagnose": "a test of gradients"}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z0/]+[!?,;\t]")


def is_stan(path: Path) -> bool:
    with open_text(path) as stream:
        for line in lines_of(stream, path):
            if re.match(r"#\s*stan_version_major", line):
                return True
            if line.strip() and not line.startswith("#"):
                break
    return False


def read_stan(path: Path) -> Saved:
    settings, lines, adapted_after = _split(path)
    method = settings.get("method", "sample")
    if method in _NOT_DRAWS:
        raise ValueError(f"{path} holds {_NOT_DRAWS[method]} (method = {method}), not draws")
    frame = _numbers(path, lines)
    notes = []
    if method == "variational":
        frame = frame.iloc[1:]
        notes.append("left out the first row of a variational fit, which is its mean")
    elif warm_up := _warm_up(settings, adapted_after):
        frame = frame.iloc[warm_up:]
        notes.append(f"left out {warm_up:,} saved warm-up draws")
    if frame.empty:
        raise ValueError(f"{path} has no draws after its warm-up; the run may have been cut short")
    variables, labels = assemble({name: column.to_numpy()[None] for name, column in frame.items()})
    divergences = int(np.count_nonzero(frame["divergent__"])) if "divergent__" in frame else None
    return Saved(variables, labels, divergences, tuple(notes))


def _split(path: Path) -> tuple[dict[str, str], dict[int, str], int | None]:
    """The settings, the table's lines by number, and how many draws precede the end of adaptation."""
    settings: dict[str, str] = {}
    lines: dict[int, str] = {}
    adapted_after = None
    with open_text(path) as stream:
        for number, line in enumerate(lines_of(stream, path), start=1):
            if not line.startswith("#") or _SPREADSHEET_ERROR.match(line):
                if line.strip(",;\t \n"):
                    lines[number] = line
            elif "Adaptation terminated" in line:
                adapted_after = len(lines) - 1
            elif found := re.match(r"#\s*(\w+)\s*=\s*(\w+)", line):
                settings.setdefault(found[1], found[2])
    return settings, lines, adapted_after


def _warm_up(settings: dict[str, str], adapted_after: int | None) -> int:
    if adapted_after is not None:
        return adapted_after
    if settings.get("save_warmup") not in ("1", "true") or settings.get("algorithm") == "fixed_param":
        return 0
    return -(-int(settings.get("num_warmup", 0)) // max(int(settings.get("thin", 1)), 1))


def _numbers(path: Path, lines: dict[int, str]) -> pd.DataFrame:
    if len(lines) < 2:
        raise ValueError(f"{path} has no draws; the run may have been cut short")
    numbers = list(lines)
    if resaved := re.search("[;\t]", lines[numbers[0]]):  # by a spreadsheet, perhaps with decimal commas
        lines = {number: line.replace(",", ".").replace(resaved[0], ",") for number, line in lines.items()}
    width = lines[numbers[0]].count(",")
    for number, line in lines.items():
        if line.count(",") != width:
            raise ValueError(
                f"{path}: row {number} has {line.count(',') + 1} cells and the header {width + 1}; "
                "the run may have been cut short"
            )
    frame = pd.read_csv(io.StringIO("".join(lines.values())), skipinitialspace=True, low_memory=False)
    frame = frame.loc[:, ~frame.columns.str.startswith("Unnamed: ")]
    values = frame.apply(pd.to_numeric, errors="coerce")
    for row, column in np.argwhere(values.isna() & frame.notna())[:1]:
        raise ValueError(
            f"{path}: row {numbers[row + 1]}, column {quoted(frame.columns[column])} "
            f"holds {quoted(frame.iat[row, column])}, which is not a number"
        )
    return values.astype(np.float64).rename(columns=str.strip)
