"""The usual slips in taking an expectation."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from conjucheck.bayes_identity.diagnosis.slips import explaining, term_slips
from conjucheck.derivation_checks.variational.expectation import Averager, ExpectedTerms
from conjucheck.derivation_checks.variational.labels import LabelsPart
from conjucheck.derivation_checks.variational.parts import Part
from conjucheck_arguments import Array

_MOST_CLUSTERS = 200


def expectation_slips(
    averager: Averager, measure: Callable[[ExpectedTerms], Any], kept: Collection[str] = ()
) -> Iterator[tuple[str, Any, str]]:
    """Words, what the slip adds to a linear `measure` of the terms that have titles, and its variable."""
    titles = {key: term.title for key, term in averager.terms.items() if term.title}
    right = {key: measure(averager.expectation([key], kept)) for key in titles}
    alike: dict[tuple[type, int], dict[str, Any]] = {}
    for part in (part for part in averager.parts if not set(part.names) & set(kept)):
        keys = [key for key in titles if set(part.names) & set(averager.terms[key].names)]
        for place, (words, instead) in enumerate(part.slips()):
            shifts = {
                key: measure(averager.expectation([key], kept, {(key, part): instead})) - right[key]
                for key in keys
            }
            alike.setdefault((type(part), place), {})[words] = sum(shifts.values())
            yield words, sum(shifts.values()), part.name
            yield from ((f"in {titles[key]}, {words}", shifts[key], part.name) for key in keys)
    # One slip is often made for all factors of a kind, such as each component's.
    yield from ((", and ".join(each), sum(each.values()), "") for each in alike.values() if len(each) > 1)
    for key in titles:
        yield from ((words, shift, key) for words, shift in term_slips({titles[key]: right[key]}))


def fitted_to(right: Array) -> Array:
    """How far each entry of a parameter that was found by fitting may be from the true one."""
    return 1e-4 * np.abs(right) + 1e-6 * np.max(np.abs(right))


@np.errstate(all="ignore")
def count_slip(claimed: Array, right: Array, entry: Sequence[int], parts: Sequence[Part]) -> str | None:
    """N for N_k: in a sum of counts, or as a cluster's divisor. `entry` places a single number."""
    for part in parts:
        if (
            not isinstance(part, LabelsPart)
            or not 1 < len(part.chances) <= _MOST_CLUSTERS
            or part.dimension == 1
        ):
            continue
        counts, n = part.chances.sum(axis=1), part.dimension
        if entry and entry[0] < len(counts):
            counts = counts[entry[0]]
        elif np.shape(right)[:1] == counts.shape:
            counts = counts.reshape(-1, *[1] * (np.ndim(right) - 1))
        else:
            continue
        shifts = [right * ((counts / n) ** power - 1) for power in (1, -1, 0.5, -0.5)]
        shifts += [n - counts, (n - counts) / 2]
        if np.size(counts) > 1:  # in a precision, each count is multiplied by that of one observation
            each = np.mean((claimed**-2.0 - right**-2.0) / (n - counts))
            shifts.append((right**-2.0 + each * (n - counts)) ** -0.5 - right)
        words = f"N = {n} was used for N_k, the expected count of {part.name} = k"
        if explaining(claimed - right, ((words, shift) for shift in shifts), fitted_to(right)):
            return words
    return None
