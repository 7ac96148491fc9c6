"""What a check found to be wrong, as data.

A check decides from the fields of a Finding and words it last, so no code has to search a message.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_STORED_AS = {"quantity": "parameter", "found": "claimed"}
"""The keys of `details["findings"]` that differ from the names of the fields."""


@dataclass(frozen=True)
class Finding:
    """One fault of a claim or of draws. A field that does not apply is None.

    variable  the one that is wrong, or "" if the fault lies with none in particular
    kind      of a claim: parameter, family, dependence, support, undefined, evidence, term, gradient,
              hessian or unknown; checks of draws add their own, such as shift, spread and shape
    text      the fault in words. Once a message is made, this is the finding's whole sentence in it
    quantity  what was compared: a parameter's name, "mean", "correlation", ...
    found     its value in the claim or in the draws
    right     its exact value
    given     the values of the other variables at which the two were compared
    entry     the index of the wrong entry of the variable
    label     that entry as the user names it, such as "rate[north]"
    other     the second name, where the quantity is of a pair
    margin    the largest difference that rounding or Monte Carlo error explains
    slip      the known mistake that turns the right value into the one found, in words
    remarks   what else helps to read the figures
    comment   a closing clause, such as where the two densities differ
    is_local  whether it may hold only at `given`, so that a message must state those values
    """

    variable: str
    kind: str
    text: str = ""
    quantity: str | None = None
    found: Any = None
    right: Any = None
    given: Mapping[str, Any] | None = None
    entry: tuple[int, ...] | None = None
    label: str | None = None
    other: str | None = None
    margin: float | None = None
    slip: str | None = None
    remarks: tuple[str, ...] = ()
    comment: str | None = None
    is_local: bool = False

    def record(self) -> dict[str, Any]:
        """The fields that apply, as an item of `details["findings"]`."""
        fields = {**vars(self), "remarks": self.remarks or None, "is_local": self.is_local or None}
        return {_STORED_AS.get(name, name): value for name, value in fields.items() if value is not None}
