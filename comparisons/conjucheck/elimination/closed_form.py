"""The posterior of a model with no outer variable, as independent groups of variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from conjucheck.elimination.conjugate import ConjugateVariable
from conjucheck.elimination.layers import Layers
from conjucheck.elimination.scales import Scale
from conjucheck_analytic.conjugate_families.base import Parameters
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_analytic.distributions.continuous import Normal, StudentT
from conjucheck_analytic.distributions.gaussian import JointGaussian, MultivariateNormal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverse_triangle
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_arguments import Array


@dataclass(frozen=True)
class Group:
    conditionals: dict[str, Conditional]
    marginals: dict[str, Scalar]
    parameters: dict[str, Any]
    mode: dict[str, Any]
    formula: str


class ClosedForm:
    @np.errstate(all="ignore")
    def __init__(self, layers: Layers) -> None:
        batch = layers.batch({})
        fits = {part: part.fit(batch) for part in layers.conjugates}
        self._parameters = {part: _only_row(part, layers.parameters(part, fit)) for part, fit in fits.items()}
        self._at_mean = {part: _only_row(part, part.parameters(fit)) for part, fit in fits.items()}
        self._scales = list(layers.scales.values())
        groups = [self._single(part) for part in fits if part not in layers.scales]
        if layers.gaussian:
            anchors = {name: x for part, fit in fits.items() for name, x in part.value(fit.anchor).items()}
            solved, self._layout = layers.gaussian.solve({**batch, **anchors}), layers.gaussian.layout
            self.mean, self._root = solved.mean[0], solved.root[0]
            self._df = np.full(self._layout.size, np.inf)
            self._spread = inverse_triangle(self._root)
            """With it, the entries are mean + spread @ z for standard Normal or t variables z."""
            for scale in self._scales:
                self._take_out(scale, anchors[scale.conjugate.name][0])
            groups += [self._gaussian(names) for names in self._linked()]
        order = list(layers.graphs.values)
        self.groups = sorted(groups, key=lambda group: min(map(order.index, group.conditionals)))

    def combination(self, offsets: Array, slopes: Array) -> Scalar | None:
        """The marginal of offsets + slopes @ the Gaussian's entries. None if it has no closed form."""
        used = np.any(slopes != 0, axis=tuple(range(offsets.ndim)))
        if any(len(set(scale.owners[used])) > 1 for scale in self._scales):
            return None
        loc, width = offsets + slopes @ self.mean, np.linalg.norm(slopes @ self._spread, axis=-1)
        return _student(loc, width, self._df[used.argmax()]) if width.all() else None

    def _single(self, part: ConjugateVariable) -> Group:
        family, name, parameters = part.family, part.name, self._parameters[part]
        factor = Conditional(family.distribution(**parameters))
        shown = family.written(**parameters)
        formula = f"{family.subject(name)} ~ {written(family.title, **shown)}"
        return Group(
            {name: factor},
            {name: family.marginal(**parameters)},
            shown,
            {name: family.mode(**self._at_mean[part])},
            formula,
        )

    def _take_out(self, scale: Scale, anchor: Array) -> None:
        """Leaves the root as it is where the scale is 1, and gives the entries their Student t."""
        own, owned = self._parameters[scale.conjugate], scale.owners >= 0
        if scale.conjugate.family.ndim:
            size, t = self._layout.size, scale.conjugate.family.t(anchor[0])
            kappa = np.trace(np.linalg.solve(t, self._root.T @ self._root)) / size
            self._root, self._df[:] = np.sqrt(kappa) * np.eye(size), own["nu"] - size + 1
            self._spread = cholesky(own["Psi"] / (kappa * self._df[0]))
            return
        a, b = (np.ravel(own[name])[scale.owners] for name in "ab")
        (weights,) = scale.weights(anchor)
        self._root = self._root / np.sqrt(weights)
        self._spread = self._spread * np.sqrt(np.where(owned, weights * b / a, 1))[:, None]
        self._df = np.where(owned, 2 * a, self._df)

    def _linked(self) -> list[list[str]]:
        """The Gaussian's variables, in groups that share neither a covariance nor a scale."""
        names = list(reversed(self._layout.places))
        places = [self._layout.places[name] for name in names]
        links = np.array([[self._root[first, second].any() for first in places] for second in places])
        for scale in self._scales:
            is_scaled = np.array([np.any(scale.owners[place] >= 0) for place in places])
            links |= np.outer(is_scaled, is_scaled)
        count, labels = connected_components(links, directed=False)
        return [[name for name, label in zip(names, labels, strict=True) if label == i] for i in range(count)]

    def _gaussian(self, names: list[str]) -> Group:
        layout = self._layout
        entries = np.concatenate([np.arange(layout.size)[layout.places[name]] for name in names])
        scales = [scale for scale in self._scales if np.any(scale.owners[entries] >= 0)]
        before = [self._single(scale.conjugate) for scale in scales]
        centres, widths, dfs = map(layout.split, (self.mean, np.linalg.norm(self._spread, axis=1), self._df))
        factors: dict[str, Conditional] = {
            name: each for group in before for name, each in group.conditionals.items()
        }
        for i, name in enumerate(names):
            factors[name] = self._factor(name, names[:i], scales)

        columns = self._root[:, entries]
        m, precision = self.mean[entries], columns.T @ columns
        key, is_diagonal = "precision", np.count_nonzero(precision) == len(precision)
        if scales and scales[0].conjugate.family.ndim:
            key, precision = "kappa", precision[0, 0]
        elif (
            len(names) == 1
            and is_diagonal
            and all(scale.conjugate.shape == layout.shapes[names[0]] for scale in scales)
        ):
            m, precision = centres[names[0]], np.diag(precision).reshape(layout.shapes[names[0]])
            key = "kappa" if scales else key
        parameters = {"m": m, key: precision}
        for scale, group in zip(scales, before, strict=True):
            prefix = f"{scale.conjugate.name}." if len(scales) > 1 else ""
            parameters |= {prefix + name: value for name, value in group.parameters.items()}
        times = "".join(scale.conjugate.family.factor_text(scale.conjugate.name) for scale in scales)
        given = f" | {', '.join(scale.conjugate.name for scale in scales)}" if scales else ""
        formula = (
            f"{', '.join(names)}{given} ~ {written('Normal', m=m, precision=numbers(precision) + times)}"
        )
        return Group(
            factors,
            {name: each for group in before for name, each in group.marginals.items()}
            | {name: _student(centres[name], widths[name], dfs[name]) for name in names},
            parameters,
            {name: each for group in before for name, each in group.mode.items()}
            | {name: centres[name] for name in names},
            "\n".join([*(group.formula for group in before), formula]),
        )

    def _factor(self, name: str, earlier: list[str], scales: list[Scale]) -> Conditional:
        if scales and scales[0].conjugate.family.ndim:
            part, root = scales[0].conjugate, self._root[0, 0]
            return Conditional(
                lambda **given: MultivariateNormal(
                    self.mean, root * cholesky(part.family.t(given[part.name])).mT
                ),
                self._layout.shapes[name],
                parents=[part.name],
            )
        layout = self._layout
        joint, centres = (
            JointGaussian(layout, self.mean[None], self._root[None]),
            layout.split(self.mean[None]),
        )

        def distribution(**given: Array) -> Any:
            weight = np.prod([scale.weights(given[scale.conjugate.name]) for scale in scales], axis=0)
            n = max(map(len, given.values()), default=1)
            others = {other: np.broadcast_to(x, (n, *x.shape[1:])) for other, x in centres.items()}
            return joint.conditional(name, others | given, weight[:, layout.places[name]] if scales else 1.0)

        return Conditional(
            distribution, layout.shapes[name], parents=(*earlier, *(scale.conjugate.name for scale in scales))
        )


def _only_row(part: ConjugateVariable, parameters: Parameters) -> Parameters:
    return {name: values[0] for name, values in part.shaped(parameters).items()}


def _student(loc: Array, scale: Array, df: Any) -> Scalar:
    """An entry that nothing scales is Normal, which a t of so many degrees equals to the last digit."""
    return Normal(loc, scale) if np.isinf(df).all() else StudentT(loc, scale, np.minimum(df, 1e20))
