"""The weights that come with draws: which variable holds them, and whether they count repeats.

A Metropolis chain that is saved as its distinct states, each with the number of steps that it stayed, is
written out in full. The judge then sees the chain as it ran, with its autocorrelation. Any other weights
are importance weights.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from conjucheck.readers.sources import MAX_BYTES
from conjucheck_arguments import Array

LOG_WEIGHT = ".log_weight"
"""The variable that holds the draws' log weights, as R's posterior names it."""
WEIGHT, UNUSED = ".weight", ".unused"
ROLES = (LOG_WEIGHT, WEIGHT, UNUSED)
"""What a user may say that a variable is."""

_KIND = "(?:importance|imp|sample|posterior|particle|(?:un)?normali[sz]ed|norm)?"
_LOGS = re.compile(rf"{_KIND}(?:log|ln|l){_KIND}(?P<of>w|wts?|wgts?|weights?)|weights?log")
_PLAIN = re.compile(rf"{_KIND}(?:wts?|wgts?|weights?)|multiplicity|n?repeats")
# These are as often something else, so their values can only show that they are no weights.
_VAGUE = re.compile("w|counts?|freq")
# Cobaya and GetDist always write `weight`, and then this.
_AFTER_COBAYAS_WEIGHT = "minuslogpost"
# Weights that were saved to four digits still add up to 1, or agree with their logs, this closely.
_SAVED_TO = 1e-3


class UnclearWeights(ValueError):
    """`name` looks like weights, but cannot be taken for them unless the user says so."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(
            f"{name} is no variable of the model and looks like the draws' weights, but {reason}"
        )
        self.name = name


@dataclass(frozen=True)
class Weighting:
    name: str
    chains: list[Array]
    """Counts of repeats if `are_counts`, and else log weights."""
    are_counts: bool = False

    @property
    def note(self) -> str:
        if self.are_counts:
            return f"repeated each draw as often as its {self.name} says"
        return f"weighted the draws by {self.name}"

    def repeated(self, chains: Iterable[Array]) -> list[Array]:
        pairs = list(zip(chains, self.chains, strict=True))
        size = sum(counts.sum() * chain[:1].nbytes for chain, counts in pairs)
        if size > MAX_BYTES:
            raise ValueError(
                f"repeated as {self.name} says, the draws take {size / 1e9:.1f} GB, "
                f"and the limit is {MAX_BYTES / 1e9:g} GB"
            )
        return [np.repeat(chain, counts.astype(np.intp), axis=0) for chain, counts in pairs]


def looks_like_weights(name: str) -> bool:
    return any(pattern.fullmatch(_letters(name)) for pattern in (_LOGS, _PLAIN, _VAGUE))


def weighting_of(
    candidates: Mapping[str, Sequence[Array]],
    names: Collection[str],
    stated: Mapping[str, str],
) -> Weighting | None:
    """The weights among `candidates`, each of which has a number for each draw of each chain.

    `names` are all the other variables, and `stated` gives the role of some candidates.
    """
    found = [
        _weighting(name, list(chains), names, stated.get(name))
        for name, chains in candidates.items()
        if name in stated or not _VAGUE.fullmatch(_letters(name)) or np.all(np.concatenate(chains) >= 0)
    ]
    found.sort(key=lambda each: (each.name not in stated, not each.are_counts))
    for other in found[1:]:
        if not all(
            np.allclose(*pair, _SAVED_TO, _SAVED_TO)
            for pair in zip(_scaled(found[0]), _scaled(other), strict=True)
        ):
            raise UnclearWeights(other.name, f"{found[0].name} holds other weights")
    return next(iter(found), None)


def _weighting(name: str, chains: list[Array], names: Collection[str], role: str | None) -> Weighting:
    logs = _LOGS.fullmatch(_letters(name))
    if role == LOG_WEIGHT or (logs and not role):
        if not role and not name.startswith(".") and logs and logs["of"] in map(_letters, names):
            raise UnclearWeights(name, f"it may as well be the log of {logs['of']}")
        return Weighting(name, chains)
    values = np.concatenate(chains)
    if not np.all(np.isfinite(values) & (values >= 0)) or not all(map(np.any, chains)):
        raise UnclearWeights(name, "weights are finite, never negative and not all zero")
    are_integers = bool(np.all(values % 1 == 0))
    are_shares = np.isclose([values.sum(), np.mean([chain.sum() for chain in chains])], 1, _SAVED_TO).any()
    # In any real chain some state is left at the first try.
    is_evident = (are_integers and values.min() <= 1) or are_shares or np.ptp(values) == 0
    is_declared = (
        role or name.startswith(".") or "importance" in name.lower() or _AFTER_COBAYAS_WEIGHT in names
    )
    if not is_declared and (_VAGUE.fullmatch(_letters(name)) or not is_evident):
        raise UnclearWeights(name, "it may as well be a quantity that was saved with them")
    if are_integers and np.ptp(values):
        return Weighting(name, chains, are_counts=True)
    with np.errstate(divide="ignore"):
        return Weighting(name, [np.log(chain) for chain in chains])


def _scaled(weighting: Weighting) -> list[Array]:
    """The weights of each chain over its largest."""
    with np.errstate(all="ignore"):
        return [
            chain / chain.max() if weighting.are_counts else np.exp(chain - chain.max())
            for chain in weighting.chains
        ]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
