"""What `conjucheck run` prints: once what a pass means, and then a short row for each check."""

from typing import Any

from conjucheck.cli.output import verdict_line
from conjucheck.results.result import Result

_OF_PROBLEMS = (
    "A problem passes if its exact answer obeys Bayes' rule and the sampler's draws match it.\n"
    "Its row gives the error ruled out: 0.04 sd is 0.04 posterior sds in a mean, and 4% in a spread."
)
_OF_EQUIVALENCES = (
    "An equivalence passes if the mode and the penalised fit agree. Its row gives their largest gap."
)


def heading(has_problems: bool, has_equivalences: bool) -> str:
    return "\n".join([*[_OF_PROBLEMS] * has_problems, *[_OF_EQUIVALENCES] * has_equivalences, ""])


def row(result: Result, width: int) -> Any:
    """Anything but a pass keeps its whole reason."""
    return verdict_line(result, width, _ruled_out(result.details) if result else "")


def _ruled_out(details: Any) -> str:
    if details.get("known_outcome"):
        return f"Bayes' rule only; NUTS, which is known to get it wrong: {details['nuts']}"
    if "relative_gap" in details:
        return f"{details['relative_gap']:.0e}" if details["relative_gap"] else "0"
    diverged = details["divergences"]
    return f"{details['bound']:g} sd" + f", {diverged:,} divergence{'s' * (diverged > 1)}" * bool(diverged)
