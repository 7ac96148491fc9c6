"""Tells whether two models are written alike in some part, by hashing their graphs (a Merkle tree).

Equal signatures mean the same operations on the same numbers and names. Graphs that are equal only by algebra
differ, which can cause a refusal but no wrong number.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from scipy.sparse import issparse

from conjucheck.factor_graph.numpy_backend import is_generator, name_of, numpy_function

_SYMMETRIC = {"normal", "multivariate_normal", "studentt", "t", "laplace", "cauchy", "logistic"}
"""Families whose last two parameters are a location and a spread, which mean the same in each."""
_PRODUCTS = {"Mul", "Dot"}
_SHAPING = {"Alloc", "Cast", "Identity", "SpecifyShape", "TensorFromXTensor", "ViewOp", "XTensorFromTensor"}
"""Operations that keep the value of each entry in its place."""
_PICKING = {"AdvancedSubtensor", "AdvancedSubtensor1", "DimShuffle", "Index", "Reshape", "Subtensor"}
"""Those that keep it only if all entries are the same."""
_ITSELF = 0


class Signatures:
    """Of graphs whose unknowns are the keys of `names`."""

    def __init__(self, graphs: Sequence[Variable], names: Mapping[Variable, Hashable]) -> None:
        self._found = {variable: hash(name) for variable, name in names.items()}
        for node in toposort(graphs, blockers=list(names)):
            if any(used in self._found for used in node.inputs):
                inputs = tuple(map(self.of, node.inputs))
                for i, output in enumerate(node.outputs):
                    self._found.setdefault(output, hash((node.op, i, inputs)))

    def of(self, graph: Variable) -> int:
        """A part that holds no unknown counts by its value, be it a constant or a `pm.Data`."""
        if graph in self._found:
            return self._found[graph]
        if is_generator(graph):
            return 0
        value = graph.data if isinstance(graph, Constant) else numpy_function([], [graph])()[0]
        value = np.asarray(value.toarray() if issparse(value) else value)
        is_number = value.dtype.kind in "biuf"
        return hash((value.shape, value.astype(float).tobytes()) if is_number else repr(value))


def role_of(variable: Variable, sinks: Sequence[Variable], unknowns: Sequence[Variable]) -> Hashable:
    """How a free variable enters each of the `sinks`, which hold the likelihood.

    That is its way through the graph, less what is only added to it and the effects that it only scales. So
    an intercept or a noise scale keeps its role when a slope, a standardised effect, a group effect or
    heavier tails are added. It loses it when it is rescaled, or passes through another link.
    """
    nodes = list(toposort(sinks))
    others = Signatures([used for node in nodes for used in node.inputs], {rv: rv.name for rv in unknowns})
    found: tuple[int | None, ...] = ()
    for effects in (_effects(nodes, {variable, *sinks}), set[Variable]()):
        roles = {variable: _ITSELF}
        for node in nodes:
            held = {i: roles[used] for i, used in enumerate(node.inputs) if used in roles}
            outputs = [output for output in node.outputs if not is_generator(output)]
            is_effect, is_free = bool(effects.intersection(outputs)), not set(outputs) & set(sinks)
            location = len(node.inputs) - 2
            if is_free and _family(node) in _SYMMETRIC and location in held and (is_effect or len(held) == 1):
                # Such a variable is its location plus noise.
                roles |= dict.fromkeys(outputs, held[location])
            elif held and not (is_effect and _is_scaling(node)) and _kind(node) not in ("Shape", "Shape_i"):
                roles |= dict.fromkeys(outputs, _role_after(node, held, others, not variable.type.ndim))
        found = tuple(map(roles.get, sinks))
        # A variable that does nothing but scale effects has that for its role.
        if any(role is not None for role in found):
            break
    return found


def _role_after(node: Apply, held: Mapping[int, int], others: Signatures, is_scalar: bool) -> int:
    """`held` has the roles of the inputs that hold the variable, by their places."""
    kind, roles = _kind(node), sorted(held.values())
    if family := _family(node):
        places = [str(i - len(node.inputs)) for i in held]
        return hash(("" if family in _SYMMETRIC else family, *places, *held.values()))
    if kind == "Add" or (kind == "Sub" and list(held) == [0]):
        return roles[0] if len(roles) == 1 else hash(tuple(roles))
    keeps_places = kind in _SHAPING or getattr(node.op, "is_left_expand_dims", False)
    if list(held) == [0] and (keeps_places or (is_scalar and roles == [_ITSELF] and kind in _PICKING)):
        return roles[0]
    inputs = [("held", held[i]) if i in held else ("", others.of(x)) for i, x in enumerate(node.inputs)]
    return hash((node.op, *(sorted(inputs) if kind == "Mul" else inputs)))


def _effects(nodes: Sequence[Apply], excepted: Collection[Variable]) -> set[Variable]:
    """Free variables that may well be 0, and the products that would vanish with them."""
    found = set[Variable]()
    for node in nodes:
        is_product = _kind(node) in (*_PRODUCTS, *_SHAPING, *_PICKING) and found.intersection(node.inputs)
        if is_product or _family(node) in _SYMMETRIC:
            found.update(each for each in node.outputs if each not in excepted and not is_generator(each))
    return found


def _is_scaling(node: Apply) -> bool:
    return _kind(node) in _PRODUCTS or bool(_family(node))


def _kind(node: Apply) -> str:
    op = getattr(node.op, "core_op", node.op)
    return name_of(getattr(op, "scalar_op", op))


def _family(node: Apply) -> str:
    """Of a random variable. It is empty for any other operation."""
    op = getattr(node.op, "core_op", node.op)
    return (getattr(op, "name", None) or str(op)) if any(map(is_generator, node.inputs)) else ""
