"""The mean of a formula under a q that has a factor for each variable (Bishop 2006, section 10.1).

The mean of a product of different variables is the product of their means, so a polynomial comes down to
means of functions of one variable each: E[tau], E[mu²], E[log pi[k]], and the chances q(z[n] = k).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp
from sympy import Expr, KroneckerDelta

from conjucheck.symbolic.expressions import E, holds
from conjucheck.symbolic.notation import ModelNotation
from conjucheck.symbolic.sums import bound_indices, gathered, monomials, summed


class NoClosedForm(ValueError):
    """The mean does not come apart into means of one variable each."""


def expected(expression: Expr, notation: ModelNotation, free: Sequence[sp.Symbol]) -> Expr:
    """`free` are the indices that it may hold."""
    if any(quantity.parents for quantity in notation.quantities_in(expression)):
        raise NoClosedForm
    unknowns = [quantity.symbol for quantity in notation.unknowns.values()]

    def mean(x: Expr) -> Expr:
        if not x.has(*unknowns):
            return x
        held = [name for factor in x.args for name in notation.unknowns_in(factor)]
        if x.is_Add or (x.is_Mul and len(held) == len(set(held))):
            return x.func(*map(mean, x.args))
        parts = monomials(_over_labels(x, notation), lambda each: each.has(*unknowns))
        return gathered(
            (replace(part, factor=_factorised(part.factor, notation)) for part in parts), notation, free
        )

    return mean(expression)


def _over_labels(expression: Expr, notation: ModelNotation) -> Expr:
    """f(mu[z[n]]) = Σ_k δ(z[n], k)·f(mu[k]), in which the label and what it picks are separate factors."""
    picks = {index for entry in expression.atoms(sp.Indexed) for index in entry.indices}
    names = {each: each.base.name if each.is_Indexed else str(each) for each in picks}
    labels = [each for each in picks if names[each] in notation.unknowns]
    if not labels:
        return expression
    bound = bound_indices(expression)
    for label in sorted(labels, key=sp.default_sort_key) if not expression.is_Add else ():
        if (axis := notation.unknowns[names[label]].range) and not holds(label, *bound):
            limit = axis.limit()
            body = _over_labels(expression.xreplace({label: limit[0]}), notation)
            return summed(KroneckerDelta(label, limit[0]) * body, [limit])
    return expression.func(*(_over_labels(each, notation) for each in expression.args))


def _factorised(product: Expr, notation: ModelNotation) -> Expr:
    by_variable = defaultdict(list)
    for factor in sp.Mul.make_args(product) if product != 1 else ():
        name, *others = notation.unknowns_in(factor)
        if others or factor.has(sp.Sum):
            raise NoClosedForm
        by_variable[name].append(factor)
    return sp.Mul(*(E(sp.Mul(*factors)) for factors in by_variable.values()))
