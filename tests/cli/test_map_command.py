import json

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from conjucheck.catalogue import datasets
from conjucheck.cli import main, map_command

COLUMNS = ["bill_depth_mm", "flipper_length_mm"]


@pytest.fixture
def birds():
    return datasets.penguins().dropna().iloc[::8].assign(male=lambda table: table["sex"] == "male")


@pytest.fixture
def run(birds, tmp_path, capsys):
    def run(*arguments, table=None):
        table = birds[["species", *COLUMNS, "body_mass_g", "male"]] if table is None else table
        table.to_csv(tmp_path / "data.csv", index=False)
        status = main(["map", *arguments, "--data", str(tmp_path / "data.csv"), "--json"])
        document = json.loads(capsys.readouterr().out)
        return status, document.get("error") or {result["name"]: result for result in document["results"]}

    return run


@pytest.mark.slow
def test_built_in_rows_print_a_line_each_and_write_the_report(tmp_path, capsys):
    assert main(["map", "beta33", "ridge", "--prior", "sigma=50", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[:2] for line in lines if line[0] != " "] == [["pass", "beta33"], ["pass", "ridge"]]
    assert "Ridge(alpha=0.25)" in (tmp_path / "results.json").read_text()
    assert (tmp_path / "report.html").read_text().count('aria-label="Only the Beta stays inside') == 1


@pytest.mark.slow
def test_numbers_get_the_six_rows_with_an_unpenalised_intercept(run, birds):
    status, rows = run("--y", "Body_Mass_G", "--prior", "sigma=400", "precision=0.01", "scale=5")
    assert status == 0 and list(rows) == ["least_squares", "ridge", "tikhonov", "lasso", "lp", "kernel_ridge"]
    X, y = birds[COLUMNS], birds["body_mass_g"]
    ridge, lasso = Ridge(alpha=1600).fit(X, y), Lasso(alpha=400**2 / 5 / len(y), tol=1e-12).fit(X, y)
    assert rows["ridge"]["labels"] == ["intercept", *COLUMNS]
    assert rows["ridge"]["mode"] == pytest.approx([ridge.intercept_, *ridge.coef_])
    assert rows["lasso"]["mode"] == pytest.approx(lasso.coef_)
    assert rows["lasso"]["notes"][1].endswith(f"intercept is {lasso.intercept_:.6g}")
    assert "p=1.5 (default)" in rows["lp"]["notes"][0]


def test_yes_and_no_get_the_three_bernoulli_rows(run, birds):
    status, rows = run("--y", "male", "--x", *COLUMNS, "--prior", "precision=2")
    assert status == 0 and list(rows) == ["cross_entropy", "logistic_ridge", "beta33"]
    penalty = {"alpha": 2} if "alpha" in LogisticRegression().get_params() else {"C": 0.5}
    fit = LogisticRegression(**penalty, solver="newton-cholesky", tol=1e-12).fit(
        birds[COLUMNS], birds["male"]
    )
    assert rows["logistic_ridge"]["mode"] == pytest.approx([*fit.intercept_, *fit.coef_[0]])


def test_counts_of_successes(outside, capsys):
    arguments = ["--data", str(outside / "bioassay.csv"), "--y", "deaths", "--prior", "trials=animals"]
    assert main(["map", "cross_entropy", *arguments]) == 0
    assert "intercept=0.84658, " in capsys.readouterr().out


def test_one_column_is_a_constant_model(run, birds):
    status, rows = run("least_squares", "lasso", "--y", "body_mass_g", table=birds[["body_mass_g"]])
    assert status == 0 and rows["least_squares"]["mode"] == pytest.approx([birds["body_mass_g"].mean()])


def test_a_row_that_is_refused_does_not_lose_the_others(run, birds):
    table = birds[[*COLUMNS, "body_mass_g"]].assign(copy=birds[COLUMNS[0]])
    status, rows = run("least_squares", "ridge", "--y", "body_mass_g", table=table)
    assert status == 3 and rows["ridge"]["verdict"] == "pass"
    assert "collinear columns bill_depth_mm, copy" in rows["least_squares"]["message"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("error", "status"), [(np.linalg.LinAlgError, 3), (MemoryError, 3), (KeyboardInterrupt, 130)]
)
def test_what_finished_is_kept(error, status, monkeypatch, capsys):
    right = map_command.equivalence

    def breaking(name):
        if name == "lasso":
            raise error
        return right(name)

    monkeypatch.setattr(map_command, "equivalence", breaking)
    assert main(["map", "ridge", "lasso", "--json"]) == status
    results = json.loads(capsys.readouterr().out)["results"]
    assert [result["verdict"] for result in results] == ["pass", "inconclusive"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--y COLUMN"),
        (["--y", "mass"], "no column 'mass'"),
        (["--y", "species"], "numbers or two categories"),
        (["--y", "male", "--x", "male"], "given twice"),
        (["ridg", "--y", "male"], "did you mean 'ridge'"),
        (["beta33", "--y", "body_mass_g"], "trials=COLUMN"),
        (["ridge", "--y", "body_mass_g", "--prior", "scale=1"], "unknown --prior 'scale'"),
        (["ridge", "--y", "body_mass_g", "--prior", "precision=high"], "precision must hold real numbers"),
        (["lp", "--y", "body_mass_g", "--prior", "p=0.5"], "not convex"),
    ],
)
def test_bad_input(run, arguments, cause):
    status, message = run(*arguments)
    assert status == 2 and cause in message
