"""Labels that are numbers, dates, tuples or repeated, wherever an entry is named.

In each model the entries are independent Normals whose means are MEANS, in the order of the coordinates.
"""

import json
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray
from scipy import stats

import conjucheck as cc
from conjucheck.cli import main

MEANS = np.array([0.0, 4.0, 8.0])
DRAWS = MEANS + np.random.default_rng(0).normal(size=(4, 1000, 3))
COORDS = {
    "shuffled": "[3, 1, 2]",
    "from one": "[1, 2, 3]",
    "years": "[2003, 2001, 2002]",
    "dates": "pd.to_datetime(['2020-03-01', '2020-01-01', '2020-02-01'])",
    "doses": "[2.0, 0.5, 1.0]",
    "commas": "['Wu, J', 'Li, K', 'Ng']",
    "pairs": "pd.MultiIndex.from_tuples([('b', 1), ('a', 2), ('a', 1)])",
    "repeated": "['a', 'a', 'b']",
}


def source(coords, claimed=False):
    return (
        "import pandas as pd, pymc as pm\nfrom scipy import stats\n"
        f"with pm.Model(coords={{'k': {COORDS[coords]}}}) as model:\n"
        f"    pm.Normal('z', {MEANS.tolist()}, dims='k')\n"
    ) + f"claim = {{'z': stats.norm({MEANS.tolist()})}}\n" * claimed


@cache
def model_of(coords):
    exec(source(coords), defined := {})
    return defined["model"]


@cache
def exact_of(coords):
    return cc.derive(model_of(coords))


@pytest.fixture
def check(tmp_path, capsys):
    """The document of `conjucheck check` on a table whose columns are the entries at `places`."""

    def run(coords, columns, places, claimed=True):
        (tmp_path / "model.py").write_text(source(coords, claimed))
        pd.DataFrame(DRAWS.reshape(-1, 3)[:, places], columns=columns).to_csv(tmp_path / "z.csv", index=False)
        main(["check", str(tmp_path / "model.py"), str(tmp_path / "z.csv"), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("coords", "columns", "places"),
    [
        ("shuffled", ["z[3]", "z[1]", "z[2]"], [0, 1, 2]),
        ("shuffled", ["z[1]", "z[2]", "z[3]"], [1, 2, 0]),
        ("shuffled", ["z.3.", "z.1.", "z.2."], [0, 1, 2]),
        ("shuffled", ["z.3", "z.1", "z.2"], [2, 0, 1]),
        ("shuffled", ["z[0]", "z[1]", "z[2]"], [0, 1, 2]),
        ("shuffled", ["z[1]", "z[2]", "z[3]", "lp__"], [0, 1, 2, 0]),
        ("years", ["z[2001]", "z[2002]", "z[2003]"], [1, 2, 0]),
        ("years", ["z[2001.0]", "z[2002.0]", "z[2003.0]"], [1, 2, 0]),
        ("years", ["z[1]", "z[2]", "z[3]"], [0, 1, 2]),
        ("dates", ["z[2020-01-01]", "z[2020-02-01]", "z[2020-03-01T00:00:00.000000000]"], [1, 2, 0]),
        ("doses", ["z[0.5]", "z[1]", "z[2]"], [1, 2, 0]),
        ("commas", ["z[Li, K]", "z[Ng]", "z[Wu, J]"], [1, 2, 0]),
        ("pairs", ["z[('a', 1)]", "z[a,2]", "z[(b, 1)]"], [2, 1, 0]),
        ("repeated", ["z[1]", "z[2]", "z[3]"], [0, 1, 2]),
    ],
)
def test_columns_go_to_the_entries_that_they_name(check, coords, columns, places):
    (result,) = check(coords, columns, places)["results"]
    assert result["verdict"] == "pass"
    assert result["means"]["z"] == pytest.approx(MEANS, abs=0.1)


def test_columns_under_the_wrong_labels_fail_against_a_derived_answer(check):
    assert check("shuffled", ["z[3]", "z[1]", "z[2]"], [0, 1, 2], claimed=False)["verdict"] == "pass"
    assert check("shuffled", ["z[3]", "z[1]", "z[2]"], [2, 0, 1], claimed=False)["verdict"] == "fail"


@pytest.mark.parametrize(
    ("coords", "columns", "words"),
    [
        ("years", ["z[2001]", "z[2002]", "z[2004]"], "not the model's labels"),
        ("dates", ["z[2020-01-01]", "z[2020-02-01]", "z[2020-04-01]"], "has none for '2020-03-01"),
        ("dates", ["z[1/1/2020]", "z[2/1/2020]", "z[3/1/2020]"], "has none for '2020-03-01"),
        ("repeated", ["z[a]", "z[b]", "z[a]"], "two columns"),
    ],
)
def test_columns_that_leave_the_entries_open_are_refused(check, coords, columns, words):
    assert words in check(coords, columns, [0, 1, 2])["error"]


@pytest.mark.parametrize("coords", [name for name in COORDS if name != "repeated"])
def test_arviz_data_is_read_by_its_coordinates(coords):
    exact = exact_of(coords)
    posterior = exact.to_arviz(seed=1).posterior
    assert posterior["z"].mean(["chain", "draw"]).values == pytest.approx(MEANS, abs=0.1)
    moved = posterior["z"].isel(k=[2, 0, 1])
    assert cc.check_draws(moved, exact).verdict == "pass"
    assert cc.check_draws(moved, cc.Problem(model_of(coords), {"z": stats.norm(MEANS)})).verdict == "pass"
    assert cc.check_draws(moved.copy(data=posterior["z"].values), exact).verdict == "fail"


def test_repeated_coordinates_are_read_only_in_the_model_s_order():
    exact = exact_of("repeated")
    draws = exact.to_arviz(seed=1).posterior["z"]
    assert cc.check_draws(draws, exact).verdict == "pass"
    with pytest.raises(ValueError, match="a label is repeated"):
        cc.check_draws(draws.isel(k=[2, 0, 1]), exact)
    point = pd.Series(MEANS, ["a", "a", "b"])
    assert exact.logpdf({"z": point}) == pytest.approx(3 * stats.norm.logpdf(0))


def test_each_axis_of_a_matrix_has_its_own_labels(tmp_path):
    means = np.array([[0.0, 4.0], [8.0, 12.0]])
    with pm.Model(coords={"site": ["b, east", "a"], "year": [2, 1]}) as model:
        pm.Normal("z", means, dims=("site", "year"))
    exact = cc.derive(model)
    assert exact.marginal("z[b, east,1]").mean() == pytest.approx(4)
    draws = exact.to_arviz(seed=1).posterior["z"].sortby(["site", "year"])
    assert cc.check_draws(draws.transpose("year", "site", ...), exact).verdict == "pass"
    unnamed = xarray.DataArray(draws.values[:, :, ::-1, ::-1], dims=draws.dims, name="z")
    assert cc.check_draws(unnamed, exact).verdict == "pass"


@pytest.mark.parametrize("coords", [name for name in COORDS if name != "repeated"])
def test_each_row_of_the_summary_names_its_own_entry(coords):
    exact = exact_of(coords)
    for name, mean in zip(exact.summary().index, MEANS, strict=True):
        assert exact.marginal(name).mean() == pytest.approx(mean, abs=1e-9)
    assert cc.verify_conditional(model_of(coords), {name: stats.norm(mean)}).verdict == "pass"
    assert cc.verify_conditional(model_of(coords), {name: stats.norm(0)}).verdict == "fail"


@pytest.mark.parametrize(
    ("coords", "name", "mean"),
    [
        ("from one", "z[1]", 0),
        ("shuffled", "z['1']", 4),
        ("years", "z[1]", 4),
        ("dates", "z[2020-01-01]", 4),
        ("doses", "z[2]", 0),
        ("repeated", "z[1]", 4),
        ("repeated", "z[b]", 8),
    ],
)
def test_an_index_is_a_label_if_it_can_be_and_else_a_position(coords, name, mean):
    assert exact_of(coords).marginal(name).mean() == pytest.approx(mean, abs=1e-9)
    assert cc.verify_conditional(model_of(coords), {name: stats.norm(mean)}).verdict == "pass"


@pytest.mark.parametrize(
    ("coords", "name", "words"),
    [("from one", "z[0]", "must be one of them: 1, 2, 3"), ("repeated", "z[a]", "positions 0, 1")],
)
def test_an_ambiguous_index_is_refused(coords, name, words):
    with pytest.raises(ValueError, match=words):
        exact_of(coords).marginal(name)
    with pytest.raises(ValueError, match=words):
        cc.verify_conditional(model_of(coords), {name: stats.norm()})
