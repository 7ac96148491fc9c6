"""However we evaluate a model, at one point, at many or as machine code, we get what PyMC gets."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import Phase, given, seed, settings
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode
from scipy import special, stats

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import point_of
from conjucheck.factor_graph.joint import density_of
from conjucheck.sampling import by_numba
from conjucheck.sampling.target import Target
from tests.factor_graph.random_models import OPERATIONS, RECIPES, Recipe

pytestmark = pytest.mark.filterwarnings("ignore")

POINTS = 6
# PyMC 5 works out the logs of some constants in float32.
CLOSE = {"rtol": 1e-6, "atol": 1e-5}
# PyTensor's Python backend starts at once. PyMC relies on these rewrites to keep its digits.
MODE = Mode("py", "fast_compile").including("canonicalize", "stabilize")


def points_of(model, rng):
    """Values of PyMC's own value variables."""
    start = model.initial_point(0)

    def moved(like):
        is_label = like.dtype.kind == "i"
        return rng.integers(4, size=like.shape) if is_label else like + rng.normal(size=like.shape)

    return [{name: moved(like) for name, like in start.items()} for _ in range(POINTS)]


def at_each(function, points):
    return np.array([function(point) for point in points])


def without_nan(logps):
    return np.where(np.isnan(logps), -np.inf, logps)


def own_variables(model, points):
    graphs = model.replace_rvs_by_values(model.free_RVs)
    function = model.compile_fn(graphs, inputs=model.value_vars, on_unused_input="ignore", mode=MODE)
    columns = zip(*map(function, points), strict=True)
    return {rv.name: np.array(column) for rv, column in zip(model.free_RVs, columns, strict=True)}


def assert_evaluator_agrees(model, points):
    right = without_nan(at_each(model.compile_logp(jacobian=False, mode=MODE), points))
    density, own = density_of(model), own_variables(model, points)
    alone = [density.at(point_of(own, i), None)[0] for i in range(POINTS)]
    assert_allclose(alone, right, **CLOSE, err_msg="one point")

    joint = density.joint
    terms = Batched(list(joint.values.values()), list(joint.terms.values()))(*own.values())
    together = sum(term.reshape(POINTS, -1).sum(axis=1) for term in terms)
    assert_allclose(without_nan(together), right, **CLOSE, err_msg="many points")


def assert_target_agrees(model, points):
    right = without_nan(at_each(model.compile_logp(mode=MODE), points))
    slopes = at_each(model.compile_dlogp(mode=MODE), points)
    positions = [np.concatenate([point[v.name].ravel() for v in model.value_vars]) for point in points]
    values, gradients = Target(model).logp_and_grad(positions)
    assert_allclose(values, right, **CLOSE, err_msg="compiled value")
    has_slope = np.isfinite(right) & np.isfinite(slopes).all(axis=1)
    assert_allclose(gradients[has_slope], slopes[has_slope], **CLOSE, err_msg="compiled gradient")


def assert_agrees(recipe):
    model = recipe.model()
    points = points_of(model, np.random.default_rng(recipe.seed))
    assert_evaluator_agrees(model, points)
    if not model.discrete_value_vars:
        assert_target_agrees(model, points)


@pytest.fixture
def without_numba(monkeypatch):
    """Numba takes seconds for each graph. NumPy then evaluates those that are not written as loops."""
    monkeypatch.setattr(by_numba, "attempts", lambda *graph: ())


@pytest.mark.sweep
@pytest.mark.parametrize("batch", range(2))
def test_random_models(batch, without_numba):
    @seed(batch)
    @settings(max_examples=10, phases=[Phase.generate])  # shrinking one fail would take minutes
    @given(RECIPES)
    def agrees(recipe):
        assert_agrees(recipe)

    # A scan compiles its own step, by default with the C compiler.
    with pytensor.config.change_flags(cxx=""):
        agrees()


@pytest.mark.slow
@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_on_labels_that_vary(operation):
    model = Recipe((operation,), labels="Categorical").model()
    assert_evaluator_agrees(model, points_of(model, np.random.default_rng(0)))


@pytest.mark.slow
def test_a_model_that_numba_compiles():
    assert_agrees(Recipe(("sort", "masked mean", "recursion")))


def with_potential(potential):
    with pm.Model() as model:
        pm.Potential("pull", potential(pm.Normal("a")))
    return model


def minus_mean_above(a):
    y = pt.as_tensor([-1, 0.5, 2, 4])
    return -y[y > a].mean()


BY_HAND = {
    "bounds that cross": (lambda a: pt.clip(0, a, 0.5), 2.0, 2.0),
    "a length that varies": (minus_mean_above, 1.0, -3.0),
    "a negative power": (lambda a: a + 2 ** -a.astype("int64"), 1.5, 1.5),
    "floor division": (lambda a: pt.floor(a) // np.float64(0.1), 1.5, 9),
    "an exponential that overflows": (lambda a: pt.log1p(pt.exp(400 * a)), 2.0, 800),
    "a chance near 1": (lambda a: pt.log(1 - pt.exp(-(pt.exp(a) ** 30))), -2.0, -60),
    "a far tail": (lambda a: pt.log(pt.erfc(20 * a)), 2.0, np.log(special.erfcx(40)) - 1600),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_a_density_that_is_worked_out_by_hand(name, without_numba):
    potential, a, right = BY_HAND[name]
    model, right = with_potential(potential), right + stats.norm.logpdf(a)
    assert Target(model).logp([a]) == pytest.approx(right)
    assert density_of(model)({"a": np.tile([a, 0], 50)})[0][0] == pytest.approx(right)
