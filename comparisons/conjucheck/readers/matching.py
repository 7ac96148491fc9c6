"""Files of draws as the variables of a problem: their names, shapes, order of entries and weights.

Each file is matched on its own, and gives a list of chains for each variable. The chains of all files are
then brought to one length.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from conjucheck.readers.cells import listed
from conjucheck.readers.draw_files import naming, read_files
from conjucheck.readers.draws import SavedDraws, as_arrays, equally_long
from conjucheck.readers.entries import Entry, arranged, by_variable, variable_key
from conjucheck.readers.weights import (
    LOG_WEIGHT,
    ROLES,
    UNUSED,
    WEIGHT,
    UnclearWeights,
    Weighting,
    looks_like_weights,
    weighting_of,
)
from conjucheck_analytic.distributions.base import Labels, axes_of
from conjucheck_arguments import Array

Shapes = Mapping[str, tuple[int, ...]]
Chains = list[Array]

# A shorter table whose one column has another name is more likely data than draws.
_ROWS_OF_LIKELY_DRAWS = 100
_FEWEST_DRAWS = 4
# What JAGS, brms, Turing and Cobaya save beside the variables. Stan and PyMC end such names with "__".
_BOOKKEEPING = re.compile("deviance|lprior|lp|minuslogpost|(minuslogprior|chi2)(__.*)?")


def read_draws(
    paths: Sequence[Path],
    shapes: Shapes,
    labels: Mapping[str, Labels],
    renames: Mapping[str, str],
    warm_up: int = 0,
    others: Collection[str] = (),
) -> SavedDraws:
    """The chains of all files together, under the names of `shapes`. `renames` maps theirs to ours.

    If the files hold importance weights, their logs are one more variable. `others` are the model's other
    variables, which are no weights whatever they are called.
    """
    for theirs, ours in renames.items():
        if ours not in (*shapes, *ROLES):
            raise ValueError(
                f"--var {theirs}={ours}: the problem has no variable {ours}, only {', '.join(shapes)}. "
                "The file's name comes first, as in --var THEIRS=OURS"
            )
    taken = [ours for ours in renames.values() if ours != UNUSED]
    if len(set(taken)) < len(taken):
        raise ValueError("--var gives two of the file's variables the same name")
    wanted = [*shapes, *(theirs for theirs, ours in renames.items() if ours != UNUSED)]
    chains: dict[str, Chains] = defaultdict(list)
    notes: list[str] = []
    counts = []
    weighted: dict[bool, Path] = {}
    for path, saved in read_files(paths, wanted):
        file = _FileOfDraws(path, saved, shapes, labels, renames, others)
        found = file.chains()
        for name, own in found.items():
            chains[name] += _after_warm_up(path, name, own, warm_up)
        weighted[LOG_WEIGHT in found] = path
        if len(weighted) > 1:
            raise ValueError(f"{weighted[True]} has weights and {weighted[False]} has none; check them apart")
        notes += [*saved.notes, *file.notes]
        counts += [] if saved.divergences is None else [saved.divergences]
    variables = {}
    for name, own in chains.items():
        variables[name], cut = equally_long(own, fill=-np.inf if True in weighted else None)
        notes += cut
    return SavedDraws(
        variables, divergences=sum(counts) if counts else None, notes=tuple(dict.fromkeys(notes))
    )


def _after_warm_up(path: Path, name: str, chains: Chains, warm_up: int) -> Chains:
    draws = min(map(len, chains), default=0) - warm_up
    if draws < _FEWEST_DRAWS:
        raise ValueError(
            f"{path} has {max(draws, 0)} values of {name} in a chain, too few to be draws: "
            f"at least {_FEWEST_DRAWS} are needed"
        )
    return [chain[warm_up:] for chain in chains]


@dataclass(frozen=True)
class _FileOfDraws:
    """One file, held against the variables of the problem."""

    path: Path
    saved: SavedDraws
    shapes: Shapes
    labels: Mapping[str, Labels]
    renames: Mapping[str, str]
    others: Collection[str]
    notes: list[str] = field(default_factory=list)

    def chains(self) -> dict[str, Chains]:
        """Our variables, with counts of repeats written out, or with their log weights."""
        sources = self._sources()
        found = {
            ours: self._chains(theirs, self.shapes[ours], self.labels.get(ours))
            for ours, theirs in sources.items()
        }
        lengths = [list(map(len, chains)) for chains in found.values()]
        if any(each != lengths[0] for each in lengths):
            raise ValueError(f"{self.path}: {', '.join(sources.values())} differ in their chains or draws")
        weighting = self._weighting(sources.values(), lengths[0])
        if weighting is None:
            return found
        if weighting.name != LOG_WEIGHT and weighting.name not in self.renames:
            self.notes.append(weighting.note)
        if weighting.are_counts:
            return {name: weighting.repeated(chains) for name, chains in found.items()}
        return found | {LOG_WEIGHT: weighting.chains}

    @cached_property
    def _variables(self) -> dict[str, list[Entry]]:
        return by_variable([*self.saved.variables, *self.saved.unreadable], [*self.shapes, *self.renames])

    def _sources(self) -> dict[str, str]:
        """The file's name for each of ours."""
        names = [name for name in self._variables if not name.endswith("__")]
        held = listed(names, str) or "no variables"
        for theirs in self.renames.keys() - self._variables.keys():
            raise ValueError(f"{self.path} has no variable {theirs}; it holds {held}")
        free = [name for name in self._variables if name not in self.renames]
        spelt = {variable_key(name): name for name in free if name not in self.shapes}
        sources = {ours: ours if ours in free else spelt.get(variable_key(ours), "") for ours in self.shapes}
        sources |= {ours: theirs for theirs, ours in self.renames.items() if ours in self.shapes}
        missing = [ours for ours, theirs in sources.items() if not theirs]
        if not missing:
            return sources
        if len(sources) == 1 and (only := self._only_variable([name for name in names if name in free])):
            self.notes.append(f"read {only} as {missing[0]}, the only variable on each side")
            return {missing[0]: only}
        raise ValueError(
            f"{self.path} has no draws of {', '.join(missing)}; it holds {held}. "
            f"If one of them is {missing[0]}, say which with --var {shlex.quote(f'THEIRS={missing[0]}')}"
        )

    def _only_variable(self, names: list[str]) -> str | None:
        """The file's one variable, not counting bookkeeping, weights, text, stray entries and copies."""
        arrays = {}
        for name in names:
            if not _BOOKKEEPING.fullmatch(name):
                with suppress(ValueError):
                    arrays[name], _ = self._values(name, None, 0)
        filled = [name for name, values in arrays.items() if not np.isnan(values).all()]
        complete = [name for name in filled if arrays[name].ndim == 2 or arrays[name][0, 0].size > 1]
        candidates = [name for name in complete if not looks_like_weights(name)] or filled
        if not candidates:
            return None
        first = arrays[candidates[0]]
        is_likely = self.saved.from_sampler or first.shape[1] >= _ROWS_OF_LIKELY_DRAWS
        is_alone = all(np.array_equal(arrays[name], first, equal_nan=True) for name in candidates)
        return candidates[0] if is_likely and is_alone else None

    def _weighting(self, used: Collection[str], lengths: list[int]) -> Weighting | None:
        roles = {theirs: role for theirs, role in self.renames.items() if role in (LOG_WEIGHT, WEIGHT)}
        known = {*used, *self.others, *self.renames}
        likely = [name for name in self._variables if name not in known and looks_like_weights(name)]
        # An array with more numbers than there are draws is a vector, such as the weights of a mixture.
        scalars = [name for name in likely if not self._variables[name][0].index]
        names = [
            *roles,
            *(name for name in scalars if np.size(self.saved.variables.get(name, ())) <= sum(lengths)),
        ]
        candidates = {name: self._chains(name, (), None) for name in names}
        for name, chains in candidates.items():
            if list(map(len, chains)) != lengths:
                raise ValueError(f"{self.path}: {name} and the variables differ in their chains or draws")
        try:
            return weighting_of(candidates, {*self._variables, *self.others} - {*names}, roles)
        except UnclearWeights as error:
            options = [shlex.quote(f"{error.name}={role}") for role in (WEIGHT, LOG_WEIGHT, UNUSED)]
            raise ValueError(
                f"{self.path}: {error}. Say what it holds: --var {options[0]} for weights or counts of "
                f"repeats, --var {options[1]} for their logs, or --var {options[2]}"
            ) from None

    def _values(self, name: str, labels: Labels, ndim: int) -> tuple[Array, list[str]]:
        """One variable as (chain, draw, ...), with its entries in the order of our labels; and notes."""
        entries, axes = self._variables[name], axes_of(labels, ndim)
        for entry in entries:
            if entry.column in self.saved.unreadable:
                raise ValueError(self.saved.unreadable[entry.column])
        with naming(self.path):
            columns, notes = arranged(name, entries, axes, by_position=self.saved.by_position)
            arrays = as_arrays({each: self.saved.variables[each] for each in columns.flat}, {name: labels})
            if not columns.ndim:
                return arrays[name], notes
            values = np.stack(list(arrays.values()), axis=-1)
            return values.reshape(values.shape[:-1] + columns.shape), notes

    def _chains(self, name: str, shape: tuple[int, ...], labels: Labels) -> Chains:
        values, notes = self._values(name, labels, len(shape))
        self.notes.extend(notes)
        is_archive = self.path.suffix.lower() == ".npz"
        if shape and values.shape[1:] == shape and is_archive:
            values = values[None]
        if [size for size in values.shape[2:] if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"{self.path}: each draw of {name} has shape {values.shape[2:]}, "
                f"but the problem's has shape {shape}"
            )
        chains, draws = values.shape[:2]
        if chains > draws and is_archive:
            raise ValueError(
                f"{self.path}: {name} has shape {values.shape}, which is {chains:,} chains of {draws:,} "
                "draws. If the draws come first, swap the first two axes"
            )
        values = values.reshape(chains, draws, *shape)
        return np.split(values[0], np.cumsum(self.saved.lengths)[:-1]) if self.saved.lengths else list(values)
