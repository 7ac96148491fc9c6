import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conjucheck as cc
from conjucheck.catalogue import PROBLEMS


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_twin_and_the_closed_form_have_the_same_mode(name):
    exact, model = PROBLEMS[name].exact(), PROBLEMS[name].model()
    if exact.mode is None:
        with pytest.raises(ValueError, match=r"no (finite|single) mode"):
            cc.find_map(model)
        return
    found = cc.find_map(model)
    assert found.keys() == exact.mode.keys()
    for variable, value in exact.mode.items():
        assert_allclose(found[variable], value, rtol=0, atol=1e-10 * np.abs(value).max())
        assert_array_equal(found[variable] == 0, value == 0)
