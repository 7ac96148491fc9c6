import json
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import stats

import conjucheck as cc
from conjucheck.cli import main
from conjucheck.results.pages import Chart
from conjucheck.results.report import write_report
from conjucheck.results.result import Verdict, combine, conclude, panels_of
from conjucheck_analytic.solution.panels import Panel, Series, interval_series

NASTY = '<script>alert("$x^$")</script>'


def panel(x, y, **options):
    return Panel(NASTY, NASTY, NASTY, (Series("line", x, y, NASTY),), **options)


@pytest.fixture
def result():
    table = {"title": NASTY, "columns": [NASTY], "rows": [[NASTY], [np.inf]]}
    details = {"model": NASTY, "about": NASTY, "tables": [table]}
    return conclude(Verdict.FAIL, NASTY, name=NASTY, details=details, panels=lambda: [panel([0, 1], [0, 1])])


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_page_stands_alone_and_text_stays_text(result, tmp_path):
    write_report([result], tmp_path, note=NASTY)
    for page in ((tmp_path / "report.html").read_text(encoding="utf-8"), result._repr_html_()):
        assert "&lt;script&gt;" in page
        for tag, attributes in tags(page):
            assert tag not in ("script", "link", "img")
            assert attributes.get("href", "#").startswith("#")
    result.plot().canvas.draw()


def test_json_is_strict(result, tmp_path):
    write_report([result], tmp_path)
    document = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert document["results"][0]["tables"][0]["rows"][1] == [None]


def test_a_result_is_true_only_if_it_passed_and_survives_pickling(result):
    assert [bool(conclude(verdict, "")) for verdict in Verdict] == [True, False, False]
    assert pickle.loads(pickle.dumps(result))._repr_html_() == result._repr_html_()


def test_no_checks_are_no_pass():
    assert combine([]).verdict == "inconclusive"


@pytest.mark.parametrize("x", [[0, 1], [1e9, 1e9 + 0.01], [0.999997, 1], [-3e-12, 4e-12], [5, 5], [0, 0]])
def test_ticks_are_distinct_and_inside_the_plot(x):
    axis = Chart(panel(x, [0, 1])).x
    places, labels = zip(*axis.ticks, strict=True)
    assert len(set(labels)) == len(labels)
    assert axis.start - 0.1 <= min(places) <= max(places) <= axis.end + 0.1


def test_a_line_is_broken_where_it_cannot_be_drawn():
    (mark,) = Chart(panel([1, 2, 3, 4, 5], [1, 10, 0, 100, 1000], log_y=True)).marks
    assert re.findall("[A-Za-z]", mark.path) == ["M", "L", "M", "L"]


def test_named_rows_run_from_the_top_in_both_renderings():
    panel = Panel("", "", "", (interval_series([0, 1], [2, 3], [0, 1], ""),), rows=("first", NASTY))
    chart = Chart(panel)
    (top, first), (bottom, _) = chart.y.ticks
    assert first == "first" and top < bottom < chart.y.start
    assert re.findall(r"([ML])\S+ ([\d.]+)", chart.marks[0].path) == [
        (command, f"{height:.1f}") for height in (top, bottom) for command in "ML"
    ]
    (ax,) = conclude(Verdict.PASS, "", panels=lambda: [panel]).plot().axes
    assert ax.yaxis_inverted() and ax.get_yticklabels()[0].get_text() == "first"


def test_a_fit_of_groups_shows_the_outer_posterior_and_a_row_for_each_group(tmp_path):
    (data := tmp_path / "studies.csv").write_text("study,effect,se\nOslo [1],28,15\nLima,8,10\nPune,-3,16\n")
    assert main(["fit", "hierarchical_normal", str(data), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall("<figcaption>(.*)</", page)[:3] == ["tau", "mu", "theta"]
    assert ">Oslo [1]</text>" in page and page.index("<caption>Posterior") < page.index("<figure>")


def test_drift_weights_and_an_estimate_each_have_their_picture():
    exact, rng = {"x": stats.norm()}, np.random.default_rng(1)
    drifting = cc.check_kernel(lambda state, rng: {"x": state["x"] + 0.1}, exact, chains=1000)
    x = rng.normal(0, 2, (4, 1000))
    weighted = cc.check_draws({"x": x}, exact, log_weights=-3 * x**2 / 8)
    estimated = cc.verify_evidence("bernoulli", -6.0, error=0.1)
    for result, label in (drifting, "a right kernel"), (weighted, "equal weights"), (estimated, "estimate"):
        assert f">{label}</" in result._repr_html_()
        assert len(result.plot().axes) == len(panels_of(result))


def test_an_outer_variable_is_shown_though_others_are_more_suspect():
    exact = {"tau": stats.gamma(3), "theta": lambda tau: stats.norm(np.zeros(5), tau)}
    rng = np.random.default_rng(1)
    tau = rng.gamma(3, size=(4, 1000))
    result = cc.check_draws({"tau": tau, "theta": rng.normal(2, tau[..., None], (4, 1000, 5))}, exact)
    assert [panel.title.partition("[")[0] for panel in panels_of(result)] == ["theta"] * 3 + ["tau"]
