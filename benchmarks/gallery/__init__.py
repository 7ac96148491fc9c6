"""Well-known derivations, each written once right and with its usual slips.

Every module here that defines `DERIVATIONS` takes part.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module

import conjucheck as cc


@dataclass(frozen=True)
class Derivation:
    name: str
    check: Callable[[str | None, int], Callable[..., cc.Result]]
    """Takes a slip, or None, and the seed of the data. Gives the check, with every argument but `seed`."""
    slips: Mapping[str, str]
    """For each slip, what its fail should name: "variable.parameter", or "variable" alone."""

    def is_named(self, slip: str, result: cc.Result) -> bool:
        variable, _, parameter = self.slips[slip].partition(".")
        return any(
            finding["variable"] == variable and parameter in ("", finding.get("parameter"))
            for finding in result.details.get("findings", ())
        )


def derivations() -> dict[str, Derivation]:
    names = (module.name for module in pkgutil.iter_modules(__path__) if module.name != "__main__")
    modules = (import_module(f"{__name__}.{name}") for name in names)
    return {each.name: each for module in modules for each in getattr(module, "DERIVATIONS", ())}
