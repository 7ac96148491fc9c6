"""Weights in files, and `check --approximate`."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats

import conjucheck as cc
from conjucheck.cli import main
from conjucheck.readers.matching import read_draws

POSTERIOR = stats.beta(3, 9)


def runs(*lengths):
    """Draws from the flat prior of the problem `bernoulli`."""
    rng, frames = np.random.default_rng(1), []
    for chain, length in enumerate(lengths):
        mu = rng.random(length)
        frames.append(
            pd.DataFrame({".chain": chain, "mu": mu, ".log_weight": POSTERIOR.logpdf(mu) + 50 * chain})
        )
    return frames


def read(*paths, renames=None):
    return read_draws(paths, {"mu": ()}, {}, renames or {})


def check(capsys, *arguments):
    status = main(["check", "bernoulli", *map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)["results"][0]


def test_runs_of_unequal_length_lose_no_draw(tmp_path):
    frames = runs(30, 50)
    pd.concat(frames).to_csv(tmp_path / "both.csv", index=False)
    for i, frame in enumerate(frames):
        frame.to_csv(tmp_path / f"{i}.csv", index=False)
    for saved in read(tmp_path / "both.csv"), read(tmp_path / "0.csv", tmp_path / "1.csv"):
        logs = saved.variables[".log_weight"]
        assert logs[0].tolist() == pytest.approx([*frames[0][".log_weight"], *[-np.inf] * 20])
        assert saved.variables["mu"][1] == pytest.approx(frames[1]["mu"])
        assert not saved.notes


@pytest.mark.parametrize("suffix", ["npz", "nc"])
def test_arrays(tmp_path, suffix):
    arrays = {"mu": np.full((2, 9), 0.5), ".log_weight": np.arange(18.0).reshape(2, 9)}
    np.savez(tmp_path / "fit.npz", **arrays)
    labelled = xarray.Dataset({name: (("chain", "draw"), values) for name, values in arrays.items()})
    labelled.to_netcdf(tmp_path / "fit.nc", group="posterior", engine="h5netcdf")
    assert np.array_equal(read(tmp_path / f"fit.{suffix}").variables[".log_weight"], arrays[".log_weight"])


@pytest.mark.parametrize(
    "text",
    [
        "mu,.log_weight\n0.5,-1.5\nNA,-Inf\n",
        "theta; .Log_Weight\n0,5;-1,5\n;-inf\n",
        "mu\t.log_weight\n0.5\t-1.5\n0.1\t-Infinity\n",
    ],
)
def test_a_weight_of_zero_however_it_is_written(tmp_path, text):
    header, rows = text.split("\n", 1)
    (tmp_path / "fit.csv").write_text(f"{header}\n{rows * 60}")
    assert read(tmp_path / "fit.csv").variables[".log_weight"].tolist() == [[-1.5, -np.inf] * 60]


def test_weights_under_another_name_are_used(tmp_path):
    (frame,) = runs(30)
    frame.rename(columns={".log_weight": "logwt"}).to_csv(tmp_path / "fit.csv", index=False)
    assert read(tmp_path / "fit.csv").variables[".log_weight"][0] == pytest.approx(frame[".log_weight"])
    frame.rename(columns={".log_weight": "ratio"}).to_csv(tmp_path / "fit.csv", index=False)
    renamed = read(tmp_path / "fit.csv", renames={"ratio": ".log_weight"})
    assert renamed.variables[".log_weight"][0] == pytest.approx(frame[".log_weight"])
    frame.to_csv(tmp_path / "named.csv", index=False)
    with pytest.raises(ValueError, match=r"fit\.csv has none"):
        read(tmp_path / "named.csv", tmp_path / "fit.csv")


def test_renamed_weights_keep_the_end_of_a_longer_run(tmp_path):
    pd.concat(runs(30, 50)).rename(columns={".log_weight": "logwt"}).to_csv(tmp_path / "fit.csv", index=False)
    saved = read(tmp_path / "fit.csv", renames={"logwt": ".log_weight"})
    assert np.isfinite(saved.variables[".log_weight"]).sum(axis=1).tolist() == [30, 50]


@pytest.mark.parametrize(("cell", "words"), [("(1.5)", "'(1.5)', which is not a number"), ("", "NaN in 30")])
def test_weights_that_are_no_numbers_are_not_passed_over(tmp_path, capsys, cell, words):
    runs(30)[0].assign(**{".log_weight": cell}).to_csv(tmp_path / "fit.csv", index=False)
    assert main(["check", "bernoulli", str(tmp_path / "fit.csv")]) == 2
    assert words in capsys.readouterr().err


def test_a_stan_file_with_weights_and_remarks_added(tmp_path):
    rows = "".join(f"-7,0.{i},-{i},checked\n" for i in range(1, 6))
    (tmp_path / "fit.csv").write_text(f"# stan_version_major = 2\nlp__,mu,.log_weight,remarks\n{rows}")
    assert read(tmp_path / "fit.csv").variables[".log_weight"].tolist() == [[-1, -2, -3, -4, -5]]


def test_the_command_weighs_the_draws(tmp_path, capsys):
    frame = pd.concat(runs(3000, 5000))
    frame.to_csv(tmp_path / "fit.csv", index=False)
    status, result = check(capsys, tmp_path / "fit.csv", "--out", tmp_path)
    assert (status, result["means"]) == (0, {"mu": pytest.approx(0.25, abs=0.005)})
    assert "share of the weight" in (tmp_path / "report.html").read_text()
    frame.drop(columns=".log_weight").to_csv(tmp_path / "fit.csv", index=False)
    assert check(capsys, tmp_path / "fit.csv")[0] == 1


def test_the_command_takes_an_approximation(tmp_path, capsys):
    np.savez(tmp_path / "fit.npz", mu=np.random.default_rng(1).beta(3.2, 9, (4, 5000)))
    options = [], ["--approximate"], ["--approximate", "--tolerance", 0.05]
    assert [check(capsys, tmp_path / "fit.npz", *each)[0] for each in options] == [1, 0, 1]


def metropolis(seed, steps=12_000, target=POSTERIOR):
    """Four random walks on `target`, each as its distinct states and the number of steps spent in them."""
    rng = np.random.default_rng(seed)
    path = np.empty((steps, 4))
    state = target.rvs(4, random_state=rng)
    a, b = target.args
    for step in range(steps):
        proposal = np.clip(state + 0.3 * rng.normal(size=4), 1e-300, 1 - 1e-16)
        ratio = (proposal / state) ** (a - 1) * ((1 - proposal) / (1 - state)) ** (b - 1)
        path[step] = state = np.where(rng.random(4) < ratio, proposal, state)
    starts = [np.flatnonzero(np.diff(chain, prepend=np.inf)) for chain in path.T]
    return [(chain[at], np.diff(at, append=steps)) for chain, at in zip(path.T, starts, strict=True)]


def as_cobaya(path, mu, weight):
    names = ["weight", "minuslogpost", "mu", "minuslogprior", "minuslogprior__0", "chi2", "chi2__coin"]
    minus_log = -POSTERIOR.logpdf(mu)
    rows = np.column_stack([weight, minus_log, mu, 0 * mu, 0 * mu, 2 * minus_log, 2 * minus_log])
    header = " ".join(f"{name:>15}" for name in names)[1:]
    np.savetxt(path, rows, "%15.8g", header=header, comments="#")
    return path


@pytest.mark.parametrize(("target", "status"), [(POSTERIOR, 0), (stats.beta(3.6, 9), 1)])
def test_cobaya_s_chains_are_judged_as_they_ran(tmp_path, capsys, target, status):
    chains = metropolis(1, target=target)
    paths = [as_cobaya(tmp_path / f"run.{i}.txt", *chain) for i, chain in enumerate(chains)]
    found, result = check(capsys, *paths, "--warmup", 100)
    assert (found, result["draws"]) == (status, 4 * 11_900)
    assert "weights_ess" not in result


def test_cobaya_s_reweighted_chains_have_importance_weights(tmp_path):
    saved = read(as_cobaya(tmp_path / "run.post.1.txt", np.linspace(0.1, 0.5, 5), [2, 0.5, 3, 1.5, 4]))
    assert np.exp(saved.variables[".log_weight"][0]) == pytest.approx([2, 0.5, 3, 1.5, 4])


def table(tmp_path, **columns):
    pd.DataFrame({"mu": [0.1, 0.2, 0.3, 0.4], **columns}).to_csv(tmp_path / "fit.csv", index=False)
    return tmp_path / "fit.csv"


@pytest.mark.parametrize("name", ["weight", "Weights", "sample_weight", "multiplicity", "n_repeats"])
def test_counts_of_repeats_are_written_out(tmp_path, name):
    assert read(table(tmp_path, **{name: [2, 1, 0, 3]})).variables["mu"].tolist() == [
        [0.1, 0.1, 0.2, 0.4, 0.4, 0.4]
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {".Log Weight": np.log([1, 2, 3, 4])},
        {"lnw": np.log([1, 2, 3, 4])},
        {"logImportanceWeights": np.log([1, 2, 3, 4])},
        {"weight": [0.1, 0.2, 0.3, 0.4]},
        {"importance_weight": [0.5, 1, 1.5, 2]},
        {"weight": [0.1, 0.2, 0.3, 0.4], "log_weight": np.log([1, 2, 3, 4])},
    ],
    ids=lambda columns: " and ".join(columns),
)
def test_importance_weights_under_any_usual_name(tmp_path, columns):
    weights = np.exp(read(table(tmp_path, **columns)).variables[".log_weight"][0])
    assert weights / weights[0] == pytest.approx([1, 2, 3, 4])


@pytest.mark.parametrize(
    "columns",
    [
        {"weight": [70.5, 81.2, 66.0, 90.1]},
        {"weight": [3750, 3800, 3250, 3450]},
        {"weight": [-1, 2, 1, 1]},
        {"count": [1, 2, 1, 3]},
        {"w": [0.3, 2, 1, 3]},
        {".log_weight": [0, 1, 0, 1], "weight": [1, 2, 1, 3]},
    ],
)
def test_what_may_or_may_not_be_weights_is_refused_until_its_role_is_given(tmp_path, columns):
    path, name = table(tmp_path, **columns), list(columns)[-1]
    with pytest.raises(ValueError, match="looks like the draws' weights"):
        read(path)
    assert read(path, renames={name: ".unused"}).variables["mu"].shape == (1, 4)


def test_weights_by_request_and_variables_that_are_no_weights(tmp_path):
    assert read(table(tmp_path, count=[1, 2, 1, 3]), renames={"count": ".weight"}).variables["mu"].size == 7
    assert read(table(tmp_path, w=[1, -2, 1, 3])).variables["mu"].size == 4
    mixture = table(tmp_path, **{"weights[1]": [1, 0, 1, 0], "weights[2]": [0, 1, 0, 1]})
    assert read(mixture).variables["mu"].size == 4
    derived = read_draws([table(tmp_path, weight=[1, 2, 1, 3])], {"mu": ()}, {}, {}, others=["weight"])
    assert derived.variables["mu"].size == 4
    with pytest.raises(ValueError, match="the limit is 2 GB"):
        read(table(tmp_path, weight=[1, 2, 1, 1e15]))


def test_weights_in_a_dict_and_in_arviz_data():
    chains = metropolis(2)
    rows = min(len(mu) for mu, _ in chains)
    mu, weight = (np.array([chain[column][:rows] for chain in chains]) for column in (0, 1))
    assert cc.check_draws({"mu": mu}, "bernoulli").verdict == "fail"
    assert cc.check_draws({"mu": mu, "weight": weight}, "bernoulli").verdict == "pass"
    groups = {"posterior": {"mu": mu}, "sample_stats": {"weights": weight}}
    tree = xarray.DataTree.from_dict(
        {
            group: xarray.Dataset({name: (("chain", "draw"), values) for name, values in own.items()})
            for group, own in groups.items()
        }
    )
    assert cc.check_draws(tree, "bernoulli").verdict == "pass"
    with pytest.raises(ValueError, match="leave weight out"):
        cc.check_draws({"mu": mu, "weight": 70 + mu}, "bernoulli")


def test_a_deterministic_called_weight_is_no_weight():
    import pymc as pm

    with pm.Model() as model:
        pm.Deterministic("weight", 70 + pm.Beta("mu", 3, 9))
    mu = POSTERIOR.rvs((4, 1000), random_state=1)
    for exact in (model, cc.derive(model), cc.Problem(model, {"mu": POSTERIOR})):
        assert cc.check_draws({"mu": mu, "weight": 70 + mu}, exact).verdict == "pass"


def test_the_command_is_told_that_one_run_is_independent(tmp_path, capsys):
    np.savez(tmp_path / "fit.npz", mu=np.random.default_rng(1).beta(3.2, 9, (1, 20_000)))
    _, result = check(capsys, tmp_path / "fit.npz")
    assert result["verdict"] == "inconclusive" and "or --independent if" in result["message"]
    assert check(capsys, tmp_path / "fit.npz", "--independent")[0] == 1
