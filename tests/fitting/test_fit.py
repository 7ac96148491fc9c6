import io
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import conjucheck as cc
from conjucheck.catalogue import FAMILIES
from conjucheck.catalogue.families import is_numeric
from conjucheck.cli import main
from conjucheck.results.result import Verdict, combine, conclude

LINE = "x,z,y\n-2,1,7\n-1,0,8\n0,3,10\n1,1,11\n2,5,14\n"
# A family that is stated by Python functions has no command line.
FROM_FILES = [name for name, entry in FAMILIES.items() if "family" not in entry.problems[0].inputs]


def as_file(family):
    """The family's first problem as CSV text, the options that name its columns, and its other arguments."""
    inputs = family.problems[0].inputs
    first, *others = (name for name in family.data_arguments if name in inputs)
    data = inputs.pop(first)
    frame = pd.DataFrame([data] if isinstance(data, dict) or np.ndim(data) == 0 else data).add_prefix("c")
    options = f"--x {' '.join(frame)} --no-intercept"
    return (
        frame.assign(**{name: np.asarray(inputs.pop(name)) for name in others}).to_csv(index=False),
        options,
        inputs,
    )


def stated(inputs):
    values = {
        name: np.asarray(value).tolist() if is_numeric(value) else value for name, value in inputs.items()
    }
    return "".join(f" --prior {name}={value}".replace(", ", ",") for name, value in values.items())


@pytest.mark.sweep
@pytest.mark.parametrize("name", FROM_FILES)
def test_every_family_from_a_file(fit, name):
    text, options, inputs = as_file(FAMILIES[name])
    exact = cc.problem(FAMILIES[name].problems[0].name).exact()
    document = fit(name, text, options + stated(inputs))
    assert document["log_evidence"] == pytest.approx(exact.log_evidence, rel=1e-9)
    means = [math.inf if row["mean"] is None else row["mean"] for row in document["summary"].values()]
    assert means == pytest.approx(exact.summary()["mean"].tolist())

    weak = FAMILIES[name].weak_prior(FAMILIES[name].problems[0].inputs)
    default = fit(name, text, options + stated({key: inputs[key] for key in inputs if key not in weak}))
    assert set(default["defaults"]) == set(weak)
    assert math.isfinite(default["log_evidence"])
    assert default["predictive"]["summary"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("girls,births\n4,9\n3,6\n", ""),
        ("births,girls\n9,4\n6,3\n", "--x girls births"),
        ("births,girls\n9,4\n6,3\n", "--y Girls --x births"),
        ("births,girls\n9,4\n6,3\n", "--y girls"),
        ("year,births,girls\n1,9,4\n2,6,3\n", "--x girls --prior trials=births"),
        ("trials,year,successes\n9,1,4\n6,2,3\n", ""),
        ("girls\n2\n2\n3\n", "--prior trials=5"),
    ],
)
def test_ways_to_name_successes_and_trials(fit, text, options):
    assert fit("beta_binomial", text, options)["parameters"] == {"a": 8, "b": 9}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("who,votes\n2,7\n1,5\n", "--x who --y votes"),
        ("who,count\n2,7\n1,5\n", ""),
        ("who,votes\n2,7\n1,5\n", "--x votes"),
        ("2,1\n3,4\n4,1\n", "--x 2 1"),
        ("votes,who\n3,z\n5,a\n4,z\n", ""),
        ("z,a\n7,5\n", ""),
    ],
)
def test_ways_to_lay_out_counts(fit, text, options):
    document = fit("dirichlet_multinomial", text, options)
    assert document["parameters"]["alpha"] == [8, 6]
    assert document["labels"]["pi"] in (["2", "1"], ["z", "a"])


def test_faces_of_a_die_are_labels(fit):
    document = fit("dirichlet_categorical", "face\n1\n10\n2\n2\n")
    chances = {name: row["probability"] for name, row in document["predictive"]["summary"].items()}
    assert chances == pytest.approx({"new[1]": 2 / 7, "new[2]": 3 / 7, "new[10]": 2 / 7})
    assert fit("dirichlet_categorical", "k\n0\n2\n", "--prior alpha=1,1,1")["parameters"]["alpha"] == [
        2,
        1,
        2,
    ]


@pytest.mark.parametrize("cells", ["Yes no YES", "TRUE FALSE TRUE", "true false 1", "1 0 1"])
def test_yes_and_no(fit, cells):
    rows = "".join(f"{place + 5},{cell}\n" for place, cell in enumerate([*cells.split(), ""]))
    document = fit("beta_bernoulli", "id,answer\n" + rows)
    assert (document["parameters"], document["n"], document["dropped"]) == ({"a": 3, "b": 2}, 3, 1)


def test_exposure_as_a_column_and_in_a_prediction(fit, tmp_path):
    (tmp_path / "new.csv").write_text("years\n1\n3\n")
    options = f"--x deaths years --prior a=3 b=5 --predict {tmp_path / 'new.csv'}"
    document = fit("gamma_poisson", "deaths,years\n1,0.5\n2,1.5\n", options)
    assert document["parameters"] == {"a": 6, "b": 7}
    assert [row["mean"] for row in document["predictive"]["summary"].values()] == pytest.approx(
        [6 / 7, 18 / 7]
    )


@pytest.mark.parametrize("precision", ["4", "4,4", "4,0;0,4", "0,4,4"])
def test_a_stated_precision_leaves_the_intercept_free_as_ridge_does(fit, tmp_path, precision):
    (tmp_path / "new.csv").write_text("Z;X\n1;0,5\n;1\n2;3\n")
    options = f"--y y --prior sigma=2 precision={precision} --predict {tmp_path / 'new.csv'}"
    document = fit("linear_regression", LINE, options)
    ridge = Ridge(alpha=16).fit([[-2, 1], [-1, 0], [0, 3], [1, 1], [2, 5]], [7, 8, 10, 11, 14])
    assert list(document["summary"]) == ["w[intercept]", "w[x]", "w[z]"]
    assert document["parameters"]["m"] == pytest.approx([ridge.intercept_, *ridge.coef_])
    predicted = {name: row["mean"] for name, row in document["predictive"]["summary"].items()}
    assert predicted == pytest.approx(
        dict(zip(["row 2", "row 4"], ridge.predict([[0.5, 1], [3, 2]]), strict=True))
    )


@pytest.mark.parametrize(
    ("family", "text", "options", "message"),
    [
        ("normal_gamma", "a,b\n1,2\n", "", "name the data with --x COLUMN. The columns of"),
        ("normal_gamma", LINE, "--x x y", "takes a column for x, but 2 are given"),
        ("normal_gamma", LINE, "--x x --prior kapa=1", "did you mean 'kappa'"),
        ("normal_gamma", LINE, "--x x --prior m=high", "m must hold real numbers"),
        ("normal_gamma", LINE, "--x x --level 95", "level must be between 0 and 1"),
        ("normal_gamma", LINE, "--x x --predict other.csv", "Leave --predict out"),
        ("normal_mean", LINE, "--x x", "add --prior sigma=VALUE"),
        ("linear_regression", LINE, "--y y", "add --prior sigma=VALUE"),
        ("linear_regression", "a,b\n1,2\n", "", "the response with --y"),
        ("linear_regression", LINE, "--x y --y y", "given twice"),
        (
            "linear_regression",
            "a,b,y\n1,2,0\n2,4,1\n3,6,1\n",
            "--prior sigma=1 precision=0",
            "collinear columns a, b",
        ),
        ("wishart_precision", LINE, "--prior mu=1,2", "x (5, 3), mu (2,)"),
        ("gamma_poisson", "n\nNA\n2\n-1\n", "", "row 4, column 'n': x must be counts"),
        ("beta_binomial", "s,n\n1,2\n9,5\n", "", "row 3, column 's': successes cannot exceed trials"),
        ("beta_bernoulli", "a\nyes\nno\nmaybe\n", "", "row 4, column 'a' holds 'maybe'"),
        (
            "dirichlet_multinomial",
            "k,n\na,1\nb,-2\n",
            "",
            "row 3, column 'n' holds '-2', which is not a count",
        ),
        ("dirichlet_multinomial", "k,n\n1,1\n2,2\n", "", "--x COLUMN --y COLUMN"),
        ("exponential_family", "x\n1\n", "", "stated in Python"),
    ],
)
def test_refusals_say_what_to_do(fit, family, text, options, message):
    assert message in fit(family, text, options)["error"]


def test_the_text_names_the_default_prior_and_the_rows_left_out(tmp_path, capsys):
    (tmp_path / "data.csv").write_text("k\n\x1b[31ma\nb\nB\nNA\n")
    assert main(["fit", "dirichlet_categorical", str(tmp_path / "data.csv")]) == 0
    printed = capsys.readouterr()
    assert "weak default for alpha" in printed.out
    assert "1 more left out" in printed.out
    assert "\x1b" not in printed.out
    assert "'B' and 'b' are counted as two categories" in printed.err


def test_check_and_report(fit, tmp_path):
    options = f"--check --seed 1 --out {tmp_path / 'out'}"
    document = fit("dirichlet_multinomial", "k,n\n<b>$x$,30\nb,20\nc,10\n", options)
    assert [(part["name"], part["verdict"]) for part in document["results"][0]["parts"]] == [
        ("verify", "pass"),
        ("NUTS", "pass"),
    ]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x$" in page and "<b>$x$" not in page
    assert "evidence and the prior" in page


def test_a_wrong_closed_form_fails_the_check(command, tmp_path, monkeypatch):
    right = cc.analytic.beta_bernoulli
    monkeypatch.setattr(cc.analytic, "beta_bernoulli", lambda x, *, a, b: right(x, a=a + 1, b=b))
    (tmp_path / "data.csv").write_text("x\n1\n0\n")
    status, document = command("fit", "beta_bernoulli", tmp_path / "data.csv", "--out", tmp_path)
    assert (status, document["verdict"]) == (1, "fail")


@pytest.mark.parametrize(("verified", "status"), [(Verdict.PASS, 3), (Verdict.FAIL, 1)])
def test_nuts_does_not_overrule_bayes_rule(command, tmp_path, monkeypatch, verified, status):
    parts = [conclude(Verdict.FAIL, "one mode", name="posterior"), conclude(verified, "", name="verify")]
    monkeypatch.setattr(
        "conjucheck.sampler_checks.comparison.compare_problem", lambda *_, **__: combine(parts)
    )
    (tmp_path / "data.csv").write_text("x\n1\n0\n")
    assert command("fit", "beta_bernoulli", tmp_path / "data.csv", "--check")[0] == status


def test_the_plot_of_the_priors_strength():
    axes = cc.plot_prior_strength("beta_binomial", 9, 10, a=1, b=1).axes
    factors, medians = axes[0].lines[0].get_data()
    assert (factors[0], factors[-1]) == pytest.approx((1e-3, 1e3))
    # Beta(9, 1) has its median at 2^(-1/9), and Beta(1009, 1001) close to its mean.
    assert (medians[0], medians[-1]) == pytest.approx((2 ** (-1 / 9), 1009 / 2010), abs=2e-4)
    assert axes[1].lines[1].get_ydata() == pytest.approx(-math.log(11))


@pytest.mark.parametrize(
    ("words", "entry", "expected"),
    [
        ("beta_binomial placenta_previa.csv", "mu", (0.446028513238, 0.415065492455, 0.477199770629)),
        (
            "normal_gamma midge.csv --prior m=1.9 kappa=1 a=.5 b=.005",
            "mu",
            (1.814, 1.72677754163, 1.90122245837),
        ),
        (
            "normal_gamma newcomb.csv --prior m=0 kappa=0 a=-.5 b=0",
            "mu",
            (26.2121212121, 23.5705906838, 28.8536517405),
        ),
    ],
)
def test_published_intervals(command, outside, words, entry, expected):
    family, name, *options = words.split()
    row = command("fit", family, outside / name, *options)[1]["summary"][entry]
    assert (row["mean"], row["lower"], row["upper"]) == pytest.approx(expected, rel=1e-10)


def test_published_regressions(command, outside):
    columns = ["--x", "flipper_length_mm", "--y", "body_mass_g"]
    for prior, error in ((["--prior", "precision=0"], 1e-12), ([], 1e-5)):
        _, document = command("fit", "regression_normal_gamma", outside / "penguins.csv", *columns, *prior)
        assert document["parameters"]["m"] == pytest.approx([-5780.83135807706, 49.6855664061001], rel=error)
        assert (document["n"], document["dropped"]) == (342, 2)
    options = ["--y", "deaths", "--prior", "trials=animals", "precision=0"]
    _, document = command("fit", "logistic_regression", outside / "bioassay.csv", *options)
    assert document["mode"]["w"] == pytest.approx([0.846580228091, 7.74881715059], rel=1e-9)
    certified = pd.read_csv(outside / "nist_certified.csv").query("dataset == 'Longley'")["value"][:7]
    _, document = command(
        "fit", "regression_normal_gamma", outside / "nist_longley.csv", "--prior", "precision=0"
    )
    assert document["parameters"]["m"] == pytest.approx(certified.tolist(), rel=1e-10)


def test_a_column_of_text_is_not_left_out_of_a_regression_in_silence(fit):
    text = "length,depth,y\n181 mm,18,yes\n186 mm,17,no\n195 mm,19,yes\n"
    assert fit("regression_normal_gamma", text)["notes"] == [
        "left out 'length', as only columns of numbers are taken unless --x names them"
    ]
    assert fit("regression_normal_gamma", text, "--x depth")["notes"] == []


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_whose_encoding_lacks_a_character(tmp_path, monkeypatch, encoding):
    (tmp_path / "data.csv").write_text("k\n東京\nb\n", encoding="utf-8")
    output = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr("sys.stdout", output)
    assert main(["fit", "dirichlet_categorical", str(tmp_path / "data.csv"), "--out", str(tmp_path)]) == 0
    output.seek(0)
    assert r"pi[\u6771\u4eac]" in output.read()


def test_a_mean_and_an_sd_below_the_data_are_not_data(fit):
    document = fit("normal_gamma", "id,wing\n1,1.6\n2,1.7\n3,1.9\nMean,1.733\nSD,0.153\n", "--x wing")
    assert (document["n"], document["summary"]["mu"]["mean"]) == (3, pytest.approx(5.2 / 3))
    assert "5 ('Mean'), 6 ('SD')" in document["notes"][0]
