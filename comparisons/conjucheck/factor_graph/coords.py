"""The names that a model gives to the entries of its variables."""

from typing import TYPE_CHECKING

from conjucheck_analytic.distributions.base import Labels
from conjucheck_arguments.labels import label_text

if TYPE_CHECKING:
    import pymc as pm


def labels_of(model: "pm.Model", name: str) -> Labels:
    """The coordinates of a variable's dims as text, or None if it has none."""
    dims = model.named_vars_to_dims.get(name, ())
    axes = tuple([label_text(label) for label in model.coords.get(dim) or ()] for dim in dims)
    if not any(axes):
        return None
    return axes[0] if len(axes) == 1 else axes
