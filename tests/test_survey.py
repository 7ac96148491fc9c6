"""A part of the survey of released samplers."""

import pytest

import conjucheck as cc
from benchmarks.survey import __main__ as survey
from benchmarks.survey import methods

pytestmark = pytest.mark.examples


def test_dynesty_passes_with_its_own_weights_and_evidence():
    from benchmarks.survey.adapters.dynesty import run

    midge = cc.problem("midge")
    target = midge.target()
    found = run(target, seed=1)
    draws = target.constrain(found.samples[None])
    assert cc.check_draws(draws, midge.exact(), log_weights=found.logwt[None])
    assert cc.check_draws(draws, midge.exact(), log_weights=found.logl[None]).verdict == "fail"
    estimate, error = found.logz[-1], found.logzerr[-1]
    assert cc.verify_evidence(midge, estimate, error=error)
    assert cc.verify_evidence(midge, estimate + 1, error=error).verdict == "fail"


def test_advi_passes_or_fails_according_to_the_tolerance():
    problem = cc.problem("bernoulli")
    target = problem.target()
    draws = target.constrain(methods("pymc")["ADVI"].sampler(target, 20_000, 1))
    found = [cc.check_draws(draws, problem.exact(), tolerance=each, approximate=True) for each in (0.3, 0.03)]
    assert [result.verdict for result in found] == ["pass", "fail"], [result.message for result in found]


def test_a_run_saves_its_rows_and_resumes(tmp_path, capsys):
    path = tmp_path / "rows.jsonl"
    survey.run("emcee DEMove midge", path)
    survey.run("emcee DE*Move midge", path)
    rows = survey.stored(path)
    assert len(capsys.readouterr().out.splitlines()) == len(rows) == 2
    right, snooker = rows.values()
    assert (right["verdict"], right["evaluations"]) == ("pass", 32 * 3_001)
    assert snooker["verdict"] == "fail" or snooker["version"] != "3.1.6"


def test_the_page_shows_the_stored_rows():
    page = survey.PAGE.read_text(encoding="utf-8")
    assert all(table in page for table in survey.tables(survey.stored(survey.ROWS)))
