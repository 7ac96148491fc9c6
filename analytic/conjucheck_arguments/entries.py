"""Which entry of an array an index names: the one rule for `z[2001]`, columns of draws and labelled arrays.

An index that is one of the model's labels is that label, even if it is a number. Any other whole number
is a position. No axis is read both ways: with the labels 1, 2, 3, `p[1]` is the first entry and `p[0]` is
refused. A label that stands twice names neither entry.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import permutations

import numpy as np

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


def label_key(label: str) -> Hashable:
    """What a label means, however it is spelt.

    2001 is 2001.0, and 2020-01-31 is 2020-01-31T00:00:00. Quotes, spaces and letter case do not count, nor
    do the parentheses around the levels of a MultiIndex.
    """
    text = label.strip().strip("'\"")
    if "," in text:
        return tuple(label_key(level) for level in text.strip("()").split(","))
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        # R and spreadsheets write 15 digits.
        return float(f"{float(text):.15g}")
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return "".join(text.split()).casefold()


def places_of(text: str, labels: Sequence[str]) -> list[int]:
    """Where a label stands: as it is spelt, or else by its meaning."""
    if text in labels:
        return [place for place, label in enumerate(labels) if label == text]
    key = label_key(text)
    return [place for place, label in enumerate(labels) if label_key(label) == key]


def split_index(index: str, axes: Axes) -> list[str]:
    """The text in brackets as a part for each axis. A comma inside a label does not end it."""
    parts: list[str] = []
    for labels in axes[:-1]:
        cuts = list(_BETWEEN_INDICES.finditer(index))
        if not cuts:
            break
        spare = cuts[: max(len(cuts) + len(parts) + 2 - len(axes), 1)]
        cut = next((cut for cut in spare[:0:-1] if places_of(index[: cut.start()], labels)), cuts[0])
        parts.append(index[: cut.start()].strip())
        index = index[cut.end() :]
    return [*parts, index.strip()]


def place_of(text: str, labels: Sequence[str], length: int) -> int:
    """The place on one axis that a label or a position names."""
    places = places_of(text, labels)
    if len(places) > 1:
        raise ValueError(f"the label {text} stands at the positions {_listed(places)}; give one of those")
    if places:
        return places[0]
    positions = range(-length, length)
    numbered = ((place, label_key(label)) for place, label in enumerate(labels))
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
    return Counter(theirs) == Counter(ours) or Counter(map(label_key, theirs)) == Counter(
        map(label_key, ours)
    )


def are_positions(labels: Sequence[str]) -> bool:
    return all(label == str(place) for place, label in enumerate(labels))


def order_of(name: str, theirs: Sequence[str], ours: Sequence[str], of: str) -> list[int]:
    """The place of each of our labels among theirs, which must be the same ones. `of` is what has ours."""
    spelling = str if set(theirs) == set(ours) else label_key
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
        if own == wanted or (are_positions(own) and not are_labels(own, wanted)):
            continue
        keys = set(map(label_key, wanted))
        # Dates such as 01/02/2020 may well be ours, in an order that cannot be read off them.
        may_be_dates = any(isinstance(key, datetime) for key in keys) and not all(map(str.isdecimal, own))
        if may_be_dates or not keys.isdisjoint(map(label_key, own)):
            values = values.take(order_of(name, own, wanted, "the exact answer"), axis)
    return values


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:_LABELS_LISTED])) + ", ..." * (len(items) > _LABELS_LISTED)
