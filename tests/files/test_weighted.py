"""Weights in files, and `check --approximate`."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats

from conjucheck.cli import main
from conjucheck.files.matching import read_draws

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


def test_weights_under_another_name_are_pointed_out(tmp_path):
    (frame,) = runs(30)
    frame.rename(columns={".log_weight": "logwt"}).to_csv(tmp_path / "fit.csv", index=False)
    assert "--var logwt=.log_weight" in read(tmp_path / "fit.csv").notes[0]
    renamed = read(tmp_path / "fit.csv", renames={"logwt": ".log_weight"})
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
