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
    terms = {key: term for key, term in averager.terms.items() if term.title}
    alone = {term for term, _ in averager.expectation(terms, kept).rules}
    groups = {term.title: [key] for key, term in terms.items() if term in alone}
    # Terms that are exact only in their sum would each take a long quadrature.
    if added := [key for key, term in terms.items() if term not in alone]:
        groups[" and ".join(terms[key].title for key in added)] = added
    right = {title: measure(averager.expectation(keys, kept)) for title, keys in groups.items()}
    alike: dict[tuple[type, int], dict[str, Any]] = {}
    for part in (part for part in averager.parts if not set(part.names) & set(kept)):
        for place, (words, instead) in enumerate(part.slips()):
            shifts = {
                title: measure(averager.expectation(keys, kept, {part: instead})) - right[title]
                for title, keys in groups.items()
                if any(set(part.names) & set(terms[key].names) for key in keys)
            }
            alike.setdefault((type(part), place), {})[words] = sum(shifts.values())
            yield words, sum(shifts.values()), part.name
            yield from ((f"in {title}, {words}", shift, part.name) for title, shift in shifts.items())
    # One slip is often made for all factors of a kind, such as each component's.
    yield from ((", and ".join(each), sum(each.values()), "") for each in alike.values() if len(each) > 1)
    for title, keys in groups.items():
        yield from ((words, shift, keys[0]) for words, shift in term_slips({title: right[title]}))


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
