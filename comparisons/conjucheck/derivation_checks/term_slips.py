"""Slips in how a sum of log densities was put together: a term lost, doubled or of the wrong sign."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from conjucheck_arguments import Array

Slip = tuple[str, Any]
"""Its words, and what it adds to the sum."""
_LEFT_OVER = 1e-4
_MULTIPLES = {-1: "is left out", -2: "has the wrong sign", 1: "is doubled", -0.5: "is halved"}


def term_titles(model: Any) -> dict[str, str]:
    kinds = {"prior of": model.free_RVs, "likelihood of": model.observed_RVs, "potential": model.potentials}
    return {each.name: f"the {kind} {each.name}" for kind, members in kinds.items() for each in members}


def term_slips(terms: Mapping[str, Any]) -> Iterator[Slip]:
    """`terms` holds the value of each under its title."""
    for multiple, words in _MULTIPLES.items():
        yield from ((f"{title} {words}", multiple * value) for title, value in terms.items())


@np.errstate(all="ignore")
def explaining(
    difference: Any, slips: Iterable[Slip], within: Any, *, up_to_a_constant: bool = False
) -> str | None:
    """The first slip whose undoing makes the claim right: no entry is left off by more than `within`."""

    def size(values: Array) -> Array:
        return np.abs(values - values[0] if up_to_a_constant else values)

    most = np.minimum(_LEFT_OVER * np.max(size(difference)), within)
    return next((words for words, shift in slips if np.all(size(difference - shift) < most)), None)
