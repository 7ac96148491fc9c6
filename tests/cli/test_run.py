import json
import os
import signal
import subprocess
import sys

import pytest

import conjucheck as cc
from conjucheck.cli import main, run_command

COMMAND = [sys.executable, "-m", "conjucheck"]


def run(capsys, folder, *arguments):
    status = main(["run", *arguments, "--out", str(folder), "--json"])
    return status, json.loads(capsys.readouterr().out)


def verdicts(document):
    return {result["name"]: result["verdict"] for result in document["results"]}


def test_run_writes_what_it_prints(capsys, tmp_path):
    status, document = run(capsys, tmp_path, "coin", "beta33", "--jobs", "1", "--seed", "3")
    assert (status, document["format"], document["verdict"], document["seed"]) == (0, 1, "pass", 3)
    assert json.loads((tmp_path / "results.json").read_text()) == document
    coin = document["results"][0]
    assert [part["name"] for part in coin["parts"]] == ["posterior", "predictive", "verify"]
    assert coin["parts"][0]["probes"]
    assert "pymc" in document["versions"]
    assert "Beta(a=751, b=251)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_pass_gets_one_short_row_under_a_heading_and_a_fail_its_reason(capsys, tmp_path, monkeypatch):
    right = cc.analytic.gamma_poisson
    monkeypatch.setattr(cc.analytic, "gamma_poisson", lambda **inputs: right(**inputs | {"a": 50}))
    names = ["coin", "ridge", "eight_schools_centred", "horse_kicks"]
    assert main(["run", *names, "--jobs", "1", "--tolerance", "0.2", "--out", str(tmp_path)]) == 1
    title, rows = capsys.readouterr().out.split("\n\n")
    coin, ridge, centred, kicks, _ = (row.split(maxsplit=2) for row in rows.splitlines())
    stored = cc.load_results(tmp_path / "results.json").parts
    assert title.count("passes if") == 2
    assert coin == ["pass", "coin", f"{stored[0].details['bound']:g} sd"]
    assert ridge[:2] == ["pass", "ridge"] and float(ridge[2]) < 1e-8
    assert centred[2].startswith("Bayes' rule only")
    assert kicks[0] == "fail" and stored[3].message.endswith(kicks[2])


def test_the_longest_problems_start_first(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(run_command, "start_importing", lambda: None)
    monkeypatch.setattr(run_command, "_run", lambda checks, *settings: started.extend(checks) or {})
    main(["run", "coin", "ridge", "wishart5", "wide_regression", "--jobs", "2", "--out", str(tmp_path)])
    assert started == ["wide_regression", "wishart5", "ridge", "coin"]


def test_results_do_not_depend_on_the_number_of_processes(capsys, tmp_path):
    alone, together = (run(capsys, tmp_path, "coin", "midge", "--jobs", jobs) for jobs in "12")
    assert alone == together


def test_a_worker_starts_without_numba_and_zarr_and_can_still_compile_with_numba():
    script = (
        "import sys, conjucheck.sampler_checks.preload\n"
        "assert not {'numba', 'zarr'} & set(sys.modules)\n"
        "import conjucheck.sampling.by_numba"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_problem_that_breaks_loses_no_other(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(cc.models, "normal_gamma", lambda **inputs: 1 / 0)
    status, document = run(capsys, tmp_path, "midge", "coin", "--jobs", "1")
    assert (status, verdicts(document)) == (3, {"midge": "inconclusive", "coin": "pass"})
    assert "ZeroDivisionError" in document["results"][0]["message"]


def test_a_slip_too_small_for_nuts_is_caught_by_verify(capsys, tmp_path, monkeypatch):
    right = cc.analytic.beta_binomial
    monkeypatch.setattr(cc.analytic, "beta_binomial", lambda **inputs: right(**inputs | {"a": 1.01}))
    status, document = run(capsys, tmp_path, "coin")
    (coin,) = document["results"]
    assert (status, coin["nuts"], coin["verify"]) == (1, "pass", "fail")


@pytest.mark.sweep
@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize(
    ("jobs", "send", "number"),
    [
        ("1", "killpg", "SIGINT"),
        ("2", "killpg", "SIGINT"),
        ("2", "kill", "SIGTERM"),
        ("2", "killpg", "SIGTERM"),
    ],
)
def test_an_interrupt_keeps_what_has_finished_and_leaves_no_process(tmp_path, jobs, send, number):
    arguments = ["run", "coin", "diabetes_selection", "--jobs", jobs, "--out", tmp_path]
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test runner in the background ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "coin" in next(line for line in process.stdout if line.startswith("pass"))
    getattr(os, send)(process.pid, getattr(signal, number))
    # The pipes close only when the last worker has gone.
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    document = json.loads((tmp_path / "results.json").read_text())
    assert (document["verdict"], verdicts(document)["coin"]) == ("inconclusive", "pass")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "con"], "did you mean 'coin'"),
        (["run", "normal_gamma"], "is a family, not a problem"),
        (["run", "coin", "--tolerance", "nan"], "--tolerance must be finite"),
        (["run", "coin", "--jobs", "0"], "--jobs must be"),
        (["run", "coin", "--seed", "-1"], "--seed must be"),
        (["run", "coin", "--out", __file__], "is not a folder that can be written"),
        (["walk"], "invalid choice"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(capsys, arguments, words):
    assert main([*arguments, "--json"]) == 2
    printed = capsys.readouterr()
    assert words in printed.err
    assert words in json.loads(printed.out)["error"]


def test_a_crash_is_not_taken_for_a_fail(capsys, monkeypatch):
    monkeypatch.setattr("conjucheck.cli.list_command.execute", lambda arguments: 1 / 0)
    assert main(["list"]) == 3
    assert "not a verdict" in capsys.readouterr().err


def test_list_names_the_fixed_problems(capsys):
    assert main(["list", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    fixed = "coin sunrise bernoulli placenta_previa poll horse_kicks midge newcomb penguins diabetes"
    assert set(fixed.split()) <= set(document["problems"])
    assert len(document["equivalences"]) == 9
    assert not set(document["problems"]) & set(document["equivalences"])


@pytest.mark.parametrize(
    "arguments", ["--help", "list", "run --help", "map --help", "fit --help", "check --help"]
)
def test_help_and_list_import_neither_pymc_nor_matplotlib(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments.split()]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "conjucheck.cli" in imported
    assert not imported & {"pymc", "pytensor", "matplotlib"}


MODEL = """
import pymc as pm
from scipy import stats

print("loading")
with pm.Model() as model:
    rate = pm.Gamma("rate", 2, 1)
    pm.Poisson("counts", rate, observed=[3, 0, 2, 5])
"""


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        ("", 0),
        ("claim = {'rate': stats.gamma(12, scale=1 / 5)}", 0),
        ("claim = {'rate': stats.gamma(12)}", 1),
    ],
)
def test_a_file_stands_for_a_problem(capsys, tmp_path, claim, status):
    (tmp_path / "visits.py").write_text(MODEL + claim)
    found, document = run(capsys, tmp_path, str(tmp_path / "visits.py"), "--tolerance", "0.1")
    assert (found, list(verdicts(document))) == (status, ["visits"])


@pytest.mark.slow
def test_a_file_reaches_worker_processes_with_its_neighbours(tmp_path):
    (tmp_path / "algebra.py").write_text("def shape(a, total): return a + total")
    claim = "import algebra\nclaim = {'rate': lambda: stats.gamma(algebra.shape(2, 10), scale=1 / 5)}"
    (tmp_path / "visits.py").write_text(MODEL + claim)
    arguments = ["run", tmp_path / "visits.py", "coin", "--jobs", "2", "--json", "--out", tmp_path]
    document = json.loads(subprocess.run([*COMMAND, *arguments], capture_output=True).stdout)
    assert verdicts(document) == {"visits": "pass", "coin": "pass"}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("mine.py", "x = 1", "does not define model"),
        ("mine.py", "model = 1", "must be a pm.Model"),
        ("mine.py", "x = 1\n1 / 0", "ZeroDivisionError: division by zero (FILE, line 2)"),
        ("coin.py", MODEL, "both be called coin"),
    ],
)
def test_a_file_that_is_no_problem_is_refused(capsys, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    status, document = run(capsys, tmp_path, "coin", str(tmp_path / name))
    assert status == 2
    assert words.replace("FILE", str(tmp_path / name)) in document["error"]
