"""Small random models with switches, periodic terms and far modes, against grids in NumPy and SciPy.

A model has a number u with one of many priors, a feature that hides mass, and perhaps a second unknown.
`derive` must be within its stated error of the grid, or refuse.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp, roots_legendre

import conjucheck as cc

PRIORS = {
    "Normal": (lambda: pm.Normal("u", 3, 4), stats.norm(3, 4)),
    "Laplace": (lambda: pm.Laplace("u", 2, 1.5), stats.laplace(2, 1.5)),
    "Logistic": (lambda: pm.Logistic("u", 4, 1.5), stats.logistic(4, 1.5)),
    "HalfNormal": (lambda: pm.HalfNormal("u", 6), stats.halfnorm(0, 6)),
    "Gamma": (lambda: pm.Gamma("u", 3, 0.8), stats.gamma(3, scale=1.25)),
    "Uniform": (lambda: pm.Uniform("u", -2, 12), stats.uniform(-2, 14)),
    "Triangular": (lambda: pm.Triangular("u", lower=0, c=2, upper=12), stats.triang(1 / 6, 0, 12)),
    "Truncated": (lambda: pm.TruncatedNormal("u", 0, 5, lower=0.5), stats.truncnorm(0.1, np.inf, 0, 5)),
    "Censored": (lambda: pm.Censored("u", pm.Normal.dist(3, 4), lower=2, upper=None), stats.norm(3, 4)),
    "Hurdle": (lambda: pm.HurdleGamma("u", 0.7, 3, 0.8), stats.gamma(3, scale=1.25)),
    "count": (lambda: pm.Truncated("u", pm.Geometric.dist(0.3), 1, 9), stats.geom(0.3)),
    "moving bound": (lambda: pm.Uniform("u", 0, pm.Pareto("top", 3, 6)), None),
}
FEATURES = ("wave", "hole", "ledge", "spike", "tent", "mirror", "step")
SECONDS = ("none", "offset", "amplitude", "precision", "hypothesis")
SCALES = np.array([1, 0.3, 2.5])
ROWS, NOISE = 12, 0.4


@dataclass(frozen=True)
class Case:
    prior: str
    feature: str
    second: str
    has_bounds: bool
    seed: int

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.__dict__.update(
            truth=rng.uniform(1, 6),
            place=rng.uniform(1, 10),
            width=10 ** rng.uniform(-4, -1.5),
            x=rng.uniform(0, 1, ROWS),
            reach=rng.uniform(3, 15),
            height=rng.uniform(3, 40),
        )
        if self.feature in ("hole", "ledge"):
            self.__dict__["place"] = self.truth + rng.normal(0, 0.2)
        self.__dict__["y"] = self.mean(self.truth, np) + NOISE * rng.normal(size=ROWS)

    def mean(self, u, math):
        match self.feature:
            case "wave":
                return math.sin(self.reach * self.x * u)
            case "mirror":
                return (u - self.place) ** 2 * self.x
            case "step":
                return math.where(10 * self.x < u, 1.0, 0.0)
        return u * self.x

    def potential(self, u, math):
        z = (u - self.place) / self.width
        match self.feature:
            case "hole":
                return math.where(z**2 < 1, -np.inf, 0.0)
            case "ledge":
                return math.where((z > -1) & (z < 1), self.height / 10, 0.0)
            case "spike":
                return math.logaddexp(0, self.height - z**2 / 2)
            case "tent":
                return self.height * math.maximum(0, 1 - abs(z))
        return 0 * u

    def model(self):
        with pm.Model() as model:
            u = PRIORS[self.prior][0]()
            mean, tau = self.mean(u, pt), NOISE**-2
            if not self.has_bounds:
                pm.Potential("no interval form", 1e-300 * pt.arctan2(u, 1))
            match self.second:
                case "offset":
                    mean = mean + pm.Normal("v")
                case "amplitude":
                    mean = mean * pm.Normal("v")
                case "precision":
                    tau = pm.Gamma("v", 3, 1)
                case "hypothesis":
                    mean = mean * pt.as_tensor(SCALES)[pm.Categorical("v", np.ones(3) / 3)]
            pm.Normal("y", mean, tau=tau, observed=self.y)
            pm.Potential("feature", self.potential(u, pt))
        return model

    def log_likelihood(self, u):
        """With the second unknown integrated out by its textbook formula."""
        mean = self.mean(u[:, None], np)
        match self.second:
            case "offset":
                logs = stats.multivariate_normal.logpdf(self.y - mean, cov=1 + NOISE**2 * np.eye(ROWS))
            case "amplitude":
                precision = 1 + np.sum(mean**2, axis=1) / NOISE**2
                logs = ((mean @ self.y / NOISE**2) ** 2 / precision - np.log(precision)) / 2
                logs += stats.norm.logpdf(self.y, 0, NOISE).sum()
            case "precision":
                logs = stats.multivariate_t.logpdf(self.y - mean, np.zeros(ROWS), np.eye(ROWS) / 3, df=6)
            case _:
                scales = SCALES if self.second == "hypothesis" else SCALES[:1]
                squares = [np.sum((self.y - scale * mean) ** 2, axis=1) for scale in scales]
                logs = logsumexp(np.divide(squares, -2 * NOISE**2), axis=0, b=1 / len(scales))
                logs += ROWS * stats.norm.logpdf(0, 0, NOISE)
        return logs + self.potential(u, np)

    def log_prior(self, u):
        """The density at u, and the places and logs of any atoms."""
        prior, none = PRIORS[self.prior][1], np.zeros(0)
        match self.prior:
            case "Censored":
                return np.where(u > 2, prior.logpdf(u), -np.inf), [2.0], [prior.logcdf(2)]
            case "Hurdle":
                return np.log(0.7) + prior.logpdf(u), [0.0], [np.log(0.3)]
            case "count":
                return -np.inf + 0 * u, np.arange(1, 10), prior.logpmf(np.arange(1, 10)) - prior.logcdf(9)
            case "moving bound":
                return np.where(u > 0, -np.log(8) - 4 * np.log(np.maximum(u / 6, 1)), -np.inf), none, none
        return prior.logpdf(u), none, none

    def on_a_grid(self, nodes):
        """The log evidence and P(u < truth), by Gauss rules on cells that end at every edge."""
        near = self.place + self.width * np.r_[np.arange(-150, 151) / 10, np.arange(-50, 51) / 50]
        cuts = np.r_[
            np.linspace(-70, 90, 2001),
            np.geomspace(90, 1e6, 200),
            near,
            10 * self.x,
            -2,
            0,
            0.5,
            2,
            6,
            12,
            self.truth,
        ]
        cuts = np.unique(cuts)
        places, weights = roots_legendre(nodes)
        halves = np.diff(cuts)[:, None] / 2
        u = (cuts[:-1, None] + halves * (1 + places)).ravel()
        density, atoms, masses = self.log_prior(u)
        u = np.r_[u, atoms]
        logs = self.log_likelihood(u) + np.r_[density + np.log(halves * weights).ravel(), masses]
        total = logsumexp(logs)
        return np.array([total, np.exp(logs - total)[u < self.truth].sum()])


def random_case(seed):
    """Drawn by NumPy: Hypothesis mixes in the constants of the source, so its cases change with any edit."""
    rng = np.random.default_rng([1, seed])
    kinds = (str(rng.choice(list(each))) for each in (PRIORS, FEATURES, SECONDS))
    return Case(*kinds, has_bounds=bool(rng.integers(2)), seed=seed)


def is_answered(case):
    try:
        exact = cc.derive(case.model())
    except ValueError:
        return False
    rough, right = case.on_a_grid(6), case.on_a_grid(9)
    found = exact.log_evidence, exact.marginal("u").cdf(case.truth)
    assert np.all(np.abs(found - right) <= exact.error + np.abs(rough - right) + 1e-11), case
    return True


@pytest.mark.parametrize(
    "seeds", [range(300, 303), *(pytest.param(range(k, 300, 10), marks=pytest.mark.slow) for k in range(10))]
)
def test_an_answer_is_within_its_error_or_refused(seeds):
    answered = [is_answered(random_case(seed)) for seed in seeds]
    print(f"{answered.count(False)} of {len(answered)} were refused")
    assert np.mean(answered) >= 0.5


@pytest.mark.slow
def test_an_inner_integral_that_fails_at_the_peak_is_a_refusal():
    with pytest.raises(ValueError, match="quadrature over top"):
        cc.derive(Case("moving bound", "wave", "none", False, 589).model())


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [("Censored", "mirror", "none", False, 0), ("Normal", "mirror", "none", True, 205)]
)
def test_the_error_covers_the_cdf_at_a_narrow_peak(case):
    assert is_answered(Case(*case))


@pytest.mark.slow
def test_a_bump_with_no_foot_is_not_left_to_the_scan_of_a_group():
    """The bump has its mass only at amplitudes that are unlikely without it."""
    with pytest.raises(ValueError, match="no closed form was found for u"):
        cc.derive(Case("Hurdle", "spike", "amplitude", True, 229).model())


BUMPS = {
    "sigmoids": lambda z, math: 30 * (math.tanh(z + 1) - math.tanh(z - 1)),
    "a ratio": lambda z, math: 30 / (1 + z**4),
    "a mixture": lambda z, math: math.logaddexp(0, 30 - z**2),
}


@pytest.mark.sweep
@pytest.mark.parametrize("bump", BUMPS)
def test_bounds_show_a_narrow_bump_in_one_group(bump):
    """Five entries with an atom are left to group quadrature, and no number in the model is near the bump."""

    def model(heights):
        with pm.Model() as model:
            u = pm.Censored("u", pm.Normal.dist(), lower=-3, upper=None, shape=5)
            pm.Potential("bump", heights * BUMPS[bump](u * 1e6 - 1234567, pt))
        return model

    assert cc.derive(model(1e-12 * np.ones(5))).log_evidence == pytest.approx(0, abs=1e-8)
    with pytest.raises(ValueError, match="no closed form was found for u"):
        cc.derive(model(np.eye(5)[3]))
