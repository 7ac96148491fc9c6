import json
from pathlib import Path

import numpy as np
import pytest

import conjucheck as cc
from conjucheck.catalogue import FAMILIES

STORED = Path(__file__).parent / "export_format_1"
RIGHT = np.random.default_rng(0).beta(3, 9, size=(4, 1000))


def keys(document):
    return {key: keys(value) if isinstance(value, dict) else None for key, value in document.items()}


@pytest.mark.sweep
@pytest.mark.parametrize("name", [family.problems[0].name for family in FAMILIES.values()])
def test_exported_draws_pass_and_the_data_is_numbers_alone(command, tmp_path, name):
    assert command("export", name, "--out", tmp_path, "--draws", 1000)[0] == 0
    assert command("check", name, tmp_path / name / "draws.csv")[1]["verdict"] == "pass"
    data = json.loads((tmp_path / name / "data.json").read_text())
    assert all(np.asarray(value).dtype.kind in "if" for value in data.values())


def test_what_stan_needs(command, tmp_path):
    command("export", "bernoulli", "poll", "diabetes", "coin", "--out", tmp_path, "--draws", 4)
    text = {
        name: "".join((tmp_path / name / "data.json").read_text().split()) for name in ("bernoulli", "poll")
    }
    assert text["bernoulli"] == '{"format":1,"N":10,"x":[0,1,0,0,0,0,0,0,0,1],"a":1,"b":1}'
    assert text["poll"] == '{"format":1,"N":1,"K":3,"counts":[727,583,137],"alpha":[1,1,1]}'
    data = json.loads((tmp_path / "diabetes" / "data.json").read_text())
    assert (data["N"], data["D"]) == np.shape(data["X"]) == (442, 10)
    assert json.loads((tmp_path / "coin" / "exact.json").read_text())["variables"]["mu"]["mean"] == 751 / 1002


def test_a_stored_export_of_format_1_stays_readable(command, tmp_path):
    status, document = command("check", "midge", STORED / "draws.csv", "--tolerance", 0.5)
    assert (status, document["results"][0]["draws"]) == (0, 600)
    command("export", "midge", "--out", tmp_path, "--draws", 4)
    old, new = (json.loads((folder / "exact.json").read_text()) for folder in (STORED, tmp_path / "midge"))
    assert keys(old).items() <= keys(new).items()
    for stored in (old, new):
        quantiles = dict(zip(stored["probabilities"], stored["variables"]["mu"]["quantiles"], strict=True))
        assert (quantiles[0.025], quantiles[0.975]) == pytest.approx((1.72677754163, 1.90122245837))
    data = json.loads((STORED / "data.json").read_text())
    assert data == json.loads((tmp_path / "midge" / "data.json").read_text())
    del data["format"], data["N"]
    assert cc.analytic.normal_gamma(**data).log_evidence == pytest.approx(3.37927655736)


@pytest.mark.parametrize(
    ("draws", "statuses"),
    [
        (RIGHT, {0}),
        (RIGHT * 0.9, {1}),
        (RIGHT[:, :20], {3}),
        (np.where(np.arange(1000) == 7, np.nan, RIGHT), {1}),
        (np.full((4, 1000), 0.25), {1, 3}),
        (np.vstack([RIGHT[:3], np.full(1000, 0.25)]), {1, 3}),
        (np.tile(RIGHT[0], (4, 1)), {1, 3}),
    ],
    ids=["right", "shrunk", "short", "NaN", "constant", "one stuck", "copied"],
)
def test_verdicts_on_one_file_for_each_chain(command, tmp_path, draws, statuses):
    paths = [tmp_path / f"{chain}.csv" for chain in range(4)]
    for path, chain in zip(paths, draws, strict=True):
        np.savetxt(path, chain, header="mu")
    assert command("check", "bernoulli", *paths)[0] in statuses


def test_warm_up_renaming_and_divergences(command, tmp_path):
    draws = np.hstack([np.full((4, 200), 0.9), RIGHT])
    np.savez(tmp_path / "fit.npz", p=draws, odds=draws / (1 - draws), diverging=[True, False, True])
    words = ["check", "bernoulli", tmp_path / "fit.npz"]
    assert "--var THEIRS=mu" in command(*words)[1]["error"]
    assert "The file's name comes first" in command(*words, "--var", "mu=p")[1]["error"]
    (result,) = command(*words, "--var", "p=mu", "--warmup", 200)[1]["results"]
    assert (result["draws"], result["divergences"]) == (4000, 2)
    assert result["means"]["mu"] == pytest.approx(RIGHT.mean())
    assert "2 diverg" in result["message"]


def test_too_few_digits_are_not_blamed_on_the_sampler(command, tmp_path):
    right = np.random.default_rng(0).beta(1_826_251, 1, size=4000)
    for draws, status in ((right, 3), (right - 1e-4, 1)):
        np.savetxt(tmp_path / "fit.csv", draws, header="mu", fmt="%.6g")
        assert command("check", "sunrise", tmp_path / "fit.csv")[0] == status


@pytest.mark.parametrize("options", [[], ["--var", "theta=mu"]])
@pytest.mark.parametrize(
    ("pattern", "statuses", "draws"),
    [
        ("bern-?.csv", {3}, 400),
        ("bernoulli_chain_1.csv", {0, 3}, 1000),
        ("bern_fitted_params_warmup.csv", {0, 3}, 1000),
        ("bern_fitted_params_thin.csv", {0, 3}, 100),
        ("bern_variational_params.csv", {0, 1, 3}, 1000),
    ],
)
def test_cmdstans_own_output(command, outside, options, pattern, statuses, draws):
    status, document = command("check", "bernoulli", *sorted((outside / "stan").glob(pattern)), *options)
    (result,) = document["results"]
    assert status in statuses
    assert result["draws"] == draws
    assert any("read theta as mu" in note for note in result["notes"]) == (not options)
    if "warmup" in pattern:
        assert result["means"]["mu"] == pytest.approx(0.255869, abs=1e-6)


def test_an_optimisers_result_is_refused(command, outside):
    status, document = command("check", "bernoulli", outside / "stan" / "bern_optimized_params.csv")
    assert status == 2
    assert "not draws" in document["error"]
