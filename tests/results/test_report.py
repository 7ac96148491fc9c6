import json
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from conjucheck.results.pages.chart import Chart
from conjucheck.results.report import write_report
from conjucheck.results.result import Verdict, combine, conclude
from conjucheck_analytic.solution.panels import Panel, Series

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
