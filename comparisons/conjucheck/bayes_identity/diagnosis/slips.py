"""Words for a wrong parameter, and for the known slips that lead to one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from conjucheck.claims.named import NamedDistribution, number_text
from conjucheck_arguments import Array

# The parameters to which data add counts.
_COUNTS = {
    "gamma": "a",
    "invgamma": "a",
    "beta": "a b",
    "dirichlet": "alpha",
    "betabinom": "a b",
    "nbinom": "n",
    "pareto": "b",
}
_STANDARD_DEVIATIONS = {
    "norm": "scale",
    "halfnorm": "scale",
    "truncnorm": "scale",
    "t": "scale",
    "lognorm": "s",
}
# The other way in which people write a parameter: its name, and how to get there.
_RATE = ("the rate, 1/scale,", np.reciprocal)
_OTHER_FORMS: dict[tuple[str, str], tuple[str, Any]] = {
    ("gamma", "scale"): _RATE,
    ("expon", "scale"): _RATE,
    ("erlang", "scale"): _RATE,
    ("norm", "scale"): ("the precision, 1/scale²,", lambda scale: scale**-2.0),
}


def digits_to_tell(claimed: Any, right: Any) -> int:
    """Six digits, or as many more as show the first three of the difference."""
    both = np.isfinite(claimed) & np.isfinite(right)
    claimed, right = np.where(both, claimed, 0), np.where(both, right, 0)
    gap, size = np.max(np.abs(claimed - right)), np.max(np.abs(right))
    return int(np.clip(np.ceil(np.log10(size / gap)) + 2, 6, 15)) if gap > 0 and size > 0 else 6


def other_form(family: str, name: str, claimed: Array, right: Array) -> str | None:
    if (family, name) not in _OTHER_FORMS:
        return None
    called, convert = _OTHER_FORMS[family, name]
    return f"{called} {is_but_should_be(convert(claimed), convert(right))}"


def is_but_should_be(claimed: Any, right: Any) -> str:
    digits = digits_to_tell(claimed, right)
    return f"is {number_text(claimed, digits)}, should be {number_text(right, digits)}"


def is_count(distribution: NamedDistribution, name: str) -> bool:
    """Whether data add counts to the parameter that the user calls `name`."""
    in_scipy = distribution.spelling.names.get(name) if distribution.spelling else name
    return in_scipy == "df" or in_scipy in _COUNTS.get(distribution.family, "").split()


def known_slip(
    variable: str, claimed: NamedDistribution, right: NamedDistribution, name: str, responses: Array
) -> str | None:
    """The first known slip that turns the right value of a parameter into the claimed one."""
    value = claimed.written[name]
    with np.errstate(all="ignore"):
        gap = np.max(np.abs(value - right.written[name]))
        if not np.isfinite(gap):
            return None
        for slipped, words in _slips(variable, claimed, right, name, responses):
            if np.all(np.abs(value - slipped) <= 1e-5 * np.minimum(gap, np.max(np.abs(value)) or gap)):
                return words
    return _rounding(value, right.written[name])


def _slips(
    variable: str, claimed: NamedDistribution, right: NamedDistribution, name: str, responses: Array
) -> Iterator[tuple[Any, str]]:
    value = right.written[name]
    if name == "loc" and claimed.family in ("gamma", "invgamma", "expon") and np.all(np.abs(value) < 1e-9):
        yield claimed.parameters[name], "SciPy reads the argument after the shape as loc, so write scale=..."
    if right.spelling:
        yield from _pymc_slips(name, value, right)
    elif value.ndim == 2 and name != "mean" and not right.entrywise:
        yield from _matrix_slips(name, value, right)
    elif name in ("scale", "s"):
        yield from _scale_slips(name, value, right)
    if name == "p":
        yield 1 - value, "p and 1 − p are swapped"
    for other, theirs in right.written.items():
        if other != name and theirs.shape == value.shape and np.allclose(claimed.written[other], value):
            yield theirs, f"{' and '.join(sorted([name, other]))} are swapped"
    if right.family == "truncnorm" and name in ("a", "b"):
        bound = right.parameters["loc"] + value * right.parameters["scale"]
        yield bound, "SciPy takes a bound in standard deviations from loc, as (bound − loc)/scale"
    if right.family == "invgauss" and name == "mu" and not right.spelling:
        yield value * right.parameters["scale"], "SciPy's invgauss takes the mean divided by scale"
    if right.family in ("wishart", "invwishart") and is_count(right, name):
        lost = claimed.written[name] - value
        if np.allclose(value, np.round(value)) and np.all((lost > 0) & (lost < 1 - 1e-6)):
            yield (
                value + lost,
                f"if the prior's nu was meant to end in {np.max(lost):.6g}, the model has lost that, as "
                "pm.Wishart casts nu to an integer; the claim is then right for the model that you meant",
            )
    if is_count(right, name):
        yield from _count_slips(variable, value, right.family, responses)
    yield 2 * value, "a factor of ½ is missing"
    yield value / 2, "it is half of what it should be"
    yield -value, "its sign is wrong"
    yield value**2, "it is the square of the right value"
    yield np.sqrt(value), "it is the square root of the right value"
    yield 1 / value, "it is the reciprocal of the right value"


def _pymc_slips(name: str, value: Array, right: NamedDistribution) -> Iterator[tuple[Any, str]]:
    if value.ndim == 2 and not right.entrywise:
        if name != "chol":
            yield np.linalg.inv(value), "it is the inverse of the right matrix"
        yield np.diag(np.diag(value)), "the dependence between the entries is missing"
    elif name == "sigma":
        yield value**2, "a variance was given where PyMC takes a standard deviation"
        yield value**-2.0, "a precision was given for sigma; PyMC takes that as tau"
    elif name == "tau":
        yield 1 / value, "a variance was given where PyMC takes a precision"
        yield value**-0.5, "a standard deviation was given where PyMC takes a precision"
    elif (right.family, name) in (("gamma", "beta"), ("expon", "lam")):
        yield 1 / value, "a scale was given where PyMC takes a rate, which is 1/scale"


def _count_slips(variable: str, count: Array, family: str, responses: Array) -> Iterator[tuple[Any, str]]:
    """Half counts come from Gaussian terms, each with a factor of the root of its precision."""
    root = {"gamma": f"{variable}^½", "invgamma": f"{variable}^−½"}.get(family)
    n, are_measured = len(responses), bool(np.any(responses % 1))
    for sign, word, factor in ((1, "many", "an extra"), (-1, "few", "a missed")):
        causes = f", as from {factor} factor of {root}" if root else ""
        causes += ", or N − 1 for N" if root and are_measured and sign < 0 else ""
        yield count + sign / 2, f"half a count too {word}{causes}"
        yield (
            count + sign,
            f"one count too {word}, as from an exponent taken for the parameter, or a Jacobian",
        )
    if n:
        yield (
            count + n / 2,
            f"N/2 too many for N = {n}" + (": a half-count was counted whole" if root else ""),
        )
        yield count - n / 2, f"N/2 too few for N = {n}"
        yield count - n, f"N too few for N = {n}"


def _scale_slips(name: str, scale: Array, right: NamedDistribution) -> Iterator[tuple[Any, str]]:
    if right.family in ("gamma", "expon", "erlang"):
        yield 1 / scale, "a rate was given where SciPy takes a scale, which is 1/rate"
    elif right.family == "invgamma":
        yield 1 / scale, "SciPy's invgamma takes b itself as its scale, not 1/b"
    elif _STANDARD_DEVIATIONS.get(right.family) == name:
        spread = "the t's scale" if right.family == "t" else "a standard deviation"
        yield scale**2, f"a variance was given where SciPy takes {spread}"
        yield scale**-2.0, f"a precision was given where SciPy takes {spread}"
        yield np.sqrt(scale), "a square root was taken twice"
    yield 1 / scale, "it is inverted: a rate, or the root of a precision, was given for a scale"
    if right.family == "t":
        df = right.parameters["df"]
        yield (
            scale * np.sqrt(df / (df - 2)),
            "the standard deviation was given where SciPy takes the t's scale",
        )


def _matrix_slips(name: str, matrix: Array, right: NamedDistribution) -> Iterator[tuple[Any, str]]:
    what = (
        "W⁻¹ was given where SciPy takes W"
        if right.family == "wishart"
        else "a precision was given for a covariance"
    )
    yield np.linalg.inv(matrix), f"it is the inverse of the right matrix: {what}"
    yield np.diag(np.diag(matrix)), "the dependence between the entries is missing"
    if name == "shape":
        df = right.parameters["df"]
        yield matrix * df / (df - 2), "the covariance was given where SciPy takes the t's shape"
    if right.family == "wishart":
        yield matrix * right.parameters["df"], "the mean was given where SciPy takes the scale"


def _rounding(claimed: Array, right: Array) -> str | None:
    for digits in range(3, 9):
        if np.array_equal(claimed, np.vectorize(lambda value, d=digits: float(f"{value:.{d}g}"))(right)):
            return f"it is right to {digits} digits; give it in full"
    if np.allclose(claimed, right, rtol=3e-7, atol=0):
        return (
            "a difference this small may be rounding; compute the claim from the model's own data, in float64"
        )
    return None
