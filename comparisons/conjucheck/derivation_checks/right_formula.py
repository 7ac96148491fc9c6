"""Adds the right formula to the fail of a check. SymPy is imported only then, and never decides a verdict."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import ParamSpec

from conjucheck.bayes_identity.diagnosis.slips import diagnosed
from conjucheck.results.result import Result, Verdict

_Arguments = ParamSpec("_Arguments")


def showing_right_formula(verify: Callable[_Arguments, Result]) -> Callable[_Arguments, Result]:
    """For `verify_conditional` and `verify_mean_field`, which also confirm the formula before it is shown."""

    @wraps(verify)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Result:
        result = verify(*args, **kwargs)
        given = inspect.signature(verify).bind(*args, **kwargs).arguments
        if result.verdict != Verdict.FAIL or given.get("integrate_out"):
            return result
        from conjucheck.symbolic.attribution import with_gibbs_formulas, with_mean_field_formulas

        if "q" in given:
            add = partial(with_mean_field_formulas, q=given["q"], update=given.get("update"))
        else:
            add = partial(with_gibbs_formulas, claim=given["claim"])
        shown = diagnosed(partial(add, result, verify, given["model"]))
        return result if shown is None else shown

    return checked
