"""Small models, put together at random from PyMC's distributions and common operations.

A model has a vector x of four numbers, a number a, and four labels k. It sends x through a few operations,
each of which gives four numbers again, and uses those in a likelihood.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
from hypothesis import strategies as st
from pymc.distributions import transforms
from pytensor.graph.op import Op
from pytensor.scan.utils import until
from scipy import sparse

RISING = np.array([0.2, 0.5, 1.0, 2.0])
COVARIANCE = 0.5 + np.eye(4)
RING = np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)

NUMBERS = {
    "Normal": lambda: pm.Normal("a", 0.5, 2),
    "HalfCauchy": lambda: pm.HalfCauchy("a", 1),
    "Gamma": lambda: pm.Gamma("a", 2, 3),
    "Beta": lambda: pm.Beta("a", 2, 0.5),
    "Uniform": lambda: pm.Uniform("a", -1, 3),
    "Triangular": lambda: pm.Triangular("a", lower=-1, c=0.5, upper=2),
    "VonMises": lambda: pm.VonMises("a", 0, 1),
    "Pareto": lambda: pm.Pareto("a", 3, 0.5),
    "no transform": lambda: pm.Exponential("a", 1, default_transform=None),
    "Interpolated": lambda: pm.Interpolated("a", RISING, RISING[::-1]),
}
VECTORS = {
    "Normal": lambda a: pm.Normal("x", a, 1, shape=4),
    "StudentT": lambda a: pm.StudentT("x", 2 + a**2, shape=4),
    "Laplace": lambda a: pm.Laplace("x", RISING, pt.exp(a)),
    "LogNormal": lambda a: pm.LogNormal("x", 0, 0.5, shape=4),
    "Uniform": lambda a: pm.Uniform("x", a - 2, a + RISING),
    "TruncatedNormal": lambda a: pm.TruncatedNormal("x", 0, 1, lower=a - 1, shape=4),
    "ordered": lambda a: pm.Normal("x", a, shape=4, transform=transforms.ordered, initval=RISING),
    "Dirichlet": lambda a: pm.Dirichlet("x", RISING + a**2),
    "StickBreaking": lambda a: pm.StickBreakingWeights("x", 1 + a**2, K=3),
    "ZeroSumNormal": lambda a: pm.ZeroSumNormal("x", pt.exp(a), shape=4),
    "MvNormal": lambda a: pm.MvNormal("x", RISING, COVARIANCE + a**2),
    "MvStudentT": lambda a: pm.MvStudentT("x", 4, mu=RISING * a, scale=COVARIANCE),
    "CAR": lambda a: pm.CAR("x", np.zeros(4), RING, 0.5, pt.exp(a)),
    "random walk": lambda a: pm.GaussianRandomWalk("x", a, init_dist=pm.Normal.dist(), steps=3),
    "AR": lambda a: pm.AR("x", [0.5, pt.tanh(a)], init_dist=pm.Normal.dist(), shape=4),
    "LKJ": lambda a: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0].ravel(),
}
LABELS = {
    "constant": lambda x, rng: pt.as_tensor(rng.integers(4, size=4)),
    "data": lambda x, rng: pm.Data("k", rng.integers(4, size=4)),
    "ranks": lambda x, rng: pt.argsort(x),
    "bins": lambda x, rng: pt.floor(2 * x).astype("int64") % 4,
    "Categorical": lambda x, rng: pm.Categorical("k", RISING / RISING.sum(), shape=4),
    "Binomial": lambda x, rng: pm.Binomial("k", 3, pt.sigmoid(x)),
}


class Dot(Op):
    """A user's operation. It takes one vector only, and has the name of one of PyTensor's."""

    itypes, otypes = (pt.dvector,), (pt.dvector,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = inputs[0] - inputs[0].mean()

    def grad(self, inputs, gradients):
        return [self(gradients[0])]


def scanned(step, **settings):
    return pytensor.scan(step, **settings, return_updates=False)


def lagged(x, a, taps):
    start = {"initial": x[:3], "taps": taps}
    return scanned(lambda old, new, a: old - a * new, outputs_info=[start], non_sequences=[a], n_steps=4)


def halved_until_small(x):
    halves = scanned(lambda v: (v / 2, until(pt.abs(v).max() < 1)), outputs_info=[x], n_steps=5)
    return halves.mean(axis=0)


def one_hot(rng):
    rows = np.eye(4, dtype=rng.choice(["float32", "float64"]))[rng.integers(4, size=4)]
    return pytensor.sparse.as_sparse_variable(sparse.csr_matrix(rows))


def mean_above(a):
    y = pt.as_tensor([-9, 0.5, 2, 99])
    return y[y > a].mean()


def square(x):
    return x.reshape((2, 2))


def positive_definite(x):
    return pt.outer(x, x) + COVARIANCE


OPERATIONS = {
    # Entry by entry
    "affine": lambda x, a, k, rng: a * x + rng.normal(size=4),
    "data": lambda x, a, k, rng: x * pt.exp(pytensor.shared(rng.normal(size=4))),
    "float32": lambda x, a, k, rng: x + rng.normal(size=4).astype("float32"),
    "log of a sigmoid": lambda x, a, k, rng: pt.log(1 - pt.sigmoid(x)),
    "softplus": lambda x, a, k, rng: pt.softplus(x) + pt.log1mexp(-1 - x**2),
    "special": lambda x, a, k, rng: pt.gammaln(1 + x**2) + pt.erf(x) + pt.psi(1 + a**2),
    "angles": lambda x, a, k, rng: pt.arctan2(pt.sin(x), a),
    "logaddexp": lambda x, a, k, rng: pt.logaddexp(x, a),
    "root": lambda x, a, k, rng: pt.sqrt(x + 1),
    # Switches and clips
    "switch": lambda x, a, k, rng: pt.switch((x > a) | pt.eq(k, 1), x, -2 * x),
    "guarded log": lambda x, a, k, rng: pt.switch(x > 0, pt.log(x), x),
    "ifelse": lambda x, a, k, rng: pytensor.ifelse(a > 0.5, x, x[::-1]),
    "clip": lambda x, a, k, rng: pt.clip(x, a, 0.5),
    "clip by the unknown": lambda x, a, k, rng: pt.clip(0, x, a),
    "maximum": lambda x, a, k, rng: pt.maximum(x, a) - pt.minimum(x, 0.3) * pt.sign(x),
    "round": lambda x, a, k, rng: x + pt.round(k / 2) - pt.round(k / 2, "half_away_from_zero") + pt.ceil(x),
    "remainder": lambda x, a, k, rng: x % -0.7 + x // 0.3 / 9 + k // 0.1 / 9,
    # Whole numbers and truths
    "integer division": lambda x, a, k, rng: x + (k - 2) // 2 + (k - 2) % -3 + k / 2,
    "integer power": lambda x, a, k, rng: x**k / 2**k + (-1) ** k,
    "cast": lambda x, a, k, rng: x + (3 * pt.tanh(x)).astype("int32") + k.astype("bool"),
    "bits": lambda x, a, k, rng: x + (k & 2) - (k ^ 1),
    "overflow": lambda x, a, k, rng: x + ((x > 0) * 100 + (x > a) * 100) / 100,
    "truths": lambda x, a, k, rng: x * ((x > 0) + (x > a)) + (x > a).sum() + ~(x > 1),
    "count": lambda x, a, k, rng: x + pt.cumsum(x > a) + pt.bincount(k, minlength=4),
    # Indexing
    "gather": lambda x, a, k, rng: x[k] + x[k[0] - 4],
    "table": lambda x, a, k, rng: (x[:, None] * RISING)[k, k[::-1]] + pt.outer(x, x)[:, k].sum(axis=0),
    "set": lambda x, a, k, rng: x[1::2].set(a)[k[0]].set(1),
    "scatter": lambda x, a, k, rng: x[k].inc(x),
    "join": lambda x, a, k, rng: pt.concatenate([x[2:], [a], k[:1]]),
    "roll": lambda x, a, k, rng: pt.roll(x, 1) + pt.repeat(x[:2], 2) - pt.tile(x[2:], 2),
    "take along": lambda x, a, k, rng: pt.take_along_axis(square(x), square(k) % 2, axis=1).T.ravel(),
    "difference": lambda x, a, k, rng: pt.diff(pt.pad(x, (1, 0))),
    # Shapes that depend on values
    "masked mean": lambda x, a, k, rng: x + mean_above(a),
    "masked sum": lambda x, a, k, rng: x + x[x > a].sum() / (1 + x[x > a].size),
    "masked set": lambda x, a, k, rng: x[x > a].set(0.5),
    "head": lambda x, a, k, rng: x + x[: k[0] + 1].mean(),
    "range": lambda x, a, k, rng: x + pt.arange(k.max() + 1).mean(),
    "unique": lambda x, a, k, rng: x / pt.unique(k).size,
    "repeats": lambda x, a, k, rng: x + pt.repeat(RISING, k + 1).mean(),
    # Reductions and sorts
    "standardise": lambda x, a, k, rng: (x - x.mean()) / (1 + x.var()),
    "extremes": lambda x, a, k, rng: (square(x) - square(x).max(axis=0)).ravel() + x.min() + x.argmax(),
    "any": lambda x, a, k, rng: x + pt.any(x > 1) - pt.all(k),
    "product": lambda x, a, k, rng: pt.tanh(x).prod() + pt.cumprod(pt.tanh(x)),
    "cumsum": lambda x, a, k, rng: pt.cumsum(x) - pt.cumsum(square(x), axis=1).ravel() + pt.cumsum(square(x)),
    "softmax": lambda x, a, k, rng: pt.special.softmax(x, axis=0) + pt.logsumexp(x),
    "sort": lambda x, a, k, rng: pt.sort(x),
    "search": lambda x, a, k, rng: x + pt.searchsorted(RISING, x),
    # Matrices
    "dot": lambda x, a, k, rng: rng.normal(size=(4, 4)) @ x + x @ rng.normal(size=(4, 4)) + pt.dot(x, k),
    "stacked dot": lambda x, a, k, rng: (rng.normal(size=(2, 2, 2)) @ x.reshape((2, 2, 1))).ravel(),
    "einsum": lambda x, a, k, rng: pt.einsum("ij,kj->ik", square(x), square(RISING)).ravel(),
    "diagonal": lambda x, a, k, rng: pt.tril(pt.diag(x) + a).sum(axis=0) + pt.trace(square(x)),
    "solve": lambda x, a, k, rng: (
        pt.linalg.solve(positive_definite(x), x) + pt.linalg.inv(positive_definite(x))[0]
    ),
    "cholesky": lambda x, a, k, rng: pt.linalg.cholesky(positive_definite(x), lower=False) @ RISING,
    "triangular solve": lambda x, a, k, rng: pt.linalg.solve_triangular(positive_definite(x), x, trans=1),
    "determinant": lambda x, a, k, rng: x + pt.log(pt.linalg.det(positive_definite(x))),
    "sparse design": lambda x, a, k, rng: pytensor.sparse.structured_dot(one_hot(rng), x[:, None])[:, 0],
    "sparse dot": lambda x, a, k, rng: pytensor.sparse.dot(x[None], one_hot(rng))[0],
    "sparse unknown": lambda x, a, k, rng: pytensor.sparse.sp_sum(one_hot(rng) * pt.outer(x, x), axis=0),
    # Loops, and a user's code
    "recursion": lambda x, a, k, rng: scanned(lambda v, s: v + pt.tanh(s), sequences=[x], outputs_info=[a]),
    "taps": lambda x, a, k, rng: lagged(x, a, [-3, -int(rng.integers(1, 3))]),
    "while": lambda x, a, k, rng: halved_until_small(x),
    "user's operation": lambda x, a, k, rng: Dot()(x),
}


def pooled_logp(value, mu):
    return -((value - mu.sum()) ** 2)


LIKELIHOODS = {
    "Normal": lambda m, a, y: pm.Normal("y", m, pt.exp(a / 2), observed=y),
    "data": lambda m, a, y: pm.Cauchy("y", m, 1, observed=pm.Data("held", y)),
    "bad scale": lambda m, a, y: pm.Logistic("y", m, a, observed=y),
    "imputed": lambda m, a, y: pm.Normal("y", m, observed=np.where(RISING == 1, np.nan, y)),
    "Gamma": lambda m, a, y: pm.Gamma("y", 1 + m**2, 2, observed=np.abs(y)),
    "Weibull": lambda m, a, y: pm.Weibull("y", 1 + pt.sigmoid(m), 2, observed=np.abs(y)),
    "bounded": lambda m, a, y: pm.Uniform("y", m - 4, 4 + a**2, observed=y),
    "Bernoulli": lambda m, a, y: pm.Bernoulli("y", logit_p=m, observed=y > 0),
    "Poisson": lambda m, a, y: pm.Poisson("y", pt.softplus(m), observed=np.ceil(y**2)),
    "NegativeBinomial": lambda m, a, y: pm.NegativeBinomial("y", 1 + m**2, 2, observed=np.ceil(y**2)),
    "ZeroInflated": lambda m, a, y: pm.ZeroInflatedPoisson("y", 0.7, 1 + m**2, observed=np.floor(y**2)),
    "Categorical": lambda m, a, y: pm.Categorical("y", logit_p=m, observed=y.argsort()[:3]),
    "Multinomial": lambda m, a, y: pm.Multinomial("y", 6, pm.math.softmax(m, axis=0), observed=y.argsort()),
    "OrderedLogistic": lambda m, a, y: pm.OrderedLogistic("y", pt.tanh(m), RISING[:3], observed=y.argsort()),
    "Mixture": lambda m, a, y: pm.NormalMixture("y", RISING / RISING.sum(), m, observed=y[:3]),
    "Censored": lambda m, a, y: pm.Censored("y", pm.Normal.dist(m), -0.5, 1, observed=y.clip(-0.5, 1)),
    "Truncated": lambda m, a, y: pm.Truncated("y", pm.Logistic.dist(pt.tanh(m)), lower=0, observed=np.abs(y)),
    "MvNormal": lambda m, a, y: pm.MvNormal("y", m, COVARIANCE + a * RING, observed=[y, -y]),
    "CustomDist": lambda m, a, y: pm.CustomDist("y", m, logp=pooled_logp, observed=y),
    "Potential": lambda m, a, y: pm.Potential("y", -pt.abs(m - y)),
    "masked Potential": lambda m, a, y: pm.Potential("y", -(m[m > y] ** 2)),
}


@dataclass(frozen=True)
class Recipe:
    operations: tuple[str, ...]
    number: str = "Normal"
    vector: str = "Normal"
    labels: str = "ranks"
    likelihood: str = "Normal"
    seed: int = 0

    def model(self):
        rng = np.random.default_rng(self.seed)
        with pm.Model() as model:
            a = NUMBERS[self.number]()
            x = VECTORS[self.vector](a)
            k = LABELS[self.labels](x, rng)
            for name in self.operations:
                x = OPERATIONS[name](x, a, k, rng)
            LIKELIHOODS[self.likelihood](x, a, rng.normal(size=4))
        return model


def one_of(table):
    return st.sampled_from(list(table))


RECIPES = st.builds(
    Recipe,
    st.lists(one_of(OPERATIONS), min_size=1, max_size=4).map(tuple),
    *map(one_of, (NUMBERS, VECTORS, LABELS, LIKELIHOODS)),
    st.integers(0, 999),
)
