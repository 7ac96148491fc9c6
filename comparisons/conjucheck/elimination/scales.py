"""A conjugate variable that scales a Gaussian's precision, as in a Normal-Gamma or a Normal-Wishart.

The Gaussian's mean is then free of it. With the Gaussian held at that mean, the scale has its own family, and
integrating the Gaussian out takes ½ from its shape for each entry that it scales.
"""

from dataclasses import dataclass

import numpy as np

from conjucheck.elimination.conjugate import ConjugateVariable
from conjucheck.elimination.gaussian import Gaussian, Solved
from conjucheck.elimination.terms import Batch, owners_of
from conjucheck_analytic.conjugate_families.base import Parameters
from conjucheck_arguments import Array

_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Scale:
    conjugate: ConjugateVariable
    owners: np.ndarray
    """For each of the Gaussian's entries, the unit that scales it, or −1."""

    def integrated(self, parameters: Parameters) -> Parameters:
        if self.conjugate.family.ndim:
            return parameters | {"nu": parameters["nu"] - 1}
        counts = np.bincount(self.owners[self.owners >= 0], minlength=self.conjugate.units)
        return parameters | {"a": parameters["a"] - counts / 2}

    def weights(self, x: Array) -> Array:
        """For n values of a Gamma scale, the factor (n, entries) on the precision of each entry."""
        t = self.conjugate.family.t(x).reshape(len(x), -1)
        return np.where(self.owners >= 0, t[:, self.owners], 1)


@np.errstate(all="ignore")
def scale_of(part: ConjugateVariable, gaussian: Gaussian, batch: Batch) -> Scale | None:
    """`batch` is one point of all the variables."""
    if not part.family.power:
        return None
    batch = {**batch, **gaussian.layout.split(gaussian.solve(batch).mean[:, None])}
    anchor = part.fit(batch).anchor

    def solved(probes: Batch) -> Solved:
        return gaussian.solve({**batch, part.name: probes[part.name].swapaxes(0, 1)})

    x = np.concatenate([anchor, part.probe(anchor, 2, reach=3)], axis=1)
    each = solved(part.value(x))
    if part.family.ndim:
        if gaussian.layout.size != x.shape[-1] or len(gaussian.layout.shapes) > 1:
            return None
        scale = Scale(part, np.zeros(gaussian.layout.size, dtype=int))
        units = np.linalg.solve(part.family.t(x[0, :, 0]), each.root.mT @ each.root)
        is_scaled = np.allclose(units / units[0, 0, 0], np.eye(x.shape[-1]), rtol=0, atol=1e-6)
    else:

        def changed(masks: np.ndarray) -> np.ndarray:
            pivots = np.diagonal(solved(part.with_only(masks, x[:, 1:2], anchor)).root, axis1=1, axis2=2)
            return ~np.isclose(pivots, np.diag(each.root[0]), rtol=_TOLERANCE, atol=0)

        owners = owners_of(changed, part.units)
        if owners is None:
            return None
        scale = Scale(part, owners)
        units = each.root / np.sqrt(scale.weights(x[0]))[:, None]
        is_scaled = bool(np.all(np.abs(units - units[0]) <= _TOLERANCE * np.linalg.norm(units[0], axis=0)))
    shifts = (each.mean - each.mean[0]) @ each.root[0].T
    rounding = 1e-13 * np.abs(each.root[0]) @ np.abs(each.mean[0])
    return scale if is_scaled and np.all(np.abs(shifts) <= _TOLERANCE + rounding) else None
