import pytest

from conjucheck.cli.options import assignments


def test_numbers_vectors_matrices_and_words():
    items = ["a=1e-3,b=-1/4", "m=0,1", "v=[2, 3]", "W=2,0;0,1", "V=[[1,2],[3,4]]", "kernel=matern32"]
    assert assignments(items) == {
        "a": 0.001,
        "b": -0.25,
        "m": [0, 1],
        "v": [2, 3],
        "W": [[2, 0], [0, 1]],
        "V": [[1, 2], [3, 4]],
        "kernel": "matern32",
    }


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["a"], "NAME=VALUE"),
        (["a="], "NAME=VALUE"),
        (["a=1", "a=2"], "twice"),
        (["a=[1,"], "cannot read a="),
        (["a=1/0"], "cannot read a="),
        (["a=print(1)"], "cannot read a="),
    ],
)
def test_refusals(items, message):
    with pytest.raises(ValueError, match=message):
        assignments(items)
