"""The gallery of well-known derivations, on one seed. `python -m benchmarks.gallery` runs ten."""

import pytest

from benchmarks.gallery import derivations

GALLERY = derivations()
QUICK = (
    *("posterior_normal_gamma", "gibbs_mixture_labels", "collapsed_spike_and_slab", "marginal_hidden_markov"),
    *("mean_field_regression", "elbo_normal_gamma", "em_pca", "density_robust_regression"),
)
"""One of each kind runs by default, right and with its first slip."""


def cases():
    for name, derivation in GALLERY.items():
        for i, slip in enumerate([None, *derivation.slips]):
            marks = () if name in QUICK and i < 2 else pytest.mark.slow
            yield pytest.param(derivation, slip, marks=marks, id=f"{name}, {slip or 'right'}")


@pytest.mark.parametrize(("derivation", "slip"), list(cases()))
def test_a_right_derivation_passes_and_a_slip_is_named(derivation, slip):
    result = derivation.check(slip, 0)(seed=0)
    if slip is None:
        assert result, result.message
    else:
        assert result.verdict == "fail", result.message
        assert derivation.is_named(slip, result), result.message


def test_each_derivation_has_three_slips():
    assert {name.split("_")[0] for name in QUICK} == {name.split("_")[0] for name in GALLERY}
    assert set(QUICK) <= set(GALLERY)
    assert all(len(derivation.slips) >= 3 for derivation in GALLERY.values())
