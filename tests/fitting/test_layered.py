"""Tables of groups and series, as people write them."""

import math

import numpy as np
import pytest

from conjucheck.catalogue import FAMILIES
from conjucheck.cli import main
from conjucheck.fitting.columns import Request
from conjucheck.fitting.dataset import read_dataset

SCHOOLS = list(zip("ABCDEFGH", [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], strict=True))
LEVEL = "--prior sigma=1 step=1 m=0 precision=1"


@pytest.fixture
def data(tmp_path):
    def run(family, text, **request):
        (tmp_path / "data.csv").write_text(text)
        found = read_dataset(FAMILIES[family], tmp_path / "data.csv", Request(**request)).arguments()
        return {name: column.to_dict() for name, column in found.items()}

    return run


def test_a_meta_analysis_meets_the_published_answer(fit, tmp_path):
    (tmp_path / "new.csv").write_text("vi\n25\n400\n")
    rows = "".join(f"{2000 + y},{name},{se**2},{y}\n" for name, y, se in SCHOOLS)
    options = f"--prior m=0 precision=1/25 tau_scale=5 --predict {tmp_path / 'new.csv'}"
    document = fit("hierarchical_normal", "year,study,vi,yi\n" + rows, options)
    assert document["log_evidence"] == pytest.approx(-31.3113473523, abs=1e-6)
    assert document["summary"]["theta[A]"]["mean"] == pytest.approx(6.21188420406, abs=1e-6)
    assert "took 'vi' for variances" in document["notes"][0]
    near, far = (row["sd"] for row in document["predictive"]["summary"].values())
    assert far**2 - near**2 == pytest.approx(375)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("study,effect,se", "{name},{y},{se}"),
        ("Study,Std. Error,Estimate,n", "{name},{se},{y},40"),
        ("studlab,seTE,TE", "{name},{se},{y}"),
        ("author,year,sei,vi,yi", "{name},1999,{se},{v},{y}"),
        ("id,trial,effect_se,effect_size", "{id},{name},{se},{y}"),
        ("who,standard error,gain", "{name},{se},{y}"),
        ("name,variance,logOR,weight", "{name},{v},{y},3"),
        ("who,gain,spread", "{name},{y},{se}"),
        ("school,sigma,y", "{name},{se},{y}"),
    ],
)
def test_the_usual_names_of_an_effect_and_its_error(data, header, row):
    rows = [row.format(id=id, name=name, y=y, se=se, v=se**2) for id, (name, y, se) in enumerate(SCHOOLS)]
    assert data("hierarchical_normal", "\n".join([header, *rows])) == {
        "y": {name: y for name, y, _ in SCHOOLS},
        "sigma": {name: se for name, _, se in SCHOOLS},
    }


@pytest.mark.parametrize(
    ("family", "text", "request_", "expected"),
    [
        ("hierarchical_binomial", "n,events\n9,4\n6,3\n", {}, {0: 4, 1: 3}),
        ("hierarchical_binomial", "site,a,b\n1,4,9\n2,3,6\n", {}, {"site 1": 4, "site 2": 3}),
        ("hierarchical_poisson", "person_years,cases,area\n9,4,N\n6,3,S\n", {}, {"N": 4, "S": 3}),
        (
            "hierarchical_poisson",
            "study,k,t\nLi,4,9\n,3,6\nLi,1,2\nWu,,1\n",
            {},
            {"Li": 4, "row 3": 3, "Li (2)": 1},
        ),
        ("hierarchical_poisson", "a,b,k,t\nN,u,4,9\nS,v,3,6\n", {"label": "B"}, {"u": 4, "v": 3}),
        (
            "hierarchical_normal",
            "a,b,c\n1,4,9\n5,3,6\n",
            {"x": ["b"], "stated": {"sigma": "c"}},
            {0: 4, 1: 3},
        ),
    ],
)
def test_groups_and_their_labels(data, family, text, request_, expected):
    assert next(iter(data(family, text, **request_).values())) == expected


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("year,flow\n1873,9\n1872,5\n1871,2\n1874,\n", ["1871", "1872", "1873"]),
        ("flow,date\n5,2024-02-01\n9,2024-03-01\n2,2024-01-01\n", ["2024-01-01", "2024-02-01", "2024-03-01"]),
        ("month,flow\nJan,2\nFeb,5\nMar,9\n", ["Jan", "Feb", "Mar"]),
        ("year,month,flow\n1999,11,2\n1999,12,5\n2000,1,9\n", [0, 1, 2]),
    ],
)
def test_a_series_is_in_the_order_of_time(fit, text, labels):
    summary = fit("local_level", text, LEVEL)["summary"]
    assert list(summary) == [f"level[{label}]" for label in labels]
    means = np.linalg.solve([[3, -1, 0], [-1, 3, -1], [0, -1, 2]], [2, 5, 9])
    assert [row["mean"] for row in summary.values()] == pytest.approx(means)


def test_uneven_steps_and_dates_that_give_no_order_are_pointed_out(fit):
    assert (
        "first row for the earliest"
        in fit("local_level", "date,flow\n2/1/24,2\n1/1/24,5\n", LEVEL)["notes"][0]
    )
    assert "not equal" in fit("local_level", "year,flow\n1871,2\n1872,5\n1880,9\n", LEVEL)["notes"][0]


def test_predicting_further_ahead(fit, tmp_path):
    (tmp_path / "new.csv").write_text("ahead\n1\n5\n")
    document = fit("local_level", "flow\n2\n5\n9\n", f"{LEVEL} --predict {tmp_path / 'new.csv'}")
    near, far = (row["sd"] for row in document["predictive"]["summary"].values())
    assert far**2 - near**2 == pytest.approx(4)


@pytest.mark.parametrize(
    ("family", "text", "options", "message"),
    [
        ("hierarchical_normal", "study,effect\n1,28\n2,8\n3,5\n", "", "or --prior sigma=NUMBER"),
        ("hierarchical_normal", "effect,se\n2,\n8,\n", "", "every cell of 'se' is empty"),
        ("hierarchical_normal", "mean,sd,n\n2,4,30\n8,5,12\n", "", "sd / √n for a mean"),
        ("hierarchical_normal", "ill_a,n_a,ill_b,n_b\n4,123,11,139\n6,306,29,303\n", "", "name y and sigma"),
        ("hierarchical_normal", "events,total\n4,123\n6,306\n", "", "name y and sigma"),
        ("hierarchical_normal", "effect,lower,upper\n2,1,3\n8,6,9\n", "", "name y and sigma with --x"),
        (
            "hierarchical_normal",
            "study,y,se\nA,1,2\nB,2,0\n",
            "",
            "row 3, column 'se': sigma must be positive",
        ),
        ("hierarchical_normal", "yi,vi\n1,2\n2,-1\n", "", "row 3, column 'vi' holds '-1'"),
        ("local_level", "year,flow\n1871,2\n1872,\n1873,9\n", LEVEL, "row 3, column 'flow' is missing"),
        ("poisson_change_point", "year,n\n1851,2\n1851,5\n", "--label year", "row 3, column 'year'"),
        ("normal_gamma", "year,n\n1851,2\n1852,5\n", "--x n --label year", "--label names groups or times"),
    ],
)
def test_refusals_say_what_to_do(fit, family, text, options, message):
    assert message in fit(family, text, options)["error"]


@pytest.mark.slow
def test_an_infinite_mean_is_shown_as_such(tmp_path, capsys):
    (tmp_path / "data.csv").write_text("events,total\n4,20\n1,19\n9,24\n")
    assert main(["fit", "hierarchical_binomial", str(tmp_path / "data.csv")]) == 0
    printed = capsys.readouterr()
    (row,) = (line.split() for line in printed.out.splitlines() if line.startswith("kappa "))
    assert row[1] == "infinite" and math.isfinite(float(row[4]))
    assert "mean of 'kappa' is infinite" in printed.err


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("words", "evidence"),
    [
        ("hierarchical_binomial rat_tumours.csv", -162.2373590804),
        ("hierarchical_poisson pumps.csv --prior a=0.1 b=1", -36.5776949948),
        ("poisson_change_point coal_mining.csv --prior a=1 b=1", -176.8570346724),
        (
            f"local_level nile.csv --prior sigma={15099**0.5} step={1469.1**0.5} m=1000 precision=1e-6",
            -640.3805408207,
        ),
    ],
)
def test_published_evidence_with_no_column_named(command, outside, words, evidence):
    family, name, *options = words.split()
    assert command("fit", family, outside / name, *options)[1]["log_evidence"] == pytest.approx(
        evidence, abs=1e-6
    )


@pytest.mark.parametrize("third", ["n", "CI lower", "Weight", "p-value", "Sample size"])
def test_a_column_that_is_no_standard_error_is_not_taken_for_one(fit, third):
    text = f"study,effect,{third}\nA,0.7,0.2\nB,0.9,0.5\n"
    assert "(upper − lower) / 3.92" in fit("hierarchical_normal", text)["error"]


@pytest.mark.parametrize("pooled", ["Overall", "Pooled estimate", "Total (95% CI)", "RE Model", "Subtotal"])
def test_a_pooled_row_is_not_counted_as_a_study(data, pooled):
    text = f"study,effect,se\nA,0.7,0.2\n{pooled},0.73,0.19\nTotal care,0.9,0.5\n"
    assert data("hierarchical_normal", text)["y"] == {"A": 0.7, "Total care": 0.9}


def test_a_pooled_row_and_a_ratio_draw_notes(fit):
    pooled, ratio = fit("hierarchical_normal", "study,OR,se\nA,0.7,0.2\nB,0.9,0.5\nOverall,0.8,0.1\n")[
        "notes"
    ]
    assert "left out row 4" in pooled and "give its logarithm" in ratio
