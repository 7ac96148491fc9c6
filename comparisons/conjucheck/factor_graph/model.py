"""The way in for every PyMC model: what is refused here is refused by every call.

That includes random numbers that are drawn inside a log density, as one draw of them would pass for the
model.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.simulator import SimulatorRV
from pymc.distributions.transforms import _default_transform
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import IntervalTransform
from pymc.logprob.utils import replace_rvs_by_values
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.random.op import RandomVariable

from conjucheck.factor_graph.numpy_backend import is_generator
from conjucheck.factor_graph.rewrites import has_dims
from conjucheck_analytic.distributions.base import Labels
from conjucheck_arguments import Array
from conjucheck_arguments.labels import label_text


class NoTarget(ValueError):
    """The model has a discrete variable or no gradient, so it is no smooth density on one vector."""


def checked_model(model: Any) -> Any:
    if not isinstance(model, pm.Model):
        raise ValueError(f"model must be a pm.Model, but it is of type {type(model).__name__}")
    if not model.free_RVs:
        raise ValueError("model has no free variables: with no unobserved variable, it has no posterior")
    refuse_random_parts(model)
    return model


def is_discrete(rv: Any) -> bool:
    """Whether its values are whole numbers. A truncated or censored count may have a float dtype."""
    match op := getattr(rv.owner, "op", None):
        case TruncatedRV() if rv.dtype.startswith("float"):
            return op.base_rv_op.dtype.startswith("int") if hasattr(op.base_rv_op, "dtype") else False
        case CensoredRV():
            return is_discrete(rv.owner.inputs[0])
        case MixtureRV():
            return all(map(is_discrete, rv.owner.inputs[2:]))
    return not rv.dtype.startswith("float")


def continuous_model(model: Any, purpose: str) -> Any:
    model = checked_model(model)
    if discrete := [rv.name for rv in model.free_RVs if is_discrete(rv)]:
        raise NoTarget(
            f"{purpose} needs a model with continuous variables only, but {', '.join(discrete)} is discrete. "
            "Sum it out, or fix its value with pm.do"
        )
    return model


def gradient_of(logp: Any, values: Any) -> Any:
    try:
        return pt.grad(logp, values, disconnected_inputs="ignore")
    except (MethodNotDefined, NotImplementedError, NullTypeGradError) as error:
        raise NoTarget(f"model must have a gradient, but PyTensor found none ({error})") from None


def support_transforms(model: Any) -> dict[Any, Any]:
    """For each free variable, the transform whose range is its support, or None if that is unbounded.

    A log density alone knows nothing of an ordering or a simplex, and switching a transform off does not
    widen the support.
    """
    return {
        rv: None if is_discrete(rv) else model.rvs_to_transforms[rv] or _default_transform(rv.owner.op, rv)
        for rv in model.free_RVs
    }


def round_trip(rv: Any, transform: Any) -> Any:
    """The variable, sent through its transform and back. Only a value in the transform's range returns."""
    position = transform.forward(rv, *rv.owner.inputs)
    if isinstance(transform, IntervalTransform) and not has_dims(rv):
        # The way back from a far bound would lose the digits of a small value.
        return pt.where(pt.isnan(position), np.nan, rv)
    return transform.backward(position, *rv.owner.inputs)


def comes_back(values: Array, trips: Array) -> np.ndarray:
    """For each row of entries."""
    return (
        np.abs(trips - values).max(axis=1, initial=0) <= 1e-4 * np.abs(values).max(axis=1, initial=0) + 1e-12
    )


def unscaled(rv: Any) -> Any:
    """`total_size` scales the likelihood of the old data, and is no part of the distribution of new data."""
    return rv.owner.inputs[0] if isinstance(rv.owner.op, MinibatchRandomVariable) else rv


def is_flat(rv: Any) -> bool:
    return isinstance(getattr(rv.owner.op, "core_op", rv.owner.op), (pm.Flat, pm.HalfFlat))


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


def without_draws(graph: Any) -> Any:
    """A draw may be there only to lend its shape."""
    if not any(random_parts([graph])):
        return graph
    return rewrite_graph(clone_replace(graph), ("ShapeOpt", "canonicalize"), clone=False)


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


if TYPE_CHECKING:
    import pymc as pm


def labels_of(model: "pm.Model", name: str) -> Labels:
    """The coordinates of a variable's dims as text, or None if it has none."""
    dims = model.named_vars_to_dims.get(name, ())
    axes = tuple([label_text(label) for label in model.coords.get(dim) or ()] for dim in dims)
    if not any(axes):
        return None
    return axes[0] if len(axes) == 1 else axes
