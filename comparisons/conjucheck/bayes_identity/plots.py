"""The picture of a verification."""

import numpy as np

from conjucheck.bayes_identity.residuals import Agreement
from conjucheck.factor_graph.density import count_of, only
from conjucheck_analytic.distributions.bayes_net import entry_name
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series

_MOST_PANELS = 3


def difference_panels(found: Agreement, names: list[str]) -> list[Panel]:
    """The difference against each variable: flat if the claim is right."""
    if not found.compared.any():
        return []
    own = np.arange(count_of(found.points)) < found.draws
    # Far points would squeeze the rest of the picture to a dot.
    shown = found.compared & (found.claim > found.lowest - 10)
    panels = []
    for name, values in only(found.points, names[:_MOST_PANELS]).items():
        x = values.reshape(len(values), -1)[:, 0]
        series = (
            [Series("dashed", [x[shown].min(), x[shown].max()], [0, 0], "a right claim", EXACT)]
            if shown.any()
            else []
        )
        for which, label, colour in ((own, "claim's draws", SAMPLED), (~own, "other points", CONTRAST)):
            if np.any(shown & which):
                series.append(
                    Series("points", x[shown & which], found.differences[shown & which], label, colour)
                )
        entry = entry_name(name, (0,) * (values.ndim - 1))
        panels.append(
            Panel(f"Model less claim, along {entry}", entry, "log density difference", tuple(series))
        )
    return panels
