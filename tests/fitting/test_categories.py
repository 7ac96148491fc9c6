"""Categories as predictors and as a response. With a flat prior, the weights are differences of means."""

import math

import pytest

GROUPS = "site,y\nsouth,5\nnorth,1\nwest,9\nNorth,3\nsouth,7\nwest,13\n"
FLAT = "--y y --x site --prior sigma=1 precision=0"
# The odds of male are 1/2 at the low dose, and 3 at the high one.
SEXES = "dose,sex\nlow,{m}\nlow,{f}\nlow,{f}\nhigh,{m}\nhigh,{m}\nhigh,{m}\nhigh,{f}\n"


def means(table):
    return {name: row["mean"] for name, row in table.items()}


def test_a_predictor_is_set_against_its_first_category(fit, tmp_path):
    (tmp_path / "new.csv").write_text("Site\nWEST\nsouth\n")
    document = fit("linear_regression", GROUPS, f"{FLAT} --predict {tmp_path / 'new.csv'}")
    assert means(document["summary"]) == pytest.approx(
        {"w[intercept]": 2, "w[site=south]": 4, "w[site=west]": 9}
    )
    assert means(document["predictive"]["summary"]) == pytest.approx({"row 2": 11, "row 3": 6})
    assert document["coding"]["site"]["baseline"] == "north"
    assert "baseline 'north'" in document["notes"][0]


def test_without_an_intercept_every_category_has_a_weight(fit):
    assert fit("linear_regression", GROUPS, f"{FLAT} --no-intercept")["parameters"]["m"] == pytest.approx(
        [2, 6, 11]
    )
    with_ones = GROUPS.replace("\n", ",1\n").replace("y,1", "y,one")
    options = FLAT.replace("site", "one site")
    assert fit("linear_regression", with_ones, options)["parameters"]["m"] == pytest.approx([2, 4, 9])


@pytest.mark.parametrize(("female", "male"), [("female", "male"), ("F", "M")])
def test_a_response_is_1_for_its_second_category(fit, command, tmp_path, female, male):
    text = SEXES.format(f=female, m=male)
    weights = [math.log(3), math.log(1 / 6)]
    document = fit("logistic_regression", text, "--y sex --x dose --prior precision=0")
    assert document["mode"]["w"] == pytest.approx(weights)
    assert document["coding"]["sex"] == {"baseline": female, "indicators": {"sex": male}}
    _, document = command(
        "map", "cross_entropy", "--data", tmp_path / "data.csv", "--y", "sex", "--x", "dose"
    )
    assert document["results"][0]["mode"] == pytest.approx(weights)
    assert fit("beta_bernoulli", text, "--x sex")["parameters"] == {"a": 5, "b": 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,y\n181 mm,1\n181 mm,2\n190 mm,3\n", "'181 mm', which is not a number"),
        ("site,y\na,1\nb,2\nc,3\n", "other text in every row"),
        ("site,y\na,1\na,2\n", "predicts nothing"),
        ("site,y\n1,male\n2,female\n3,unknown\n", "3 categories"),
    ],
)
def test_text_that_is_no_category(fit, text, message):
    assert message in fit("linear_regression", text, FLAT)["error"]


def test_a_new_category_cannot_be_predicted(fit, tmp_path):
    (tmp_path / "new.csv").write_text("site\nwest\neast\n")
    error = fit("linear_regression", GROUPS, f"{FLAT} --predict {tmp_path / 'new.csv'}")["error"]
    assert "row 3, column 'site' holds 'east'" in error
