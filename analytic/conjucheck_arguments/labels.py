"""Labelled arguments are put in the order of the data, or refused. Labels 0, 1, 2, … are only positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjucheck_arguments.carried import CarriedArray, carried, rest_of, root_of
from conjucheck_arguments.entries import are_positions, label_text, order_of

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
    order = next((each for each in stated if each and not are_positions(each)), None)
    if order and order != labels and are_positions(sorted(order, key=lambda label: (len(label), label))):
        order = [str(i) for i in range(len(order))]
    return order or labels, *(aligned(name, value, order) for name, value in named.items())


def aligned(name: str, value: Any, labels: Labels) -> Any:
    """A vector or a square matrix with its entries in the order of the labels."""
    axes, numbers = labelled(value)
    named = [axis for axis in axes if not are_positions(axis) or set(axis) == set(labels or ())]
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
    if not (are_positions(own) or are_positions(wanted)):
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
