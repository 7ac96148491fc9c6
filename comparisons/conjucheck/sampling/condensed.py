"""The log density to sample: on condensed data if that provably changes nothing, else as written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from conjucheck.factor_graph.graphs import numpy_function
from conjucheck_arguments import Array

_TEST_POINTS = 3
_ROUNDING = 1e-11


def log_density(model: Any, start: Sequence[Array], rule: Any = None) -> tuple[Any, dict[Any, Array]]:
    """A graph of the unconstrained variables, and the values that replace some of the model's data."""
    terms = model.logp(sum=False)
    plain = pt.add(*(term.sum() for term in terms))
    if rule is None or len(model.observed_RVs) != 1:
        return plain, {}
    data = {variable.name: variable.get_value(borrow=True) for variable in model.data_vars}
    if any(value.size == 0 for value in data.values()):
        return plain, {}

    try:
        with np.errstate(all="ignore"):
            replaced, weights = rule(data)
    except KeyError:  # the model does not hold its data as the rule expects
        return plain, {}
    weight = pt.vector("weight")
    observed = len(model.free_RVs)
    fast = pt.add(*((term * weight if i == observed else term).sum() for i, term in enumerate(terms)))
    condensed = {model[name]: value for name, value in replaced.items()} | {weight: weights}

    evaluate_plain = numpy_function(model.value_vars, terms, freeze_data=True)
    evaluate_fast = numpy_function([*model.value_vars, *condensed], [fast])
    rng = np.random.default_rng(0)
    gaps, size = [], 0.0
    for _ in range(_TEST_POINTS):
        point = [value + rng.normal(size=np.shape(value)) for value in start]
        written = evaluate_plain(*point)
        gaps.append(sum(map(np.sum, written)) - evaluate_fast(*point, *condensed.values())[0])
        size += sum(np.abs(term).sum() for term in written)
    agrees = np.isfinite(gaps).all() and np.ptp(gaps) <= _ROUNDING * size
    # The gap is passed as data, so that the density keeps its constant and the code still serves all data.
    constant = pt.dscalar("constant")
    return (fast + constant, condensed | {constant: np.array(np.median(gaps))}) if agrees else (plain, {})
