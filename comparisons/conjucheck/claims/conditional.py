"""One entry of a claim: a distribution, or a function of earlier variables that returns one."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from warnings import catch_warnings

import numpy as np
from scipy import special

from conjucheck.claims.named import NamedDistribution, OutOfRange, call_text, stacked
from conjucheck.claims.reading import as_named, is_distribution
from conjucheck.user_code import Raised, as_arguments, call
from conjucheck_analytic.distributions.bayes_net import Conditional, Held, Points
from conjucheck_arguments import Array

_FEW = 6
_OUT_OF_DOMAIN = (ValueError, ArithmeticError, LookupError)
_OUT_OF_FLOATS = (FloatingPointError, OverflowError, special.SpecialFunctionError)


@dataclass(frozen=True)
class FunctionOf:
    """A function whose `parents` no signature could list, as one of them may be called `z[3]`."""

    parents: Sequence[str]
    function: Callable[..., Any]

    def __call__(self, **given: Array) -> Any:
        return self.function(**given)


class ClaimedConditional(Conditional):
    """All is NaN where the function has no valid distribution to return, as for an impossible argument."""

    def __init__(self, name: str, entry: Any, example: Points, later: Sequence[str]) -> None:
        """`example` is one point of the earlier variables, and `later` names the rest."""
        self._title = f"the claim for {name}"
        is_function = not is_distribution(entry)
        self._written: Callable[..., Any] = entry if is_function else lambda: entry
        self._discrete_parents = {k for k, values in example.items() if values.dtype.kind in "iu"}
        self.parents = tuple(arguments_of(name, entry, example, later) if is_function else ())
        self.example = self._first_distribution(
            {k: example[k][0] for k in self.parents}, "returns" if is_function else "is"
        )
        self._example = self.example.conditional()
        self._latest: tuple[bytes | None, NamedDistribution | None] = None, None
        self.shape, self.discrete = self._example.shape, self._example.discrete
        self.constraint = self._example.constraint

    def distribution_at(self, point: Mapping[str, Array]) -> NamedDistribution | None:
        key = b"".join(np.asarray(point[name], dtype=np.float64).tobytes() for name in self.parents)
        # A Gibbs step is asked about one state many times in a row.
        if key != self._latest[0]:
            found = self._attempt(point)
            self._latest = key, None if isinstance(found, Exception) else found
        return self._latest[1]

    def error_at(self, point: Mapping[str, Array]) -> Exception | None:
        """Why the function has no distribution to return here, if it has none."""
        found = self._attempt(point)
        if isinstance(found, Exception):
            return found
        return None if found.valid else _out_of_range(found)

    def loses_precision(self, point: Mapping[str, Array]) -> bool:
        """Whether the function underflows or overflows here."""
        try:
            with special.errstate(underflow="raise", overflow="raise"):
                self._call({name: point[name] for name in self.parents}, out_of_range="raise")
        except Raised as error:
            return isinstance(error.__cause__, _OUT_OF_FLOATS)
        return False

    def _attempt(self, point: Mapping[str, Array]) -> NamedDistribution | Exception:
        try:
            found = self._call({name: point[name] for name in self.parents})
        except Raised as error:
            if not isinstance(error.__cause__, _OUT_OF_DOMAIN):
                raise
            return error
        if found.discrete != self.discrete:
            raise ValueError(f"{self._title} is discrete for some arguments, and not for others")
        if found.shape != self.shape:
            return ValueError(f"its shape is {found.shape}, not {self.shape}")
        # SciPy refuses bad multivariate parameters by itself, except for NaN; scalar ones give NaN later.
        return found if found.entrywise or found.valid else _out_of_range(found)

    def logpdf(self, values: Array, given: Points) -> Array:
        return self._gather(
            (len(values),), given, lambda conditional, rows: conditional.logpdf(values[rows], {})
        )

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._gather(
            (n, *self.shape), given, lambda conditional, rows: conditional.sample(len(rows), rng, {})
        )

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        shape = (len(values), len(self.entries))
        return self._gather(
            shape, given, lambda conditional, rows: conditional.to_normal(values[rows], rng, {})
        )

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.sample(len(z), rng, given)

    def _gather(
        self, shape: tuple[int, ...], given: Points, method: Callable[[Conditional, Any], Array]
    ) -> Array:
        result = np.full(shape, np.nan)
        for conditional, rows in self._groups(shape[0], {name: given[name] for name in self.parents}):
            if len(rows):
                result[rows] = method(conditional, rows)
        return result

    def _groups(self, n: int, parents: Points) -> Iterator[tuple[Conditional, np.ndarray]]:
        if not parents or not n:
            yield self._example, np.arange(n)
            return
        table = np.concatenate([values.reshape(n, -1) for values in parents.values()], axis=1)
        if np.all(table == table[0]):
            found = self.distribution_at({name: values[0] for name, values in parents.items()})
            yield from [(found.conditional(), np.arange(n))] if found and found.valid else []
            return
        whole = self._all_at_once(parents, table) if n > _FEW else None
        for found, rows in [(whole, np.arange(n))] if whole else self._one_by_one(parents, table):
            found, rows = _valid_rows(found, rows)
            if len(rows):
                yield found.conditional(), rows

    def _all_at_once(self, parents: Points, table: Array) -> NamedDistribution | None:
        """One call on arrays, trusted only if it agrees with separate calls.

        Those are at the ends, the extremes and each value of the discrete parents.
        A function written for one point may sum over the batch, or pair it with a vector of its length.
        """
        if not (self.example.entrywise and self.example.stacks):
            return None
        n, ndim = len(table), len(self.shape)
        checked = {0, n // 2, n - 1, int(table.min(axis=1).argmin()), int(table.max(axis=1).argmax())}
        if discrete := [parents[name].reshape(n, -1) for name in parents if name in self._discrete_parents]:
            checked.update(np.unique(np.hstack(discrete), axis=0, return_index=True)[1].tolist())
            if 2 * len(checked) > n:
                return None
        singles = {
            i: self.distribution_at({name: values[i] for name, values in parents.items()}) for i in checked
        }
        known = {i: single for i, single in singles.items() if single}
        for points_last in (False, True):
            try:
                arrays = {name: _laid_out(values, ndim, points_last) for name, values in parents.items()}
                found = self._call(arrays)
                full = (*self.shape, n) if points_last else (n, *self.shape)
                columns = {k: np.broadcast_to(value, full) for k, value in found.parameters.items()}
            except ValueError:  # The function was not written for arrays.
                continue
            columns = {k: np.moveaxis(value, -1, 0) if points_last else value for k, value in columns.items()}
            if len(known) > 1 and all(
                single.family == found.family
                and all(
                    np.allclose(columns[k][i], v, rtol=1e-12, atol=0) for k, v in single.parameters.items()
                )
                for i, single in known.items()
            ):
                return replace(found, parameters=columns, shape=self.shape)
        return None

    def _one_by_one(self, parents: Points, table: Array) -> Iterator[tuple[NamedDistribution, np.ndarray]]:
        """One call for each distinct point; distributions of one family are then stacked."""
        _, firsts, kinds = np.unique(table, axis=0, return_index=True, return_inverse=True)
        members = np.split(
            np.argsort(kinds.ravel(), kind="stable"), np.cumsum(np.bincount(kinds.ravel()))[:-1]
        )
        families: dict[str, list[tuple[NamedDistribution, np.integer]]] = {}
        for first, rows in zip(firsts, members, strict=True):
            found = self.distribution_at({name: values[first] for name, values in parents.items()})
            if found and found.stacks and len(rows) <= _FEW:
                families.setdefault(found.family, []).extend((found, row) for row in rows)
            elif found:
                yield found, rows
        for pairs in families.values():
            yield stacked([found for found, _ in pairs]), np.array([row for _, row in pairs])

    def _call(
        self, arguments: Mapping[str, Array], out_of_range: Literal["ignore", "raise"] = "ignore"
    ) -> NamedDistribution:
        copies = as_arguments(arguments, self._discrete_parents)
        # The function's warnings would be about far points that the user never chose.
        with (
            np.errstate(all="ignore", under=out_of_range, over=out_of_range),
            catch_warnings(action="ignore"),
        ):
            return call(self._title, lambda: as_named(self._written(**copies)))

    def _first_distribution(self, arguments: Mapping[str, Array], verb: str) -> NamedDistribution:
        subject = self._title
        with np.errstate(all="ignore"):
            returned = call(subject, self._written, **as_arguments(arguments, self._discrete_parents))
        try:
            found = as_named(returned)
        except (TypeError, OutOfRange) as error:
            raise ValueError(f"{subject} {'is' if verb == 'is' else 'returns what is'} {error}") from None
        if not found.valid:
            raise ValueError(f"{subject} {verb} {call_text(found)}, whose parameters are out of range")
        return found


def distribution_of(conditional: Conditional, point: Mapping[str, Array]) -> NamedDistribution | None:
    """As the user wrote it, if they did."""
    if isinstance(conditional, Held):
        return distribution_of(conditional.conditional, {**conditional.given, **point})
    return conditional.distribution_at(point) if isinstance(conditional, ClaimedConditional) else None


def arguments_of(name: str, function: Any, earlier: Collection[str], later: Sequence[str]) -> list[str]:
    """The earlier variables that the function names. Any other argument needs a default."""
    if isinstance(function, FunctionOf):
        return list(function.parents)
    parents = []
    for argument in inspect.signature(function).parameters.values():
        if argument.kind is argument.VAR_KEYWORD:
            parents += [other for other in earlier if other not in parents]
        elif argument.name in earlier:
            parents.append(argument.name)
        elif argument.default is argument.empty and argument.kind is not argument.VAR_POSITIONAL:
            if argument.name in later and argument.name != name:
                raise ValueError(
                    f"the claim for {name} takes {argument.name}, so {argument.name} must come first. "
                    "If these are separate Gibbs steps, check each in its own call of verify_conditional"
                )
            raise ValueError(
                f"the claim for {name} takes {argument.name}, which is not an earlier variable; "
                f"it may take {', '.join(earlier) or 'none'}"
            )
    return parents


def _out_of_range(found: NamedDistribution) -> ValueError:
    return ValueError(f"the parameters of {call_text(found)} are out of range")


def _laid_out(values: Array, ndim: int, points_last: bool) -> Array:
    if points_last:
        return np.moveaxis(values, 0, -1)
    return values.reshape(len(values), *[1] * (ndim + 1 - values.ndim), *values.shape[1:])


def _valid_rows(found: NamedDistribution, rows: np.ndarray) -> tuple[NamedDistribution, np.ndarray]:
    """SciPy will not draw from any of a stack if one row's parameters are out of range."""
    if not found.entrywise:
        return found, rows
    if not found.stacks or all(value.ndim <= len(found.shape) for value in found.parameters.values()):
        return found, rows if found.valid else rows[:0]
    with np.errstate(all="ignore"):
        low, _ = found.support()
    valid = ~np.isnan(low).reshape(len(rows), -1).any(axis=1)
    return found.changed(**{name: value[valid] for name, value in found.parameters.items()}), rows[valid]
