"""One battery for every family in the catalogue."""

import inspect

import numpy as np
import pytest

import conjucheck as cc
from conjucheck.catalogue import FAMILIES, PROBLEMS

every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
QUICK = {name: problem for name, problem in PROBLEMS.items() if "reference" not in problem.tags}
every_problem = pytest.mark.parametrize("problem", QUICK.values(), ids=QUICK)


def as_numbers(family):
    """The first problem's inputs as the twin stores them: no labels, and one row an observation."""
    inputs = family.bind(**family.problems[0].inputs)
    stored = {variable.name: variable.get_value() for variable in family.twin(**inputs).data_vars}
    return {name: stored.get(name, value) for name, value in inputs.items()}


def data_names(family):
    parameters = inspect.signature(family.closed_form).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]


def row_names(family, inputs):
    return [name for name in inputs if name in (*data_names(family), *family.new_inputs(inputs))]


def take(family, inputs, rows):
    return inputs | {name: np.asarray(inputs[name])[rows] for name in row_names(family, inputs)}


def continues(family):
    """A conjugate posterior is a prior of its own kind."""
    inputs = family.problems[0].inputs
    if "easy" not in family.problems[0].tags:
        return False
    return bool(parameters := family.closed_form(**inputs).parameters) and set(parameters) <= set(
        family.bind(**inputs)
    )


every_conjugate_family = pytest.mark.parametrize(
    "family", [pytest.param(family, id=name) for name, family in FAMILIES.items() if continues(family)]
)


def test_the_catalogue_names_every_family_of_both_sides():
    for side in (cc.analytic, cc.models):
        assert {name for name, value in vars(side).items() if inspect.isfunction(value)} == set(FAMILIES)


@every_family
def test_both_sides_take_the_same_arguments(family):
    def arguments(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    assert arguments(family.twin) == arguments(family.closed_form)


@pytest.mark.sweep
@every_problem
def test_prior_times_likelihood_over_posterior_is_the_evidence(problem):
    exact = problem.exact()
    result = cc.verify(problem.model(), exact)
    assert result.verdict == "pass", result.message
    assert exact.log_evidence is None or result.log_evidence == pytest.approx(exact.log_evidence, abs=1e-7)


# One more count gives a change point one more place to be, so its test is with its family's.
@pytest.mark.sweep
@pytest.mark.parametrize(
    "family",
    [pytest.param(each, id=name) for name, each in FAMILIES.items() if name != "poisson_change_point"],
)
def test_the_predictive_is_a_ratio_of_evidences(family):
    inputs = as_numbers(family)
    before = family.closed_form(**inputs)
    new = {name: value[:1] if np.ndim(value) else value for name, value in family.new_inputs(inputs).items()}
    (response,) = set(data_names(family)) - set(new)
    predictive = before.predictive(**new)
    for value in predictive.rvs(size=(3, 1) if "X" in new else 3, random_state=1):
        rows = {name: row for name, row in {**new, response: value}.items() if name in inputs}
        joined = {
            name: np.concatenate([inputs[name], np.reshape(row, (1, *np.shape(inputs[name])[1:]))])
            for name, row in rows.items()
        }
        after = family.closed_form(**inputs | joined)
        log_density = predictive.logpmf if predictive.discrete else predictive.logpdf
        assert np.sum(log_density(value)) == pytest.approx(after.log_evidence - before.log_evidence, abs=1e-7)


@every_conjugate_family
def test_two_batches_give_the_same_as_one(family):
    inputs = as_numbers(family)
    count = len(inputs[data_names(family)[0]])
    everything = np.r_[np.arange(count), np.arange(count)]
    cut = (count + 1) // 2
    whole = family.closed_form(**take(family, inputs, everything))
    first = family.closed_form(**take(family, inputs, everything[:cut]))
    second = family.closed_form(**take(family, inputs, everything[cut:]) | first.parameters)
    for name, value in whole.parameters.items():
        np.testing.assert_allclose(second.parameters[name], value, rtol=1e-8)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, abs=1e-7)


@pytest.mark.sweep
@every_conjugate_family
def test_no_data_gives_back_the_prior(family):
    inputs = take(family, as_numbers(family), slice(0))
    exact = family.closed_form(**inputs)
    for name, value in exact.parameters.items():
        np.testing.assert_allclose(value, inputs[name], rtol=1e-10, atol=1e-14)
    assert exact.log_evidence == pytest.approx(0, abs=1e-9)
    assert cc.verify(family.twin(**inputs), exact).verdict == "pass"


@pytest.mark.sweep
@every_problem
def test_exact_draws_pass_the_judge(problem):
    exact = problem.exact()
    draws = {
        name: value.reshape(4, -1, *value.shape[1:]) for name, value in exact.sample(6000, seed=2).items()
    }
    result = cc.check_draws(draws, exact, alpha=1e-3 / len(PROBLEMS))
    assert result.verdict == "pass", result.message


SPOILERS = {
    "NaN": lambda value: value * np.nan,
    "infinite": lambda value: value + np.inf,
    "negative": lambda value: -np.abs(value) - 1,
    "zero": lambda value: value * 0,
    "fractional": lambda value: value + 0.5,
    "extra axes": lambda value: np.ones((2, 3, 4)),
    "empty": lambda value: [],
    "text": lambda value: "many",
    "missing": lambda value: None,
}


@pytest.mark.sweep
@every_family
def test_both_sides_refuse_the_same_input_in_the_same_words(family):
    def complaint(function, inputs):
        try:
            function(**inputs)
        except ValueError as error:
            return str(error)
        return None

    inputs = as_numbers(family)
    for name, value in inputs.items():
        if np.asarray(value).dtype.kind not in "if":
            continue
        for kind, spoil in SPOILERS.items():
            spoiled = inputs | {name: spoil(np.asarray(value, dtype=float))}
            said = complaint(family.closed_form, spoiled)
            assert said == complaint(family.twin, spoiled), (name, kind)
            if kind in ("NaN", "infinite", "extra axes", "missing"):
                assert name in (said or ""), (name, kind)


@pytest.mark.sweep
@every_family
def test_the_weak_prior_and_a_stronger_one_are_valid(family):
    inputs = as_numbers(family)
    weak = inputs | family.weak_prior(inputs)
    for prior in (weak, family.scaled_prior(inputs, 2.0)):
        assert np.isfinite(family.closed_form(**prior).summary()["lower"]).all()
