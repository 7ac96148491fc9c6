"""Random numbers that are drawn inside a log density. One draw of them would pass for the model."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pymc.data import MinibatchOp
from pymc.distributions.simulator import SimulatorRV
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from conjucheck.factor_graph.numpy_backend import is_generator

_cleared: WeakKeyDictionary[Any, tuple[Any, ...]] = WeakKeyDictionary()
"""Models found to have no random part, with what they held then. One check asks several times."""


def terms_of(model: Any, values: dict[Any, Any]) -> dict[str, Any]:
    """The log density of each variable and potential, with `values` in place of the variables."""
    try:
        logps = conditional_logp(values, warn_rvs=False)
    except (NotImplementedError, RuntimeError) as error:
        raise ValueError(f"PyMC cannot derive the model's log density: {error}") from None
    potentials = replace_rvs_by_values(model.potentials, rvs_to_values=values) if model.potentials else []
    names = [named.name for named in (*values, *model.potentials)]
    return dict(zip(names, [*logps.values(), *potentials], strict=True))


def refuse_random_parts(model: Any) -> None:
    """Only the log density can tell a stray `.dist()` from a mixture's component, which leaves no trace."""
    state = (*model.basic_RVs, *model.potentials, *model.rvs_to_values.values())
    if _cleared.get(model) == state or _is_plainly_fixed(model):
        return
    values = {rv: rv.type() for rv in model.free_RVs}
    values |= {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    for name, term in terms_of(model, values).items():
        if part := next(random_parts([term]), None):
            raise ValueError(
                f"the log density of {name} has a random part, {part}, so it changes at each evaluation and "
                "has no exact answer. Use the whole data, and give each random quantity a name in the model"
            )
    _cleared[model] = state


def _is_plainly_fixed(model: Any) -> bool:
    """Most models draw nothing but their own variables, from standard distributions."""
    own = {rv.owner for rv in model.basic_RVs if type(rv.owner.op).__module__.startswith("pytensor.tensor")}
    nodes = toposort([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()])
    return all(node in own for node in nodes if any(map(is_generator, node.inputs)))


def random_parts(graphs: Sequence[Any]) -> Iterator[str]:
    for node in toposort(graphs):
        op: Any = getattr(node.op, "core_op", node.op)
        if isinstance(op, MinibatchOp):
            yield "a pm.Minibatch"
        elif isinstance(op, SimulatorRV):
            yield "a pm.Simulator"
        elif isinstance(op, RandomVariable):
            label = node.outputs[-1].name
            yield f"an unnamed {op.name} draw" if label is None else f"the {op.name} draw {label}"
        elif isinstance(op, HasInnerGraph):
            yield from random_parts(op.inner_outputs)
