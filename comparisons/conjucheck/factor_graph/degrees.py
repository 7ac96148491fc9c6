"""Reads from a graph whether it is affine in some variables, or quadratic."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import Elemwise

from conjucheck.factor_graph.broadcasting import GATHERS, operation

_SELECTIONS = (*GATHERS, "DimShuffle", "ViewOp", "Split")
_LINEAR_IN_FIRST = (*_SELECTIONS, "Sum", "TrueDiv", "Neg", "Identity")
_LINEAR_IN_ALL = (
    "Add",
    "Sub",
    "Join",
    "MakeVector",
    "IncSubtensor",
    "AdvancedIncSubtensor",
    "AdvancedIncSubtensor1",
)
_PRODUCTS = ("Mul", "Dot", "BatchedDot", "StructuredDot", "Convolve1d")
_EXPONENTIALS = (
    "Exp",
    "Exp2",
    "Expm1",
    "LogAddExp",
    "LogSumExp",
    "Erf",
    "Erfc",
    "Erfcx",
    "Tanh",
    "Softplus",
    "Sigmoid",
)
_ARITHMETIC = ("Add", "Sub", "Neg", "Mul", "TrueDiv", "Reciprocal", "DimShuffle")
_SOFT_MAXIMA = ("Softplus", "LogAddExp", "LogSumExp")
_SOLVES = ("Solve", "SolveTriangular", "CholeskySolve")


def degrees(
    outputs: Sequence[Any], known: Mapping[Any, float], as_linear: Sequence[str] = ()
) -> dict[Any, float]:
    """The degree of each part of the graph as a polynomial, given those `known`: inf if it may be none.

    The operations named `as_linear` keep the degree of their arguments.
    """
    found = dict(known)
    for node in toposort(outputs, blockers=known):
        used = [found.get(variable, 0) for variable in node.inputs]
        if not any(used):
            continue
        if isinstance(node.op, OpFromGraph):
            inner = degrees(
                node.op.inner_outputs, dict(zip(node.op.inner_inputs, used, strict=True)), as_linear
            )
            found.update(
                zip(node.outputs, (inner.get(each, 0) for each in node.op.inner_outputs), strict=True)
            )
        else:
            found.update(
                dict.fromkeys(node.outputs, max(used) if _name(node) in as_linear else _degree(node, used))
            )
    return found


def degree_of(outputs: Sequence[Any], variables: Iterable[Any]) -> float:
    found = degrees(outputs, dict.fromkeys(variables, 1))
    return max((found.get(output, 0) for output in outputs), default=0)


def squares_in(outputs: Sequence[Any], variables: Iterable[Any]) -> list[Any]:
    """The nodes that square an affine function of the variables."""
    found = degrees(outputs, dict.fromkeys(variables, 1))
    return [
        node
        for node in toposort(outputs)
        if found.get(node.outputs[0]) == 2 and found.get(node.inputs[0]) == 1 and _is_square(node)
    ]


def without_factors(graph: Any, variables: Iterable[Any]) -> tuple[Any, Any]:
    """An array as a product: of one that holds the variables, and of a factor that is free of them."""
    found, factor = degrees([graph], dict.fromkeys(variables, 1)), np.float64(1)
    while graph.owner and (name := _name(graph.owner)) in ("Mul", "TrueDiv"):
        inner, *others = sorted(graph.owner.inputs, key=lambda used: not found.get(used))
        if inner.type.broadcastable != graph.type.broadcastable or inner.dtype != "float64":
            break
        graph, factor = inner, reduce(operator.mul if name == "Mul" else operator.truediv, others, factor)
    return graph, factor


def exponent_degree(outputs: Sequence[Any], variable: Any) -> float:
    """The highest degree in the variable of anything that the graph exponentiates."""

    def highest(graphs: Sequence[Any], known: Mapping[Any, float]) -> float:
        # exp(softplus(x)) is 1 + exp(x), so a soft maximum inside an exponent adds no degree.
        result, found = 0.0, degrees(graphs, known, _SOFT_MAXIMA)
        for node in toposort(graphs):
            used = [found.get(each, 0) for each in node.inputs]
            if _name(node) in _EXPONENTIALS and not (_name(node) == "Exp" and _is_log(node.inputs[0])):
                result = max(result, *used)
            elif isinstance(node.op, OpFromGraph) and any(used):
                inner = dict(zip(node.op.inner_inputs, used, strict=True))
                result = max(result, highest(node.op.inner_outputs, inner))
        return result

    return highest(outputs, {variable: 1})


def may_hide_a_bump(term: Any, variable: Any) -> bool:
    """Whether a log density exponentiates a curve, as in exp(−x²): a bump with no foot for a scan to find.

    The log of a Normal tail, which is told by its erfcx, does so too, but it only rises or only falls.
    """
    is_normal_tail = any(_name(node) == "Erfcx" for node in toposort([term]))
    return not is_normal_tail and exponent_degree([term], variable) > 1


def may_spike(outputs: Sequence[Any], variable: Any) -> bool:
    """Whether a curved sum in the variable divides, or is under a log, as in 1/(1 + x⁴).

    That can make a bump of any narrowness, which no probe need meet, and no conjugate family has one. A sum
    with an exponential in it is a matter for `exponent_degree`.
    """
    found = degrees(outputs, {variable: 1})

    def is_ratio(graph: Any) -> bool:
        """Of two affine functions. That only rises or only falls."""
        if found.get(graph, 0) <= 1:
            return True
        name, varying = _name(graph.owner), [each for each in graph.owner.inputs if found.get(each)]
        if len(varying) > 1:
            return name == "TrueDiv" and all(found[each] == 1 for each in varying)
        return name in _ARITHMETIC and is_ratio(varying[0])

    def is_curved_sum(graph: Any) -> bool:
        name = graph.owner and found.get(graph, 0) > 1 and _name(graph.owner)
        if name in ("Add", "Sub"):
            return not (is_ratio(graph) or exponent_degree([graph], variable))
        return name in ("Mul", "Neg", "Sqrt", "Pow", "DimShuffle") and any(
            map(is_curved_sum, graph.owner.inputs)
        )

    for node in toposort(outputs):
        name, (first, *others) = _name(node), node.inputs or [None]
        if name == "Log1p" and not (is_ratio(first) or exponent_degree([first], variable)):
            return True
        is_singular = name in ("Log", "Reciprocal") or (name == "Pow" and not _is_square(node))
        if any(map(is_curved_sum, others if name == "TrueDiv" else [first] * is_singular)):
            return True
    return False


def _name(node: Any) -> str:
    return type(node.op.scalar_op).__name__ if isinstance(node.op, Elemwise) else operation(node)


def _is_log(graph: Any) -> bool:
    """Whether it only adds and subtracts logs, so that its exponential is a plain ratio."""
    name = graph.owner and _name(graph.owner)
    if name in ("Add", "Sub", "Neg", "DimShuffle"):
        return all(map(_is_log, graph.owner.inputs))
    return name in ("Log", "Log1p")


def _is_square(node: Any) -> bool:
    name, (first, *others) = _name(node), node.inputs
    if name == "Pow":
        return bool(get_underlying_scalar_constant_value(others[0], raise_not_constant=False) == 2)
    return name == "Sqr" or (name == "Mul" and others == [first])


def _degree(node: Any, used: list[float]) -> float:
    name, (first, *others) = _name(node), used
    op = getattr(node.op, "core_op", node.op)
    if name in ("Shape", "Shape_i"):
        return 0
    if name == "Second":
        return others[0]
    if name in _PRODUCTS:
        return sum(used)
    if name in _LINEAR_IN_ALL or (name in ("Switch", *_SOLVES) and not first):
        return max(used)
    is_linear = (
        name in _LINEAR_IN_FIRST
        or isinstance(op, CheckAndRaise)
        or (name == "CumOp" and op.mode == "add")
        or (name == "Cast" and node.outputs[0].dtype == "float64")
    )
    if any(others):
        return np.inf
    return first if is_linear else 2 * first if _is_square(node) else np.inf
