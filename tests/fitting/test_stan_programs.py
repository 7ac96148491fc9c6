"""The Stan programs are a third writing of each model. They run only if CMDSTAN names CmdStan's folder."""

import json
import re

import numpy as np
import pytest

import conjucheck as cc
from benchmarks import cmdstan
from conjucheck.catalogue import select

PROMISED = [problem.name for problem in select([*select(None, None), "hard", "layered", "hardest"], None)]
OTHERS = ["breast_cancer", "sunrise", "placenta_previa", "newcomb"]


def declared(program, block):
    """The names that a block declares."""
    lines = re.search(rf"(?ms)^{block} {{(.*?)^}}", program)[1]
    return {name for names in re.findall(r"[ \]>]((?:\w+, )*\w+);", lines) for name in names.split(", ")}


@pytest.mark.sweep
@pytest.mark.parametrize("name", PROMISED)
def test_a_program_reads_the_exported_data_and_has_the_twins_variables(command, tmp_path, name):
    assert command("export", name, "--out", tmp_path, "--draws", 1)[0] == 0
    folder, variables = tmp_path / name, {rv.name for rv in cc.problem(name).model().free_RVs}
    program = (folder / "model.stan").read_text("utf-8")
    assert declared(program, "data") <= json.loads((folder / "data.json").read_text()).keys()
    assert declared(program, "parameters") == variables
    notation = (folder / "model.txt").read_text("utf-8")
    assert variables <= set(re.findall(r"(?m)^(\w+).*~", notation))


def test_a_model_of_your_own_has_its_notation_and_no_program_whatever_its_name(command, tmp_path):
    source = (
        "import pymc as pm\nwith pm.Model() as model:\n    pm.Poisson('y', pm.Gamma('r', 2, 1), observed=3)"
    )
    (tmp_path / "banana.py").write_text(source)
    _, document = command("export", tmp_path / "banana.py", "roulette", "--out", tmp_path, "--draws", 1)
    assert not any(path.endswith(".stan") for paths in document["files"].values() for path in paths)
    assert re.findall(r"(\w) ~ (\w+)", (tmp_path / "banana" / "model.txt").read_text()) == [
        ("r", "Gamma"),
        ("y", "Poisson"),
    ]


@pytest.mark.slow
@pytest.mark.skipif(not cmdstan.HOME, reason="CMDSTAN does not name CmdStan's folder")
@pytest.mark.parametrize("name", PROMISED + OTHERS)
def test_cmdstan_runs_the_export_as_it_is(command, tmp_path, name):
    problem, folder = cc.problem(name), tmp_path / name
    command("export", name, "--out", tmp_path, "--draws", 1)
    options = ["adapt", "delta=0.99"] * (name == "banana")  # The default step diverges at its ends.
    files = cmdstan.sample(folder, 5000, 1, *options)
    (result,) = command("check", name, *files)[1]["results"]
    assert (result["verdict"] == "pass") == ("hardest" not in problem.tags), result["message"]

    # Bayes' rule holds the program's density, with its constants, against the exact answer.
    exact, rows = problem.exact(), slice(-1, None, -100)
    draws = cmdstan.table(files[0])[rows][:40]
    points = {
        variable: draws.filter(regex=rf"^{variable}(\.|$)").to_numpy().reshape(-1, *each.shape)
        for variable, each in exact.net.conditionals.items()
    }
    constants = cmdstan.log_density(folder, files[0])[rows][:40] - exact.logpdf(points)
    right = constants.mean() if exact.log_evidence is None else exact.log_evidence
    np.testing.assert_allclose(constants, right, rtol=0, atol=1e-6 + exact.error)
