"""Between a prior and scikit-learn's `alpha` or `C`, whose factors differ from one estimator to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import conjucheck_arguments as check


@dataclass(frozen=True, repr=False)
class Conversion:
    """One penalty in both languages.

    estimator   the name of scikit-learn's class
    parameters  its arguments, such as {"alpha": 1.6}
    prior       the arguments of the conjucheck family, such as {"sigma": 2.0, "scale": 0.5}
    loss        what the estimator minimises, in words
    """

    estimator: str
    parameters: dict[str, float]
    prior: dict[str, float]
    loss: str
    _rule: str

    def __str__(self) -> str:
        call = ", ".join(f"{name}={value:.10g}" for name, value in self.parameters.items())
        prior = ", ".join(f"{name}={value:.10g}" for name, value in self.prior.items())
        return f"{self.estimator}({call}) minimises {self.loss}. It gives {self._rule}, with {prior}."

    def __repr__(self) -> str:
        return f"<Conversion {self}>"


@dataclass(frozen=True)
class _Penalty:
    """`forward` and `backward` take the value to convert, and then the `constants`."""

    estimator: str
    parameter: str
    strength: str
    constants: tuple[str, ...]
    forward: Callable[..., float]
    backward: Callable[..., float]
    loss: str
    words: str

    def describe(self, parameter: float, strength: float, constants: dict[str, float]) -> Conversion:
        prior = {name: value for name, value in constants.items() if name != "n"} | {self.strength: strength}
        words = self.words.format(**constants)
        return Conversion(self.estimator, {self.parameter: parameter}, prior, self.loss, words)


def _reciprocal(value: float) -> float:
    return 1 / value if value else math.inf


class _AlphaOrC(dict[str, float]):
    """It unpacks as alpha, which the estimator takes, and still answers programs that read C from it."""

    def __missing__(self, key: str) -> float:
        return {"C": _reciprocal(self["alpha"])}[key]

    def __eq__(self, other: object) -> bool:
        return other in (dict(self), {"C": self["C"]})

    def __ne__(self, other: object) -> bool:
        return not self == other


_LOGISTIC = {
    "C": _Penalty(
        "LogisticRegression",
        "C",
        "precision",
        (),
        forward=_reciprocal,
        backward=_reciprocal,
        loss="C times the summed cross-entropy, not averaged, plus half the sum of squared weights",
        words="the mode under a Normal prior on each weight, as C = 1/precision, the prior's variance",
    ),
    "alpha": _Penalty(
        "LogisticRegression",
        "alpha",
        "precision",
        (),
        forward=float,
        backward=float,
        loss="the summed cross-entropy, not averaged, plus alpha times half the sum of squared weights",
        words="the mode under a Normal prior on each weight, as alpha = precision, which is 1/C",
    ),
}
# scikit-learn 1.10 deprecates C for its reciprocal, which earlier versions do not take.
_SKLEARN = tuple(map(int, version("scikit-learn").split(".")[:2]))
_PENALTIES = {
    "ridge": _Penalty(
        "Ridge",
        "alpha",
        "precision",
        ("sigma",),
        forward=lambda precision, sigma: sigma**2 * precision,
        backward=lambda alpha, sigma: alpha / sigma**2,
        loss="the sum of squared errors, not averaged, plus alpha times the sum of squared weights",
        words="the mode under a Normal prior on each weight, as alpha = sigma²·precision",
    ),
    "lasso": _Penalty(
        "Lasso",
        "alpha",
        "scale",
        ("sigma", "n"),
        forward=lambda scale, sigma, n: sigma**2 / (n * scale),
        backward=lambda alpha, sigma, n: sigma**2 / (n * alpha),
        loss="half the mean of the squared errors, plus alpha times the sum of absolute weights",
        words="the mode under a Laplace prior on each weight, as alpha = sigma²/(n·scale) for n={n:.0f} rows",
    ),
    "logistic_ridge": _LOGISTIC["alpha" if _SKLEARN >= (1, 10) else "C"],
    "kernel_ridge": _Penalty(
        "KernelRidge",
        "alpha",
        "sigma",
        ("amplitude",),
        forward=lambda sigma, amplitude: (sigma / amplitude) ** 2,
        backward=lambda alpha, amplitude: amplitude * math.sqrt(alpha),
        loss="the sum of squared errors, not averaged, plus alpha times f's squared norm in the kernel",
        words="a Gaussian process's mean under amplitude² times that kernel, as alpha = (sigma/amplitude)²",
    ),
}
_DEFAULTS = {"amplitude": 1.0}


def to_sklearn(name: str, **prior: float) -> Conversion:
    """The `alpha` or `C` that gives the same answer as a prior.

    ridge           sigma, precision
    lasso           sigma, scale, n (the number of rows)
    logistic_ridge  precision; it gives alpha from scikit-learn 1.10 on, and C before
    kernel_ridge    sigma, amplitude=1 (if the estimator's kernel leaves it out)
    """
    penalty = _PENALTIES[check.choice("penalty", name, _PENALTIES)]
    strength, constants = _read(name, penalty, penalty.strength, prior)
    conversion = penalty.describe(penalty.forward(strength, **constants), strength, constants)
    if penalty is _LOGISTIC["alpha"]:
        return replace(conversion, parameters=_AlphaOrC(conversion.parameters))
    return conversion


def from_sklearn(name: str, **parameters: float) -> Conversion:
    """The prior that an `alpha` or a `C` stands for. A penalty fixes only a ratio, so the noise is needed.

    ridge           alpha, sigma
    lasso           alpha, sigma, n (the number of rows)
    logistic_ridge  C or alpha
    kernel_ridge    alpha, amplitude=1 (if the estimator's kernel leaves it out)
    """
    penalty = _PENALTIES[check.choice("penalty", name, _PENALTIES)]
    if name == "logistic_ridge":
        penalty = next((_LOGISTIC[key] for key in parameters if key in _LOGISTIC), penalty)
    parameter, constants = _read(name, penalty, penalty.parameter, parameters)
    return penalty.describe(parameter, penalty.backward(parameter, **constants), constants)


def _read(name: str, penalty: _Penalty, first: str, given: dict[str, Any]) -> tuple[float, dict[str, float]]:
    """The value to convert, and the constants."""
    wanted = (first, *penalty.constants)
    values = {key: value for key, value in _DEFAULTS.items() if key in wanted} | given
    if set(values) != set(wanted):
        raise ValueError(f"{name} takes {', '.join(wanted)}, but was given {', '.join(given) or 'nothing'}")
    if "n" in values:
        check.whole_number("n", values["n"], minimum=1)
    constants = {key: float(check.positive(key, values[key])) for key in penalty.constants}
    if first == "C" and values[first] == math.inf:
        return math.inf, constants
    may_be_flat = penalty.strength == "precision" and first != "C"
    return float((check.non_negative if may_be_flat else check.positive)(first, values[first])), constants
