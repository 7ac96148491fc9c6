"""Labels: putting labelled arguments in the order of the data, and finding the entry that an index names.

Arguments may be dicts, or come from pandas, xarray or an earlier Solution. Labels 0, 1, 2, … only count
positions, and any others must match those of the data.

One rule reads `z[2001]`, the columns of a file of draws, and labelled arrays. An index that is one of the
model's labels is that label, even if it is a number. Any other whole number is a position. No axis is read
both ways: with the labels 1, 2, 3, `p[1]` is the first entry and `p[0]` is refused. A label that stands twice
names neither entry.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import permutations
from typing import Any

import numpy as np

from conjucheck_arguments.carried import CarriedArray, carried, rest_of, root_of

Labels = list[str] | None


def column_labels(table: Any) -> Labels:
    """The column names of a DataFrame, or the name of a Series."""
    if hasattr(table, "columns"):
        return list(map(label_text, table.columns))
    name = getattr(table, "name", None)
    return None if name is None else [str(name)]


def by_column(table: Any, **named: Any) -> tuple[Any, ...]:
    """The columns' labels, and then each argument in their order.

    Where the table names no columns, the first argument that does gives their names.
    """
    labels = column_labels(table)
    stated = [labels, *(axis for value in named.values() for axis in labelled(value)[0])]
    order = next((each for each in stated if each and not _are_positions(each)), None)
    if order and order != labels and _are_positions(sorted(order, key=lambda label: (len(label), label))):
        order = [str(i) for i in range(len(order))]
    return order or labels, *(aligned(name, value, order) for name, value in named.items())


def aligned(name: str, value: Any, labels: Labels) -> Any:
    """A vector or a square matrix with its entries in the order of the labels."""
    axes, numbers = labelled(value)
    named = [axis for axis in axes if not _are_positions(axis) or set(axis) == set(labels or ())]
    if isinstance(value, Mapping):
        numbers = [aligned(name, row, labels) for row in numbers]
    if not (labels and named):
        return numbers
    orders = [order_of(name, axis if axis in named else named[0], labels, "the columns") for axis in axes]
    moved = np.asarray(numbers)[np.ix_(*orders)]
    if not isinstance(value, CarriedArray):
        return moved
    rest, root = np.broadcast_to(rest_of(value), len(value))[orders[0]], root_of(value)
    return carried(moved, labels, rest=rest, root=None if root is None else root[:, orders[0]])


def by_row(data: Any, **named: Any) -> tuple[Any, ...]:
    """Each argument in the order of the data's rows."""
    return tuple(_in_rows(name, value, data) for name, value in named.items())


def row_labels(*columns: Any) -> Labels:
    """The first names that tell the rows apart, and cannot be taken for their positions."""
    for labels in (axes[0] for axes, _ in map(labelled, columns) if axes):
        if len(set(labels)) == len(labels) and set(labels).isdisjoint(map(str, range(len(labels)))):
            return labels
    return None


def _in_rows(name: str, value: Any, data: Any) -> Any:
    if hasattr(value, "axes") and hasattr(data, "axes") and value.axes[0].equals(data.axes[0]):
        return value
    if not (_has_labels(value) and _has_labels(data)):
        return value
    (own, *_), numbers = labelled(value)
    wanted = labelled(data)[0][0]
    if own == wanted or len(own) != len(wanted):
        return numbers
    if not (_are_positions(own) or _are_positions(wanted)):
        return np.asarray(numbers)[order_of(name, own, wanted, "the data's rows")]
    if set(own) == set(wanted):
        raise ValueError(
            f"{name} and the data have the same index in two orders, one of them 0, 1, 2, …, so their rows "
            f"may match by label or by position. Use .loc for the first, or {name}.to_numpy() for the second"
        )
    return numbers


def _has_labels(value: Any) -> bool:
    is_indexed = hasattr(value, "axes") or hasattr(value, "coords")
    return isinstance(value, Mapping) or (is_indexed and value.ndim > 0)


def labelled(value: Any) -> tuple[list[list[str]], Any]:
    """The labels along each axis, from a dict, pandas, xarray or a Solution; and the numbers."""
    if isinstance(value, CarriedArray) and value.labels:
        return [value.labels] * value.ndim, value
    if not _has_labels(value):
        return [], value
    if isinstance(value, Mapping):
        return [list(map(label_text, value))], list(value.values())
    axes = value.axes if hasattr(value, "axes") else map(value.get_index, value.dims)
    return [list(map(label_text, axis)) for axis in axes], value


Axes = Sequence[Sequence[str]]
"""The labels along each axis of an array. An axis without labels has an empty list."""

_BETWEEN_INDICES = re.compile(r",|\]\[")
_LABELS_LISTED = 12


def label_text(label: object) -> str:
    """The levels of a MultiIndex are written as plain values, and not as NumPy's or pandas' types."""
    if isinstance(label, tuple):
        plain = (level.item() if isinstance(level, np.number) else level for level in label)
        return str(tuple(level if isinstance(level, int | float) else str(level) for level in plain))
    return str(label)


def _label_key(label: str) -> Hashable:
    """What a label means, however it is spelt.

    2001 is 2001.0, and 2020-01-31 is 2020-01-31T00:00:00. Quotes, spaces and letter case do not count, nor
    do the parentheses around the levels of a MultiIndex.
    """
    text = label.strip().strip("'\"")
    if "," in text:
        return tuple(_label_key(level) for level in text.strip("()").split(","))
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        # R and spreadsheets write 15 digits.
        return float(f"{float(text):.15g}")
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return "".join(text.split()).casefold()


def _places_of(text: str, labels: Sequence[str]) -> list[int]:
    """Where a label stands: as it is spelt, or else by its meaning."""
    if text in labels:
        return [place for place, label in enumerate(labels) if label == text]
    key = _label_key(text)
    return [place for place, label in enumerate(labels) if _label_key(label) == key]


def split_index(index: str, axes: Axes) -> list[str]:
    """The text in brackets as a part for each axis. A comma inside a label does not end it."""
    parts: list[str] = []
    for labels in axes[:-1]:
        cuts = list(_BETWEEN_INDICES.finditer(index))
        if not cuts:
            break
        spare = cuts[: max(len(cuts) + len(parts) + 2 - len(axes), 1)]
        cut = next((cut for cut in spare[:0:-1] if _places_of(index[: cut.start()], labels)), cuts[0])
        parts.append(index[: cut.start()].strip())
        index = index[cut.end() :]
    return [*parts, index.strip()]


def place_of(text: str, labels: Sequence[str], length: int) -> int:
    """The place on one axis that a label or a position names."""
    places = _places_of(text, labels)
    if len(places) > 1:
        raise ValueError(f"the label {text} stands at the positions {_listed(places)}; give one of those")
    if places:
        return places[0]
    positions = range(-length, length)
    numbered = ((place, _label_key(label)) for place, label in enumerate(labels))
    if any(isinstance(key, int | float) and key in positions and key % length != at for at, key in numbered):
        raise ValueError(f"its labels are numbers, so an index must be one of them: {_listed(labels)}")
    if re.fullmatch("-?[0-9]+", text) and int(text) in positions:
        return int(text) % length
    known = f", or one of the labels {_listed(labels)}" * bool(labels)
    raise ValueError(f"an index is one position from 0 to {length - 1}{known}")


def index_of(index: str, axes: Axes, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The places that the text in brackets names. A row, such as `2` or `2,:`, leaves out the last axes."""
    if not shape:
        raise ValueError("a single number takes no index")
    parts = split_index(index, axes)
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return tuple(place_of(*each) for each in zip(parts, axes, shape, strict=False))


def are_labels(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Whether these are exactly our labels, in any order."""
    return Counter(theirs) == Counter(ours) or Counter(map(_label_key, theirs)) == Counter(
        map(_label_key, ours)
    )


def _are_positions(labels: Sequence[str]) -> bool:
    return all(label == str(place) for place, label in enumerate(labels))


def order_of(name: str, theirs: Sequence[str], ours: Sequence[str], of: str) -> list[int]:
    """The place of each of our labels among theirs, which must be the same ones. `of` is what has ours."""
    spelling = str if set(theirs) == set(ours) else _label_key
    own, wanted = list(map(spelling, theirs)), list(map(spelling, ours))
    if own == wanted:
        return list(range(len(own)))
    places, known = {key: place for place, key in enumerate(own)}, set(wanted)
    if absent := [label for label, key in zip(ours, wanted, strict=True) if key not in places]:
        fault = f"has none for {absent[0]!r}"
    elif extra := [label for label, key in zip(theirs, own, strict=True) if key not in known]:
        fault = f"also has {extra[0]!r}"
    elif not len(own) == len(places) == len(wanted):
        fault = "is in another order, and a label is repeated"
    else:
        return [places[key] for key in wanted]
    raise ValueError(f"{name} must have the same labels as {of}, but it {fault}")


def in_order(name: str, values: np.ndarray, theirs: Axes, ours: Axes) -> np.ndarray:
    """`values`, whose last axes bear `theirs`, with those axes and their entries in the order of `ours`.

    An axis stays as it is if it shares no label with ours, or only counts its entries from 0.
    """
    count = min(len(theirs), len(ours))
    theirs, ours, first = theirs[len(theirs) - count :], ours[len(ours) - count :], values.ndim - count
    if count > 1 and all(theirs) and all(ours):
        same = [[are_labels(own, wanted) for wanted in ours] for own in theirs]
        fitting = (axes for axes in permutations(range(count)) if all(same[a][i] for i, a in enumerate(axes)))
        if axes := next(fitting, None):
            values = values.transpose(*range(first), *(first + axis for axis in axes))
            theirs = [theirs[axis] for axis in axes]
    for axis, (own, wanted) in enumerate(zip(theirs, ours, strict=True), start=first):
        if own == wanted or (_are_positions(own) and not are_labels(own, wanted)):
            continue
        keys = set(map(_label_key, wanted))
        # Dates such as 01/02/2020 may well be ours, in an order that cannot be read off them.
        may_be_dates = any(isinstance(key, datetime) for key in keys) and not all(map(str.isdecimal, own))
        if may_be_dates or not keys.isdisjoint(map(_label_key, own)):
            values = values.take(order_of(name, own, wanted, "the exact answer"), axis)
    return values


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:_LABELS_LISTED])) + ", ..." * (len(items) > _LABELS_LISTED)
