"""What was derived for one variable, before it is worded or run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp
from sympy import Expr

from conjucheck.symbolic.coefficients import Parts
from conjucheck.symbolic.densities import SymbolicTerm
from conjucheck.symbolic.forms import StandardForm
from conjucheck.symbolic.notation import ModelNotation
from conjucheck.symbolic.sums import renamed


@dataclass(frozen=True, eq=False)
class Derivation:
    """It has a standard `form`, or else the `log_density` that each term of the model adds."""

    name: str
    notation: ModelNotation
    terms: Mapping[str, SymbolicTerm]
    form: StandardForm | None = None
    log_density: Parts = field(default_factory=dict)
    remark: str = ""
    """Why it has no form, if there is more to say."""

    @property
    def sums(self) -> Mapping[str, Parts]:
        return self.form.sums if self.form else {"": self.log_density}

    @cached_property
    def parameters(self) -> dict[str, Expr]:
        totals = {key: sp.Add(*parts.values()) for key, parts in self.sums.items()}
        found = self.form.to_parameters(**totals) if self.form else {}
        return {key: renamed(x, self.notation, self.indices(key)) for key, x in found.items()}

    @property
    def formulas(self) -> list[Expr]:
        return list((self.parameters or self.log_density).values())

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return tuple(each for each in self.notation.unknowns_in(*self.formulas) if each != self.name)

    def inner_indices(self, key: str) -> tuple[sp.Symbol, ...]:
        """Of a sum or a parameter that is a vector or a matrix."""
        return self.form.inner.get(key, ()) if self.form else ()

    def indices(self, key: str) -> tuple[sp.Symbol, ...]:
        return (*(self.form.indices if self.form else ()), *self.inner_indices(key))

    def with_added(self, term: str, added: Mapping[str, Expr]) -> "Derivation":
        """That of someone who had more of a term's parts than there is."""
        sums = {
            key: {**parts, term: parts.get(term, 0) + added.get(key, 0)} for key, parts in self.sums.items()
        }
        return replace(self, form=self.form and replace(self.form, sums=sums))
