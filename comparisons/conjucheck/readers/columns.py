"""The columns of a table as draws."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from conjucheck.readers.draws import DIVERGENT, Saved
from conjucheck.readers.tables import Table
from conjucheck_arguments import Array


def from_columns(table: Table, names: list[str], rows: np.ndarray) -> Saved:
    """`rows` holds the positions of the draws in the table."""
    # Values that are not finite are the sampler's fault, so they go on to the judge.
    saved = collected(names, lambda name: table.numbers(name, finite=False).to_numpy()[rows][None])
    flags = [table.frame[name].iloc[rows].astype(str).str.lower() for name in table.called(*DIVERGENT)]
    return replace(
        saved,
        divergences=int(flags[0].isin(["1.0", "true"]).sum()) if flags else None,
        # CmdStanPy, RStan and R's posterior rename Stan's z.1 to z[1], and keep its lp__.
        by_position="lp__" in table.frame,
    )


def collected(names: Iterable[str], values_of: Callable[[str], Array]) -> Saved:
    """A column that cannot be read keeps the reason."""
    saved = Saved({})
    for name in names:
        try:
            saved.variables[name] = values_of(name)
        except ValueError as error:
            saved.unreadable[name] = str(error)
    return saved
