"""Interval bounds must hold the values at all the points of their box."""

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given

from conjucheck.factor_graph.broadcasting import Broadcast
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.intervals import Bounds, Interval, NoBounds
from conjucheck.factor_graph.joint import density_of
from tests.factor_graph.random_models import LIKELIHOODS, OPERATIONS, RECIPES, Recipe

BOXES, POINTS = 40, 30
FORMS = [
    *(
        getattr(pt, name)
        for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sigmoid", "softplus"]
    ),
    *(
        getattr(pt, name)
        for name in ["erf", "erfc", "erfcx", "log1mexp", "gammaln", "psi", "i0", "i1", "abs", "square"]
    ),
    *(
        getattr(pt, name)
        for name in ["sin", "cos", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arctanh"]
    ),
    *(
        getattr(pt, name)
        for name in ["sign", "floor", "ceil", "trunc", "round", "reciprocal", "isinf", "isnan"]
    ),
    *(lambda x, power=power: x**power for power in (-2, -1, -0.5, 0, 0.5, 2, 3, 4)),
    *(
        lambda x, f=f: f(x[:2], x[2:])
        for f in (
            pt.sub,
            pt.mul,
            pt.true_div,
            pt.pow,
            pt.mod,
            pt.maximum,
            pt.minimum,
            pt.gt,
            pt.le,
            pt.eq,
            pt.neq,
        )
    ),
    lambda x: x % 0.7,
    lambda x: pt.switch(pt.floor(x), x, 3 - x),
    lambda x: pt.cumsum(x)[np.array([0, 0, 2])].inc(x[1:])[1:].inc(x[0]),
    lambda x: pt.linalg.solve_triangular(np.tril(np.eye(4) * 3 - 1), x, lower=True),
    lambda x: pt.linalg.solve_triangular(np.array([[2.0, 1], [0, -1]]), x.reshape((2, 2)), b_ndim=1),
    lambda x: pt.sigmoid(pt.sqrt(x)) >= 0,
    lambda x: 2.5 % x,
    lambda x: pt.clip(x[0], x[1], x[2]),
    lambda x: pt.switch(~(x[0] > 0) | (x[1] < x[2]), x[3], -x[3]),
    lambda x: np.array([[1.0, -2, 0, 3]]) @ x + x @ np.array([-1.0, 1, 2, 0]),
]


def assert_sound(inputs, outputs, centres, rng):
    """Boxes of many sizes about the centres, (n, 1, ...) for each input. Whole numbers are exact."""
    rows, sizes = rng.integers(len(centres[0]), size=BOXES), 10 ** rng.uniform(-4, 0.7, BOXES)
    boxes, points = [], []
    for variable, centre in zip(inputs, centres, strict=True):
        centre = centre[rows]
        low, high = (
            centre - (sizes * rng.random(centre.shape).T).T,
            centre + (sizes * rng.random(centre.shape).T).T,
        )
        shares = np.clip(rng.uniform(-0.2, 1.2, (BOXES, POINTS, *centre.shape[2:])), 0, 1)
        is_exact = variable.dtype != "float64"
        boxes.append(centre if is_exact else Interval(low, high))
        points.append(centre if is_exact else np.clip(low + shares * (high - low), low, high))
    found = Bounds(inputs, outputs)(*boxes)
    for (low, high), value in zip(found, Broadcast(inputs, outputs)(*points), strict=True):
        value = np.asarray(value, dtype=float)
        slack = 1e-9 * (1 + np.abs(np.nan_to_num(value, posinf=0, neginf=0)))
        assert not np.any((value < low - slack) | (value > high + slack))
    return found


def test_each_operation():
    x, rng = pt.dvector("x"), np.random.default_rng(0)
    for form in FORMS:
        for _ in range(3):
            ((low, high),) = assert_sound([x], [form(x)], [2 * rng.normal(size=(BOXES, 1, 4))], rng)
        assert np.isclose(low, high, rtol=0.01).any()


def has_sound_bounds(recipe):
    rng = np.random.default_rng(recipe.seed)
    try:
        graph = FactorGraph.of(density_of(recipe.model()), rng)
    except ValueError:  # the data is impossible
        return False
    inputs, centres = zip(
        *((graph.values[name], graph.references[name]) for name in graph.supports), strict=True
    )
    found = False
    for term in graph.terms:
        try:
            assert_sound(inputs, [term.graph], centres, rng)
            found |= term.source == "y"
        except NoBounds:
            pass
    return found


@pytest.mark.parametrize(
    "name", ["Normal", "Gamma", "Bernoulli", "Poisson", "NegativeBinomial", "Mixture", "Censored"]
)
def test_everyday_likelihoods_have_bounds(name):
    assert has_sound_bounds(Recipe(("affine", "gather"), labels="Categorical", likelihood=name))


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_part_of_a_random_model(name):
    likelihood = list(LIKELIHOODS)[list(OPERATIONS).index(name) % len(LIKELIHOODS)]
    has_sound_bounds(Recipe((name,), labels="Categorical", likelihood=likelihood))


@pytest.mark.slow
@given(RECIPES)
def test_random_models(recipe):
    has_sound_bounds(recipe)
