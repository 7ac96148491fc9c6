"""The built-in problems: data and a prior for each family, with their credit.

Each function returns the arguments of its family. Its name is the problem's name, and its docstring says what
the data are. `list` and `run` take the problems in this order. One with no family has a model of its own
name in `conjucheck_models.standalone`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conjucheck.catalogue import datasets
from conjucheck.catalogue.datasets import from_frequencies, numbers
from conjucheck_arguments.exponential_family import ExponentialFamily

if TYPE_CHECKING:
    import pymc as pm

Arguments = dict[str, Any]
Loader = Callable[[], Arguments]
Reparametrisation = Callable[["pm.Model"], "pm.Model"]


@dataclass(frozen=True)
class Effort:
    """What sampling a problem is known to take. A wrong figure costs time, and cannot bias a verdict."""

    cost: float = 1.0
    """Its time as a multiple of a scalar problem's. `run` starts the longest first."""
    autocorrelation_time: float | None = None
    """Draws for each effective one, where that is not the usual number."""
    target_accept: float | None = None
    """Where NUTS diverges at the family's rate, or takes more steps than it needs."""


@dataclass(frozen=True)
class Example:
    """A family's data and prior. They are loaded only when they are asked for."""

    name: str
    family: str
    about: str
    load: Loader
    source: str = ""
    tags: tuple[str, ...] = ()
    effort: Effort = Effort()
    reparametrise: Reparametrisation | None = None
    """Changes the coordinates in which the twin is sampled."""

    @property
    def inputs(self) -> Arguments:
        return self.load()


EXAMPLES: list[Example] = []


def _example(
    family: str,
    source: str,
    tag: str = "easy",
    reparametrise: Reparametrisation | None = None,
    **effort: float,
) -> Callable[[Loader], Loader]:
    """Add the decorated function to `EXAMPLES`. `effort` holds the fields of an `Effort`."""

    def register(load: Loader) -> Loader:
        name, about = load.__name__, load.__doc__ or ""
        EXAMPLES.append(Example(name, family, about, load, source, (tag,), Effort(**effort), reparametrise))
        return load

    return register


_BDA = "Gelman et al., Bayesian Data Analysis, 3rd edition"
_MADE_UP = "made up to be hard"
_SCHOOLS = "Rubin (1981)"

# A Beta prior


@_example("beta_binomial", "a textbook example")
def coin() -> Arguments:
    """750 heads in 1,000 tosses"""
    return dict(successes=750, trials=1000, a=1, b=1)


@_example(
    "beta_binomial",
    "after Laplace (1814): 5,000 years of 365.25 days, where he counted 1,826,213",
    autocorrelation_time=4,
    target_accept=0.99,
)
def sunrise() -> Arguments:
    """the sun rose on 1,826,250 days of 1,826,250"""
    return dict(successes=1_826_250, trials=1_826_250, a=1, b=1)


@_example("beta_binomial", f"{_BDA}, section 2.4")
def placenta_previa() -> Arguments:
    """437 girls in 980 births with placenta previa"""
    return dict(successes=437, trials=980, a=1, b=1)


@_example("beta_bernoulli", "the first example of CmdStan")
def bernoulli() -> Arguments:
    """2 successes in 10 trials"""
    return dict(x=[0, 1, 0, 0, 0, 0, 0, 0, 0, 1], a=1, b=1)


@_example("beta_geometric", "Bliss and Fisher (1953)")
def red_mites() -> Arguments:
    """red mites on 150 apple leaves"""
    return dict(x=from_frequencies(70, 38, 17, 10, 9, 3, 2, 1), a=1, b=1)


@_example("beta_negative_binomial", "Greenwood and Yule (1920)")
def accidents() -> Arguments:
    """accidents of 647 munition workers in five weeks"""
    return dict(x=from_frequencies(447, 132, 42, 21, 3, 2), r=0.9, a=2, b=1)


# A Dirichlet prior


@_example("dirichlet_categorical", datasets.PENGUINS_SOURCE)
def penguin_species() -> Arguments:
    """the species of 342 penguins"""
    return dict(x=datasets.penguins()["species"], alpha=1)


@_example("dirichlet_multinomial", f"CBS News, in {_BDA}, section 3.4", cost=2)
def poll() -> Arguments:
    """1,447 adults before the US election of 1988"""
    return dict(counts={"Bush": 727, "Dukakis": 583, "other": 137}, alpha=1)


@_example("dirichlet_multinomial", _MADE_UP, "hard", cost=7, autocorrelation_time=5.5)
def sparse_dirichlet() -> Arguments:
    """eight categories, five of them never seen, under alpha = 0.2"""
    return dict(counts=[12, 0, 0, 3, 0, 0, 1, 0], alpha=0.2)


# The exponential family in natural form


@_example("natural_bernoulli", datasets.PENGUINS_SOURCE)
def natural_sex() -> Arguments:
    """the log odds that a Gentoo penguin is male"""
    return dict(x=datasets.gentoo("sex")["sex"].dropna() == "male", theta=1, nu=2)


@_example("natural_categorical", datasets.PENGUINS_SOURCE)
def natural_species() -> Arguments:
    """the species of 342 penguins, as log odds"""
    return dict(x=datasets.penguins()["species"], theta=[1, 2], nu=4.5)


@_example("natural_poisson", datasets.HORSE_KICKS_SOURCE)
def natural_kicks() -> Arguments:
    """the log rate of deaths by horse kick"""
    return dict(x=datasets.horse_kicks(), theta=1, nu=2)


@_example("natural_gaussian", datasets.MIDGE_SOURCE, cost=2, autocorrelation_time=3.2, target_accept=0.99)
def natural_midge() -> Arguments:
    """nine midge wings, in tenths of a millimetre above 1.7"""
    return dict(x=10 * (datasets.midge() - 1.7), theta=[2, 5], nu=1)


_RAYLEIGH = ExponentialFamily(
    log_h=lambda x, math: math.log(x),
    u=lambda x, math: x**2,
    log_g=lambda eta, math: math.log(-2 * eta),
    x_range=(0, np.inf),
    eta_range=(-np.inf, 0),
    draw=lambda eta, rng: rng.rayleigh((-2 * eta) ** -0.5),
)


@_example("exponential_family", datasets.BEARINGS_SOURCE)
def rayleigh() -> Arguments:
    """the lives of 23 ball bearings, in a Rayleigh family stated by h, g and u"""
    return dict(x=datasets.bearings() / 100, family=_RAYLEIGH, theta=1, nu=2)


# A Gamma prior


@_example("normal_precision", datasets.NEWCOMB_SOURCE)
def newcomb_noise() -> Arguments:
    """Newcomb's errors around the modern speed of light"""
    return dict(x=datasets.newcomb(), mu=33.02, a=1, b=100)


@_example("gamma_poisson", datasets.HORSE_KICKS_SOURCE)
def horse_kicks() -> Arguments:
    """deaths by horse kick in 200 corps-years"""
    return dict(x=datasets.horse_kicks(), a=1, b=1)


@_example("gamma_exponential", "Proschan (1963)")
def air_conditioning() -> Arguments:
    """hours between 12 failures of an aircraft's air conditioning"""
    return dict(x=numbers("3 5 7 18 43 85 91 98 100 130 230 487"), a=1, b=50)


@_example("gamma_gamma", datasets.BEARINGS_SOURCE)
def bearings_gamma() -> Arguments:
    """lifetimes of 23 ball bearings, as Gamma of shape 4"""
    return dict(x=datasets.bearings(), shape=4, a=2, b=20)


@_example("gamma_weibull", datasets.BEARINGS_SOURCE)
def bearings_weibull() -> Arguments:
    """lifetimes of 23 ball bearings, as Weibull of shape 2.1"""
    return dict(x=datasets.bearings(), shape=2.1, a=1, b=5000)


@_example("gamma_pareto", "Hogg and Klugman (1984)")
def wind_losses() -> Arguments:
    """40 wind catastrophes of 1977, in millions of dollars"""
    x = numbers("2 2 2 2 2 2 2 2 2 2 2 2 3 3 3 3 4 4 4 5 5 5 5 6 6 6 6 8 8 9 15 17 22 23 24 24 25 27 32 43")
    return dict(x=x, minimum=1.5, a=2, b=2)


# Conjugate once a few variables are held fixed


@_example("hierarchical_normal", _SCHOOLS, "layered", cost=4, autocorrelation_time=2.3)
def eight_schools() -> Arguments:
    """the effect of coaching on test scores in eight schools"""
    y, sigma = numbers("28 8 -3 7 -1 1 18 12"), numbers("15 10 16 11 9 11 10 18")
    return dict(y=y, sigma=sigma, m=0, precision=1 / 25, tau_scale=5)


def _centred(model: "pm.Model") -> "pm.Model":
    from pymc.model.transform.conditioning import remove_value_transforms

    return remove_value_transforms(model, ["theta"])


@_example("hierarchical_normal", _SCHOOLS, "hardest", reparametrise=_centred)
def eight_schools_centred() -> Arguments:
    """the eight schools sampled centred: a funnel whose neck NUTS misses"""
    return eight_schools()


@_example(
    "hierarchical_binomial",
    "Tarone (1982), as given in Gelman et al. (2013), table 5.1",
    "layered",
    cost=25,
    autocorrelation_time=2.9,
)
def rat_tumours() -> Arguments:
    """rats with a tumour in 71 control groups"""
    tumours = numbers(
        """0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2 2 1 5 2 5 3 2 7 7 3 3 2 9 10 4 4 4 4 4
        4 4 10 4 4 4 5 11 12 5 5 6 5 6 6 6 6 16 15 15 9 4"""
    )
    rats = numbers(
        """20 20 20 20 20 20 20 19 19 19 19 18 18 17 20 20 20 20 19 19 18 18 25 24 23 20 20 20 20 20 20 10 49
        19 46 27 17 49 47 20 20 13 48 50 20 20 20 20 20 20 20 48 19 19 19 22 46 49 20 20 23 19 22 20 20 20 52
        46 47 24 14"""
    )
    return dict(successes=tumours, trials=rats)


@_example(
    "hierarchical_poisson", "Gaver and O'Muircheartaigh (1987)", "layered", cost=7, autocorrelation_time=2.3
)
def pumps() -> Arguments:
    """failures of ten pumps in a power plant"""
    thousand_hours = numbers("94.3 15.7 62.9 126 5.24 31.4 1.05 1.05 2.1 10.5")
    return dict(x=numbers("5 1 5 14 3 19 1 1 4 22"), exposure=thousand_hours, a=0.1, b=1)


@_example("poisson_change_point", "Jarrett (1979)", "discrete", cost=20, autocorrelation_time=7.5)
def coal_mining() -> Arguments:
    """disasters in British coal mines in each year from 1851 to 1961"""
    x = numbers(
        """4 5 4 0 1 4 3 4 0 6 3 3 4 0 2 6 3 3 5 4 5 3 1 4 4 1 5 5 3 4 2 5 2 2 3 4 2 1 3 2 2 1 1 1 1 3 0 0 1 0
        1 1 0 0 3 1 0 3 2 2 0 1 1 1 0 1 0 1 0 0 0 2 1 0 0 0 1 1 0 2 3 3 1 1 2 1 1 1 1 2 4 2 0 0 1 4 0 0 0 1 0
        0 0 0 0 1 0 0 1 0 1"""
    )
    return dict(x=x, a=1, b=1)


@_example("spike_and_slab", datasets.DIABETES_SOURCE, "discrete", cost=60, target_accept=0.9)
def diabetes_selection() -> Arguments:
    """which of ten measurements bear on the progression of diabetes"""
    X, y = datasets.diabetes()
    return dict(X=X, y=y, sigma=54, scale=300, inclusion=0.5)


@_example("normal_mixture", _MADE_UP, "hardest", cost=6)
def two_modes() -> Arguments:
    """two clusters that can swap places: two modes, of which NUTS stays in one"""
    x = numbers("-2.1 -1.7 -2.4 -1.2 -2.0 1.8 2.3 1.5 2.6 1.9 2.2 2.4")
    return dict(x=x, sigma=1, weight=0.4, m=0, precision=1 / 9)


@_example("local_level", "Cobb (1978)", "layered", cost=8, autocorrelation_time=1.5)
def nile() -> Arguments:
    """the flow of the Nile at Aswan in each year from 1871 to 1970"""
    y = numbers(
        """1120 1160 963 1210 1160 1160 813 1230 1370 1140 995 935 1110 994 1020 960 1180 799 958 1140 1100
        1210 1150 1250 1260 1220 1030 1100 774 840 874 694 940 833 701 916 692 1020 1050 969 831 726 456 824
        702 1120 1100 832 764 821 768 845 864 862 698 845 744 796 1040 759 781 865 845 944 984 897 822 1010
        771 676 649 846 812 742 801 1040 860 874 848 890 744 749 838 1050 918 986 797 923 975 815 1020 906 901
        1170 912 746 919 718 714 740"""
    )
    return dict(y=y, sigma=15099**0.5, step=1469.1**0.5, m=1000, precision=1e-6)


# Priors that are not conjugate


@_example("laplace_mean", datasets.SLEEP_SOURCE)
def sleep_laplace() -> Arguments:
    """extra hours of sleep for ten patients on a drug, under a Laplace prior"""
    return dict(x=datasets.sleep(), sigma=1.8, scale=0.5)


@_example("laplace_regression", datasets.DIABETES_SOURCE)
def cholesterol() -> Arguments:
    """progression of diabetes on two strongly correlated blood measurements"""
    X, y = datasets.diabetes()
    return dict(X=X[["s1", "s2"]], y=y, sigma=75, scale=100)


@_example("lp_mean", datasets.SLEEP_SOURCE)
def sleep_lp() -> Arguments:
    """extra hours of sleep for ten patients on a drug, under an Lᵖ prior with p = 1.5"""
    return dict(x=datasets.sleep(), sigma=1.8, scale=0.5, p=1.5)


@_example("horseshoe_mean", datasets.SLEEP_SOURCE)
def sleep_horseshoe() -> Arguments:
    """extra hours of sleep for ten patients on a drug, under the horseshoe"""
    return dict(x=datasets.sleep(), sigma=1.8, tau=0.5)


@_example(
    "logistic_regression",
    "Racine et al. (1986), as given in Gelman et al. (2013), section 3.7",
    cost=2,
    autocorrelation_time=2.6,
)
def bioassay() -> Arguments:
    """deaths among five animals at each of four doses"""
    import pandas as pd

    X = pd.DataFrame({"intercept": 1.0, "log_dose": [-0.86, -0.30, -0.05, 0.73]})
    return dict(X=X, y=[0, 1, 3, 5], trials=5, precision=0.01)


@_example("gaussian_process", datasets.PENGUINS_SOURCE)
def penguin_curve() -> Arguments:
    """body mass as a smooth function of flipper length, for 14 penguins"""
    birds = datasets.penguins().drop_duplicates("flipper_length_mm").sort_values("flipper_length_mm")[::4]
    X, y = birds[["flipper_length_mm"]], birds["body_mass_g"] / 1000 - 4.2
    return dict(X=X, y=y, sigma=0.4, lengthscale=20, amplitude=1, kernel="matern32")


# A Gaussian prior on a mean


@_example("normal_mean", datasets.MIDGE_SOURCE)
def midge_mean() -> Arguments:
    """nine midge wings, with the sd taken as known"""
    return dict(x=datasets.midge(), sigma=0.13, m=1.9, precision=25)


@_example("multivariate_normal_mean", datasets.PENGUINS_SOURCE)
def penguin_bills() -> Arguments:
    """mean bill length and depth of 123 Gentoo penguins"""
    x = datasets.gentoo("bill_length_mm", "bill_depth_mm")
    return dict(x=x, cov=[[9.5, 1.9], [1.9, 1.0]], m=[45, 17], precision=[[0.3, -0.1], [-0.1, 1.0]])


# A NormalGamma prior


@_example("normal_gamma", datasets.MIDGE_SOURCE)
def midge() -> Arguments:
    """wing lengths of nine midges"""
    return dict(x=datasets.midge(), m=1.9, kappa=1, a=0.5, b=0.005)


@_example("normal_gamma", datasets.NEWCOMB_SOURCE)
def newcomb() -> Arguments:
    """66 passage times of light, under the reference prior"""
    return dict(x=datasets.newcomb(), m=0, kappa=0, a=-0.5, b=0)


@_example("normal_gamma", _MADE_UP, "hard", cost=3, autocorrelation_time=5.5, target_accept=0.99)
def funnel() -> Arguments:
    """two observations: a funnel, in which mu has 3 degrees of freedom"""
    return dict(x=[-1.0, 1.5], m=0, kappa=0.1, a=0.5, b=0.5)


@_example("lognormal_gamma", datasets.BEARINGS_SOURCE)
def bearings_lognormal() -> Arguments:
    """lifetimes of 23 ball bearings, as log-normal"""
    return dict(x=datasets.bearings(), m=3.5, kappa=0.5, a=2, b=1)


# A Pareto prior


@_example("pareto_uniform", "a textbook example of the German tank problem")
def serial_numbers() -> Arguments:
    """the largest possible serial number, from four that were seen"""
    return dict(x=[19, 40, 42, 60], minimum=10, a=1.5)


# Linear regressions


@_example("linear_regression", datasets.DIABETES_SOURCE, cost=3)
def diabetes() -> Arguments:
    """progression of diabetes on ten measurements"""
    X, y = datasets.diabetes()
    return dict(X=X, y=y, sigma=54, m=0, precision=1 / 300**2)


@_example("linear_regression", _MADE_UP, "hard")
def ill_conditioned() -> Arguments:
    """six weights whose posterior covariance has condition number 1e6"""
    # The posterior precision has eigenvalues from 1 to a million, along rotated axes.
    rng = np.random.default_rng(6)
    left, right = np.linalg.qr(rng.normal(size=(40, 6))).Q, np.linalg.qr(rng.normal(size=(6, 6))).Q
    X = left * np.sqrt(np.geomspace(1, 1e6, 6) - 0.01) @ right
    return dict(X=X, y=X @ rng.normal(size=6) + rng.normal(size=40), sigma=1, m=0, precision=0.01)


@_example("linear_regression", _MADE_UP, "hard", cost=20, autocorrelation_time=2.3, target_accept=0.62)
def wide_regression() -> Arguments:
    """200 weights from 1,000 rows"""
    rng = np.random.default_rng(200)
    X = rng.normal(size=(1000, 200))
    return dict(X=X, y=X @ rng.normal(size=200) + rng.normal(size=1000), sigma=1, m=0, precision=1)


@_example("regression_normal_gamma", datasets.PENGUINS_SOURCE)
def penguin_mass() -> Arguments:
    """body mass on flipper length, for 342 penguins"""
    birds = datasets.penguins()
    X = birds.assign(intercept=1.0)[["intercept", "flipper_length_mm"]]
    return dict(X=X, y=birds["body_mass_g"], m=[0, 20], precision=[1e-4, 10], a=2, b=2e5)


# A von Mises prior


@_example("von_mises_mean", "Mardia and Jupp (2000), example 1.1")
def roulette() -> Arguments:
    """where a roulette wheel stopped in nine spins"""
    return dict(x=np.radians([43, 45, 52, 61, 75, 88, 88, 279, 357]), concentration=2, m=0.5, kappa=1)


# A Wishart prior


@_example("normal_wishart", datasets.PENGUINS_SOURCE, cost=4)
def penguins() -> Arguments:
    """bills and flippers of 123 Gentoo penguins"""
    x = datasets.gentoo("bill_length_mm", "bill_depth_mm", "flipper_length_mm")
    return dict(x=x, m=[45, 17, 200], kappa=0.1, W=[[0.02, -0.01, 0], [-0.01, 0.1, 0], [0, 0, 0.004]], nu=4.5)


@_example("wishart_precision", datasets.PENGUINS_SOURCE)
def penguin_bill_spread() -> Arguments:
    """how the bills of 123 Gentoo penguins vary around a known mean"""
    x = datasets.gentoo("bill_length_mm", "bill_depth_mm")
    return dict(x=x, mu=[47.5, 15], W=[[0.05, -0.02], [-0.02, 0.4]], nu=3)


@_example("wishart_precision", _MADE_UP, "hard", cost=8, autocorrelation_time=2.3)
def wishart5() -> Arguments:
    """a 5×5 precision matrix from four observations"""
    lags = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
    x = np.random.default_rng(5).normal(size=(4, 5)) @ np.linalg.cholesky(0.9**lags).T
    return dict(x=x, mu=0, W=(-0.5) ** lags, nu=5.5)


# Of no family


@_example("", "Neal (2003), Slice sampling", "hardest", cost=10)
def neals_funnel() -> Arguments:
    """a log variance and nine entries: a funnel in ten dimensions, whose neck NUTS misses"""
    return dict(entries=9, scale=3)


@_example(
    "",
    "Haario, Saksman and Tamminen (1999), as in the Inference Gym",
    "hard",
    cost=10,
    autocorrelation_time=11,
    target_accept=0.99,
)
def banana() -> Arguments:
    """a Gaussian bent along a parabola"""
    return dict(scale=10, curvature=0.03)


@_example("", _MADE_UP, "hardest", cost=6)
def four_modes() -> Arguments:
    """four modes of unequal mass and width in five dimensions, of which NUTS stays in one"""
    offsets = [[6, 2, -3, 0, 4], [-5, 5, 2, -4, 0], [1, -6, 5, 3, -2], [-2, -1, -6, 6, -5]]
    y, sigma, weights = [1, 0, -1, 0.5, 0], [1, 0.7, 1.3, 0.5], [0.4, 0.3, 0.2, 0.1]
    return dict(y=y, offsets=offsets, sigma=sigma, weights=weights, scale=10)


@_example("", "Wolberg, Street and Mangasarian (1995), from scikit-learn", "reference", cost=400)
def breast_cancer() -> Arguments:
    """which of 569 tumours are malignant: a logistic regression with 25 correlated weights"""
    from sklearn.datasets import load_breast_cancer

    measurements, is_benign = load_breast_cancer(return_X_y=True)
    X = measurements[:, :24]
    return dict(X=np.c_[np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)], y=1 - is_benign, scale=1)


@_example("", "the BUGS examples, volume 1", "layered", cost=70, autocorrelation_time=4.5, target_accept=0.9)
def surgical() -> Arguments:
    """deaths after heart surgery on infants in 12 hospitals: a logistic GLMM"""
    operations = numbers("47 148 119 810 211 196 148 215 207 97 256 360")
    return dict(deaths=numbers("0 18 8 46 8 13 9 31 14 8 29 24"), operations=operations, scale=5)
