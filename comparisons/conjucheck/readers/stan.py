"""CmdStan's CSV files: settings in comments, then one chain."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from conjucheck.readers.columns import from_columns
from conjucheck.readers.cut_off import cut_off_note
from conjucheck.readers.draws import Saved
from conjucheck.readers.layout import find_layout
from conjucheck.readers.opening import lines_of, open_text
from conjucheck.readers.parsing import Source
from conjucheck.readers.tables import Table, table_of

_NOT_DRAWS = {
    "optimize": "an optimiser's result",
    "diagnose": "a test of gradients",
    "log_prob": "log densities and their gradients",
}
# A cell such as #DIV/0!, in a file that a spreadsheet saved again, opens no comment.
_COMMENT = re.compile(r"#(?![A-Z][A-Z0/]+[!?,;\t])")
_STAN_COMMENT = re.compile(r"#\s*(?:stan_version_major|method = log_prob|Adaptation terminated)")
_LINES_SEARCHED = 100


def is_stan(path: Path) -> bool:
    with open_text(path) as stream:
        return any(map(_STAN_COMMENT.match, islice(lines_of(stream, path), _LINES_SEARCHED)))


def read_stan(path: Path) -> Saved:
    settings, lines, adapted_at = _split(path)
    method = settings.get("method", "sample")
    if method in _NOT_DRAWS:
        raise ValueError(f"{path} holds {_NOT_DRAWS[method]} (method = {method}), not draws")
    # Stan ends every row that it finishes.
    is_cut = not lines[-1].endswith("\n")
    table = _table(path, lines[:-1] if is_cut else lines)
    require_draws(table)
    if method == "variational":
        first, note = 1, "left out the first row of a variational fit, which is its mean"
    else:
        first = _warm_up(settings) if adapted_at is None else int(np.sum(table.frame.index < adapted_at))
        note = f"left out {first:,} saved warm-up draws"
    if first >= len(table.frame):
        raise ValueError(f"{path} has no draws after its warm-up; the run may have been cut short")
    saved = from_columns(table, list(table.frame), np.arange(first, len(table.frame)))
    return replace(saved, by_position=True, notes=(note,) * bool(first) + (cut_off_note(path),) * is_cut)


def require_draws(table: Table) -> None:
    """CmdStan's diagnostic file opens as its draws do. Only the columns tell, with or without comments."""
    names = [name for name in table.frame if not name.endswith("__")]
    if "lp__" not in table.frame or not names:
        return
    variables = names[: len(names) // 3]
    if names == [prefix + name for prefix in ("", "p_", "g_") for name in variables]:
        raise ValueError(
            f"{table.path} is CmdStan's diagnostic file, which holds unconstrained values, momenta and "
            "gradients, not draws. Give the output file of the same run"
        )
    if len(names) == table.frame.shape[1] - 1 and all(name.startswith("g_") for name in names):
        raise ValueError(f"{table.path} holds {_NOT_DRAWS['log_prob']} (CmdStan's log_prob), not draws")


def _split(path: Path) -> tuple[dict[str, str], list[str], int | None]:
    """The settings, the lines with comments left empty, and the row at which adaptation ends."""
    settings: dict[str, str] = {}
    lines: list[str] = []
    adapted_at = None
    with open_text(path) as stream:
        for line in lines_of(stream, path):
            is_row = not _COMMENT.match(line) and line.strip(",;\t \n")
            lines.append(line if is_row else "\n")
            if not is_row and "Adaptation terminated" in line:
                adapted_at = len(lines)
            elif found := re.match(r"#\s*(\w+)\s*=\s*(\w+)", line):
                settings.setdefault(found[1], found[2])
    return settings, lines, adapted_at


def _warm_up(settings: dict[str, str]) -> int:
    if settings.get("save_warmup") not in ("1", "true") or settings.get("algorithm") == "fixed_param":
        return 0
    return -(-int(settings.get("num_warmup", 0)) // max(int(settings.get("thin", 1)), 1))


def _table(path: Path, lines: list[str]) -> Table:
    rows = {number: line for number, line in enumerate(lines, start=1) if line != "\n"}
    if len(rows) < 2:
        raise ValueError(f"{path} has no draws; the run may have been cut short")
    layout = find_layout(lines[: list(rows)[:10][-1]], ())
    for number, line in rows.items():
        cells = line.count(layout.separator) + 1
        if number > layout.header + 1 and cells != len(layout.names):
            raise ValueError(
                f"{path}: row {number} has {cells} cell{'s' * (cells > 1)} and the header "
                f"{len(layout.names)}; the run may have been cut short"
            )
    table = table_of(Source(path, layout, "".join(lines)))
    # Stan writes numbers alone, so another cell among them is damage. A whole column of text was added.
    for name in table.frame[table.numeric].select_dtypes("category"):
        table.numbers(name, finite=False)
    return table
