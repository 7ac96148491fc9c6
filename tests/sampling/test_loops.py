"""Graphs compiled as plain loops, against NumPy and SciPy, also where a density's first test never looks."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

import conjucheck as cc
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.sampling import by_numba, cache, compiled, machine
from conjucheck.sampling.loops.program import Unsupported
from conjucheck.sampling.loops.translation import translated
from conjucheck.sampling.target import Target

SIZE = 18
ROUGH = np.array(
    [0, 1, -1, 0.5, -0.5, 2, -3, 7.5, 1e-20, -1e-20, 40, -40, 800, -800, np.inf, -np.inf, np.nan, 3]
)
SMOOTH = np.random.default_rng(0).normal(size=SIZE)


def as_loops(build, x, data=(0.0,)):
    position, given = pt.vector(shape=(SIZE,)), pt.vector(shape=(len(data),))
    result = build(position, given).ravel()
    padded = pt.concatenate([result, np.zeros(SIZE)])[:SIZE]
    code = machine.linked(machine.assembled(translated([position, given], [result.size, padded])))
    density = SimpleNamespace(position=position, packed=np.array(data, dtype=float))
    size, found = compiled.from_python(density, code.address)(x)
    return found[: int(size)]


SCALAR = {
    **{
        name: getattr(np, name)
        for name in ["exp", "log", "log1p", "expm1", "sqrt", "abs", "sign", "floor", "ceil", "tanh", "arctan"]
    },
    **{name: getattr(np, name) for name in ["sin", "cos", "isnan", "isinf", "reciprocal", "square"]},
    **{name: getattr(special, name) for name in ["gammaln", "psi", "erf", "erfc", "erfcx", "i0"]},
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
}


@pytest.mark.parametrize("name", SCALAR)
@np.errstate(all="ignore")
def test_a_scalar_function_at_its_edges(name):
    assert_allclose(as_loops(lambda x, _: getattr(pt, name)(x), ROUGH), SCALAR[name](ROUGH), rtol=1e-13)


ALIKE = {
    "maximum": lambda np, x: np.maximum(x, x[::-1]),
    "minimum": lambda np, x: np.minimum(x, x[::-1]),
    "clip": lambda np, x: np.clip(x, -1, 2),
    "modulo": lambda np, x: x[:14] % -1.5,
    "power": lambda np, x: x ** x[::-1],
    "truths": lambda np, x: np.where((x > 0) & ~(x >= 7) | (x <= -40), x, 2.0),
    "whole part": lambda np, x: x[:14].astype("int64") // 2,
    "overflow": lambda np, x: x[5:8].astype("int8") * 100,
    "any": lambda np, x: np.any(x.reshape((3, 6)) > 7, axis=0),
    "all": lambda np, x: np.all(x.reshape((6, 3)), axis=1),
    "largest": lambda np, x: np.max(x.reshape((6, 3)), axis=1),
    "count": lambda np, x: np.sum(x > 0),
    "sums": lambda np, x: np.sum(x[:12].reshape((2, 3, 2)), axis=(0, 2)),
    "product": lambda np, x: np.prod(x[1:9].reshape((2, 4)), axis=1),
    "nothing": lambda np, x: np.sum(x[:0]),
    "running sum": lambda np, x: np.cumsum(x.reshape((3, 6)), axis=1),
    "views": lambda np, x: x.reshape((3, 6)).T[::-2, [2, 0, 0]],
    "joined": lambda np, x: np.concatenate([x[:6].reshape((3, 2)), np.ones((3, 1))], axis=1),
    "outer": lambda np, x: np.exp(x[:3])[:, None] * x[3:7],
    "diagonal": lambda np, x: np.diag(x[1:5]),
}


@pytest.mark.parametrize("name", ALIKE)
@np.errstate(all="ignore")
def test_an_operation_on_arrays(name):
    found = as_loops(lambda x, _: ALIKE[name](pt, x), ROUGH)
    assert_allclose(found, np.ravel(ALIKE[name](np, ROUGH)), rtol=1e-13)


def squares(x):
    return x.reshape((2, 3, 3))


def positive(x):
    return squares(x) @ squares(x).mT + np.eye(3)


MATRICES = {
    "cholesky": (lambda x: pt.linalg.cholesky(positive(x)), lambda x: np.linalg.cholesky(positive(x))),
    "upper": (
        lambda x: pt.linalg.cholesky(positive(x)[0], lower=False),
        lambda x: linalg.cholesky(positive(x)[0]),
    ),
    "inverse with a zero pivot": (
        lambda x: pt.linalg.inv(squares(x) * (1 - np.eye(3))),
        lambda x: np.linalg.inv(squares(x) * (1 - np.eye(3))),
    ),
    "solve": (
        lambda x: pt.linalg.solve(squares(x)[0], x[9:12]),
        lambda x: np.linalg.solve(squares(x)[0], x[9:12]),
    ),
    "triangular": (
        lambda x: pt.linalg.solve_triangular(squares(x)[0], squares(x)[1], lower=False, unit_diagonal=True),
        lambda x: linalg.solve_triangular(*squares(x), unit_diagonal=True),
    ),
    "from a factor": (
        lambda x: pt.linalg.cho_solve((squares(x)[0], True), x[:3]),
        lambda x: linalg.cho_solve((squares(x)[0], True), x[:3]),
    ),
    "softmax": (
        lambda x: pt.special.softmax(300 * squares(x), axis=1),
        lambda x: special.softmax(300 * squares(x), axis=1),
    ),
}


@pytest.mark.parametrize("name", MATRICES)
def test_an_operation_on_matrices(name):
    build, right = MATRICES[name]
    assert_allclose(as_loops(lambda x, _: build(x), SMOOTH), right(SMOOTH).ravel(), rtol=1e-10)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    assert np.isnan(as_loops(lambda x, _: pt.linalg.cholesky(-positive(x)[0]), SMOOTH)[-1])


def test_an_index_from_the_data_may_repeat_be_negative_or_lie_out_of_range():
    index, rows = [2, -1, 2, 0], SMOOTH.reshape(6, 3)

    def taken(x, data):
        return x.reshape((6, 3))[data.astype("int64")]

    assert_allclose(as_loops(taken, SMOOTH, index), rows[index].ravel())
    assert np.isnan(as_loops(taken, SMOOTH, [6, -7, 1e18, np.nan])).all()
    added = as_loops(lambda x, data: pt.zeros(3)[data.astype("int64")].inc(x[:4]), SMOOTH, index)
    assert_allclose(added, [SMOOTH[3], 0, SMOOTH[:3].sum()])


@pytest.mark.parametrize(
    "build",
    [
        lambda x, data: pt.sort(x),
        lambda x, data: x[x > 0],
        lambda x, data: x[: data[0].astype("int64")],
        lambda x, data: x.astype("int64") & 6,
    ],
)
def test_what_cannot_be_written_as_loops_is_refused(build):
    with pytest.raises(Unsupported):
        as_loops(build, SMOOTH)


@pytest.fixture
def without_numba(monkeypatch, tmp_path):
    monkeypatch.setenv("CONJUCHECK_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_loaded", {})
    monkeypatch.delattr(by_numba, "attempts")


def test_a_branch_that_is_not_taken_leaves_the_gradient_alone(without_numba):
    with pm.Model() as model:
        z = pm.Normal("z", initval=4.0)
        pm.Potential("kink", pt.switch(z > 0, pt.sqrt(z), 0))
    assert Target(model).grad([-2.0]) == pytest.approx([2.0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["red_mites", "penguin_species", "penguin_curve", "penguin_bill_spread", "pumps"]
)
def test_a_twin_needs_no_numba_and_agrees_with_its_graph_far_out(name, without_numba):
    target = Target(cc.problem(name).model())
    written = numpy_function(target.model.value_vars, [target.model.logp(), target.model.dlogp()])
    for x in np.random.default_rng(0).normal(scale=2, size=(10, target.dim)):
        for found, right in zip(target.logp_and_grad(x), written(*target._space.split(x)), strict=True):
            assert_allclose(found, right, rtol=1e-6)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda z: pt.switch(z.min() < -2.5, -np.inf, -pt.sum(pt.minimum(z**2, 1))),
        lambda z: -pt.sum(z**2),
    ],
    ids=["in the tails", "outside the support"],
)
def test_code_that_is_right_only_near_the_start_is_refused(wrong):
    def density_of(logp):
        with pm.Model() as model:
            pm.Potential("logp", logp(pm.Flat("z", shape=20)))
        return Target(model)._density

    right = density_of(lambda z: pt.switch(z.min() < -2.5, -np.inf, -pt.sum(z**2)))
    assert compiled._serves(right, compiled.compile_density(right))
    assert not compiled._serves(right, compiled.compile_density(density_of(wrong)))
