import numpy as np
import pandas as pd
import pytest

import conjucheck as cc
from conjucheck.readers import tables

IDENTITY = "a,B,y\n1,0,0\n0,1,0\n"
LINE = "x,z,y\n-2,1,7\n-1,0,8\n0,3,10\n1,1,11\n2,5,14\n"


def table(rows, columns):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("c")
    return frame.rename(columns={"c0": "y"}).round(3)


def test_a_prior_with_labels_goes_to_the_columns_that_it_names(fit):
    options = "--no-intercept --prior sigma=1 precision=1 m={b:10,a:0}"
    assert fit("linear_regression", IDENTITY, options)["parameters"]["m"] == pytest.approx([0, 5])


@pytest.mark.parametrize(
    ("family", "labelled", "plain"),
    [
        (
            "linear_regression",
            'sigma=1 m={"z":3,"x":1} precision={"Z":5,"x":2}',
            "sigma=1 m=1,3 precision=2,5",
        ),
        ("linear_regression", 'sigma=1 precision={"z":5,"intercept":9,"x":2}', "sigma=1 precision=9,2,5"),
        (
            "regression_normal_gamma",
            'precision={"z":{"z":5,"x":1},"x":{"x":2,"z":1}}',
            "precision=2,1;1,5",
        ),
        ("gaussian_process", 'sigma=1 lengthscale={"z":9,"x":1}', "sigma=1 lengthscale=1,9"),
        ("wishart_precision", 'mu={"y":10,"x":0,"z":2}', "mu=0,2,10"),
    ],
)
def test_labels_in_any_order_give_the_answer_of_the_columns_order(fit, family, labelled, plain):
    assert fit(family, LINE, f"--prior {labelled}") == fit(family, LINE, f"--prior {plain}")


def test_a_prior_that_names_categories(fit):
    document = fit("dirichlet_categorical", "k\na\nb\nb\n", '--prior alpha={"c":1,"b":10,"a":5}')
    assert dict(zip(document["labels"]["pi"], document["parameters"]["alpha"], strict=True)) == dict(
        a=6, b=12, c=1
    )


@pytest.mark.parametrize(
    ("m", "message"),
    [('{"x":1}', "has none for 'z'"), ('{"x":1,"z":1,"w":1}', "also has 'w'"), ('{"x":1,"X":1}', "twice")],
)
def test_labels_that_are_not_the_columns_are_refused(fit, m, message):
    assert message in fit("linear_regression", LINE, f"--prior sigma=1 m={m}")["error"]


def test_one_column_of_a_prediction_cannot_stand_for_two(fit, tmp_path):
    (tmp_path / "new.csv").write_text("a\n1\n")
    options = f"--prior sigma=1 --predict {tmp_path / 'new.csv'}"
    assert (
        "a column for each of 'a', 'A'" in fit("linear_regression", "a,A,y\n1,0,0\n0,1,0\n", options)["error"]
    )


def test_labels_in_an_equivalence_and_in_map(command, tmp_path):
    X, m = pd.DataFrame(np.eye(2), columns=["a", "b"]), pd.Series({"b": 10, "a": 0})
    result = cc.equivalence("tikhonov", X, [0, 0], sigma=1, m=m, precision={"b": 4, "a": 1})
    assert result.details["mode"] == pytest.approx([0, 8])
    (tmp_path / "data.csv").write_text(IDENTITY)
    prior = ["--prior", "sigma=1", 'm={"b":10,"a":0}', "precision=1"]
    _, document = command("map", "ridge", "--data", tmp_path / "data.csv", "--y", "y", *prior)
    # The intercept is minus the weights' mean, and each lies halfway between that mean and its prior's.
    assert document["results"][0]["mode"] == pytest.approx([-5, 2.5, 7.5])


def test_a_wide_table_looks_at_each_column_of_text_once_or_twice(fit, monkeypatch):
    looks = []
    monkeypatch.setattr(tables, "_mostly_numbers", lambda column: looks.append(column.name))
    document = fit("regression_normal_gamma", table(130, 120).assign(name="a").to_csv(index=False))
    assert len(document["summary"]) == 121
    assert looks in (["name"], ["name"] * 2)


def test_past_the_limit_of_columns(fit):
    error = fit("regression_normal_gamma", table(3, 2002).to_csv(index=False))["error"]
    assert "2,001 columns, and the limit is 2,000" in error


def test_a_large_precision_matrix_is_summarised_whole_or_refused(fit):
    document = fit("normal_wishart", table(60, 30).to_csv(index=False))
    W, nu = (document["parameters"][name] for name in ("W", "nu"))
    assert len(document["summary"]) == 30 * 30 + 30
    assert document["summary"]["Lambda[c7,c8]"]["mean"] == pytest.approx(nu * W[7][8])
    assert (
        "501 columns, and the limit is 500"
        in fit("normal_wishart", table(3, 501).to_csv(index=False))["error"]
    )
