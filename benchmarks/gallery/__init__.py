"""Well-known derivations, each written once right and with its usual slips.

Every module here that defines `DERIVATIONS` takes part.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module

import conjucheck as cc

NUDGE = "one part in 10,000"


def nudged(slip: str | None) -> float:
    """The factor on a parameter that the slip `NUDGE` stands for."""
    return 1 + 1e-4 * (slip == NUDGE)


@dataclass(frozen=True)
class Derivation:
    name: str
    check: Callable[[str | None, int], Callable[..., cc.Result]]
    """Takes a slip, or None, and the seed of the data. Gives the check, with every argument but `seed`."""
    slips: Mapping[str, str]
    """For each slip, what its fail should name: "variable.parameter", "variable.a|b" or "variable"."""

    def is_named(self, slip: str, result: cc.Result) -> bool:
        variable, _, parameter = self.slips[slip].partition(".")
        return any(
            finding["variable"] == variable
            and (not parameter or finding.get("parameter") in parameter.split("|"))
            for finding in result.details.get("findings", ())
        )


def derivations() -> dict[str, Derivation]:
    names = (module.name for module in pkgutil.iter_modules(__path__) if module.name != "__main__")
    modules = (import_module(f"{__name__}.{name}") for name in names)
    return {each.name: each for module in modules for each in getattr(module, "DERIVATIONS", ())}
