"""Files of draws as the variables of a problem: their names, shapes and order of entries."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from conjucheck.files.cells import name_key
from conjucheck.files.coda import paired, read_coda
from conjucheck.files.draws import LOG_WEIGHT, as_arrays, in_order
from conjucheck.files.entries import Saved
from conjucheck.files.saved import equally_long, read_saved
from conjucheck_arguments import Array

Shapes = Mapping[str, tuple[int, ...]]

# A shorter table whose one column has another name is more likely data than draws.
_ROWS_OF_LIKELY_DRAWS = 100
_FEWEST_DRAWS = 4
# What JAGS, brms and Turing save beside the variables. Stan and PyMC end such names with two underscores.
_BOOKKEEPING = ("deviance", "lprior", "lp")
_LIKE_WEIGHTS = re.compile(r"[._]?(?:(?:log|ln)[_. ]?(?:w|wt|weights?)|weights?)_*", re.IGNORECASE)


def read_draws(
    paths: Sequence[Path],
    shapes: Shapes,
    labels: Mapping[str, list[str]],
    renames: Mapping[str, str],
    warm_up: int = 0,
) -> Saved:
    """The chains of all files together, under the names of `shapes`. `renames` maps theirs to ours.

    If the files hold weights, those are one more variable.
    """
    for theirs, ours in renames.items():
        if ours not in (*shapes, LOG_WEIGHT):
            raise ValueError(
                f"--var {theirs}={ours}: the problem has no variable {ours}, only {', '.join(shapes)}. "
                "The file's name comes first, as in --var THEIRS=OURS"
            )
    if len(set(renames.values())) < len(renames):
        raise ValueError("--var gives two of the file's variables the same name")
    chains: dict[str, list[Array]] = {name: [] for name in (*shapes, LOG_WEIGHT)}
    notes: list[str] = []
    counts = []
    weighted: dict[bool, Path] = {}
    wanted = {name.casefold() for name in (*shapes, *renames, LOG_WEIGHT)}
    weights = next((theirs for theirs, ours in renames.items() if ours == LOG_WEIGHT), LOG_WEIGHT)
    for path, index in paired(paths):
        saved = read_coda(path, index, wanted) if index else read_saved(path, weights)
        sources, guesses = _sources(path, saved, shapes, renames)
        for ours, theirs in sources.items():
            values = _values(path, saved, theirs, labels.get(ours, []))
            chains[ours].extend(_shaped(path, theirs, values, shapes.get(ours, ()), warm_up))
        weighted[LOG_WEIGHT in sources] = path
        if len(weighted) > 1:
            raise ValueError(
                f"{weighted[True]} has a {LOG_WEIGHT} and {weighted[False]} has none; check them apart"
            )
        if len({(len(chains[ours]), len(chains[ours][-1])) for ours in sources}) > 1:
            raise ValueError(f"{path}: {', '.join(sources.values())} differ in their chains or draws")
        notes += [*saved.notes, *guesses, *_unread_weights(saved, sources)]
        counts += [] if saved.divergences is None else [saved.divergences]
    variables = {}
    for name in sources:
        variables[name], cut = equally_long(chains[name], fill=-np.inf if True in weighted else None)
        notes += cut
    return Saved(variables, divergences=sum(counts) if counts else None, notes=tuple(dict.fromkeys(notes)))


def _unread_weights(saved: Saved, sources: Mapping[str, str]) -> list[str]:
    """Another name may hold weights, their logs or a model's coefficients, so it is not guessed at."""
    unread = [
        name for name in saved.variables if _LIKE_WEIGHTS.fullmatch(name) and name not in sources.values()
    ]
    return [
        f"{name} was not read; if it holds the draws' log weights, say so with --var {name}={LOG_WEIGHT}"
        for name in unread
        if LOG_WEIGHT not in sources
    ]


def _sources(
    path: Path, saved: Saved, shapes: Shapes, renames: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The file's name for each of ours, and a note if it was inferred."""
    names = [name for name in (*saved.variables, *saved.unreadable) if not name.endswith("__")]
    listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20) or "no variables"
    for theirs in renames:
        if theirs not in saved.variables and theirs not in saved.unreadable:
            raise ValueError(f"{path} has no variable {theirs}; it holds {listed}")
    stated = {ours: theirs for theirs, ours in renames.items()}
    kept = {name.casefold(): name for name in names if name not in renames}
    sources = {
        ours: stated.get(ours)
        or (ours if ours in names and ours not in renames else kept.get(ours.casefold()))
        for ours in (*shapes, LOG_WEIGHT)
    }
    weights = {LOG_WEIGHT: theirs} if (theirs := sources.pop(LOG_WEIGHT) or "") else {}
    missing = [ours for ours, theirs in sources.items() if theirs is None]
    if not missing:
        return {ours: str(theirs) for ours, theirs in sources.items()} | weights, []
    whole = [
        name for name in names if name in saved.variables and name not in (*_BOOKKEEPING, *weights.values())
    ]
    if len(shapes) == 1 and whole and _one_variable(saved, whole):
        note = f"read {whole[0]} as {missing[0]}, the only variable on each side"
        return {missing[0]: whole[0], **weights}, [note]
    raise ValueError(
        f"{path} has no draws of {', '.join(missing)}; it holds {listed}. "
        f"If one of them is {missing[0]}, say which with --var THEIRS={missing[0]}"
    )


def _one_variable(saved: Saved, names: list[str]) -> bool:
    """A copy of a variable is no second candidate."""
    first = saved.variables[names[0]]
    likely = saved.from_sampler or first.shape[1] >= _ROWS_OF_LIKELY_DRAWS
    return likely and all(np.array_equal(saved.variables[name], first, equal_nan=True) for name in names)


def _values(path: Path, saved: Saved, name: str, ours: list[str]) -> Array:
    """One variable, with its entries in the order of our labels."""
    if name in saved.unreadable:
        raise ValueError(saved.unreadable[name])
    spelling = {name_key(label): label for label in ours}
    theirs = [
        label if label in ours else spelling.get(name_key(label), label)
        for label in saved.labels.get(name, [])
    ]
    try:
        values = as_arrays({name: saved.variables[name]}, {name: ours})[name]
        return in_order(name, values, [theirs] * (values.ndim - 2), ours)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _shaped(path: Path, name: str, values: Array, shape: tuple[int, ...], warm_up: int) -> Array:
    if shape and values.shape[1:] == shape and path.suffix.lower() == ".npz":
        values = values[None]
    if [size for size in values.shape[2:] if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(
            f"{path}: each draw of {name} has shape {values.shape[2:]}, but the problem's has shape {shape}"
        )
    chains, draws = values.shape[:2]
    if chains > draws and path.suffix.lower() == ".npz":
        raise ValueError(
            f"{path}: {name} has shape {values.shape}, which is {chains:,} chains of {draws:,} draws. "
            "If the draws come first, swap the first two axes"
        )
    if draws - warm_up < _FEWEST_DRAWS or not chains:
        raise ValueError(
            f"{path} has {max(draws - warm_up, 0)} values of {name} in a chain, too few to be draws: "
            f"at least {_FEWEST_DRAWS} are needed"
        )
    return values.reshape(chains, draws, *shape)[:, warm_up:]
