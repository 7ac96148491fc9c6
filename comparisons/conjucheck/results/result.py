"""The outcome of any check."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from conjucheck_analytic.solution.panels import Panel


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A verdict, a sentence that explains it, and the figures behind it. It is true only for a pass.

    verdict  "pass", "fail" or "inconclusive"
    message  the verdict and its reason, as in "fail: mu is 12% too narrow"
    name     what was checked, such as a problem
    details  the figures, as a dict; each check names its keys
    parts    the Results that this one sums up
    draws    those that compare made, as {variable: array (chain, draw, ...)}
    """

    verdict: Verdict
    message: str
    name: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    parts: tuple["Result", ...] = ()
    _panels: Callable[[], Sequence["Panel"]] = tuple
    draws: Mapping[str, Any] | None = None

    @property
    def log_evidence(self) -> float | None:
        """log p(data), where the check found it."""
        return self.details.get("log_evidence")

    @property
    def _reason(self) -> str:
        return self.message.removeprefix(f"{self.verdict}: ")

    def to_dict(self) -> dict[str, Any]:
        """Plain values that any JSON writer takes."""
        head = {"name": self.name, "verdict": self.verdict.value, "message": self.message}
        parts = {"parts": [part.to_dict() for part in self.parts]} if self.parts else {}
        return {**head, **plain(self.details), **parts}

    def plot(self, ax: Any = None) -> "Figure":
        """Draw on a new figure, or on `ax`: one Axes or an array of them."""
        from conjucheck_analytic.solution.panels import draw

        return draw(panels_of(self), ax)

    def __bool__(self) -> bool:
        """`assert result` must not be a check that cannot fail."""
        return self.verdict == Verdict.PASS

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"<Result {self.message}>"

    def _repr_html_(self) -> str:
        from conjucheck.results.pages import render

        return render("notebook.html", result=self)

    def __getstate__(self) -> dict[str, Any]:
        # Panels are small, and the draws that they are made from are not.
        return {**self.__dict__, "_panels": partial(tuple, self._panels())}


def panels_of(result: Result) -> list["Panel"]:
    """A result's own panels or, if it has none, those of its parts."""
    return list(result._panels()) or [panel for part in result.parts for panel in panels_of(part)]


def conclude(
    verdict: Verdict,
    reason: str,
    *,
    name: str = "",
    details: Mapping[str, Any] | None = None,
    parts: Iterable[Result] = (),
    panels: Callable[[], Sequence["Panel"]] = tuple,
) -> Result:
    """Build a Result. `panels` is called only when someone wants a plot."""
    return Result(verdict, f"{verdict}: {reason}", name, details or {}, tuple(parts), panels)


def combine(
    parts: Iterable[Result], reason: str = "", *, name: str = "", details: Mapping[str, Any] | None = None
) -> Result:
    """One verdict on several checks: any fail is a fail, and a pass needs at least one and all to pass.

    With no `reason`, it gives those of the parts that decide it.
    """
    parts = tuple(parts)
    verdict = Verdict.PASS if parts and all(parts) else Verdict.INCONCLUSIVE
    if any(part.verdict == Verdict.FAIL for part in parts):
        verdict = Verdict.FAIL
    reason = reason or " ".join(
        f"{part.name}: {reason_of(part)}" for part in parts if part.verdict == verdict
    )
    return conclude(verdict, reason, name=name, details=details, parts=parts)


def reworded(result: Result, reason: str, verdict: Verdict | None = None, **details: Any) -> Result:
    """The result with another reason, and with another verdict or further details if they are given."""
    verdict = verdict or result.verdict
    return replace(
        result, verdict=verdict, message=f"{verdict}: {reason}", details={**result.details, **details}
    )


def reason_of(result: Result) -> str:
    """The message without its opening verdict."""
    return result._reason


def plain(value: Any) -> Any:
    """Arrays become lists and NumPy scalars Python ones. JSON has no NaN or infinity, so they become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "__array__"):
        value = value.__array__().tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
