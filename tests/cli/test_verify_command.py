import json

import pytest

from conjucheck.cli import main

SCRIPT = """
import os
import pymc as pm
from scipy import stats
from coin_data_beside import HEADS

print("building")
os.write(1, b"from below Python")
with pm.Model() as model:
    pm.Binomial("heads", 10, pm.Beta("p", 1, 1), observed=HEADS)
claim = {{"p": lambda: print("claiming") or stats.beta({a}, 9)}}
"""


@pytest.mark.parametrize(("a", "status", "verdict"), [(3, 0, "pass"), (2, 1, "fail")])
def test_stdout_holds_one_document_whatever_the_file_prints(tmp_path, capfd, a, status, verdict):
    (tmp_path / "coin_data_beside.py").write_text("HEADS = 2")
    (tmp_path / "coin.py").write_text(SCRIPT.format(a=a))
    assert main(["verify", str(tmp_path / "coin.py"), "--json"]) == status
    out, err = capfd.readouterr()
    document = json.loads(out)
    assert (document["format"], document["verdict"], document["results"][0]["name"]) == (1, verdict, "coin")
    assert all(words in err for words in ("building", "from below Python", "claiming"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "is not a file"),
        ("x = 1\n1 / 0", "ZeroDivisionError: division by zero (FILE, line 2)"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("model = 1", "does not define claim"),
        ("model = claim = 1", "must be a pm.Model"),
    ],
)
def test_a_bad_file_is_bad_input(tmp_path, capfd, source, words):
    if source:
        (tmp_path / "bad.py").write_text(source)
    assert main(["verify", str(tmp_path / "bad.py")]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert words.replace("FILE", str(tmp_path / "bad.py")) in err


HEADER = """
import numpy as np
import pymc as pm
from scipy import stats
import conjucheck as cc

def build_model(y, s):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", pm.Normal("m", 0, s)), observed=y)
    return model

model = build_model(np.array([2.0]), 1.0)
"""
Q = 'q = {"m": stats.norm(2 / 3, 0.5**0.5), "z": stats.norm(4 / 3, 0.5**0.5)}\n'
MARGINAL = 'claim = {"m": stats.norm(2 / 3, (2 / 3) ** 0.5)}\nintegrate_out = ["z"]\n'
FILES = {
    "a step": ('claim = {"m": lambda z: stats.norm(z / 2, 0.5**0.5)}', {"step": "pass"}),
    "given": (
        'claim = {"m": lambda z: stats.norm(z / 2 + (z == 77), 0.5**0.5)}\ngiven = [{"z": 77.0}]',
        {"step": "fail"},
    ),
    "collapsed, beside a helper called logp": (MARGINAL + "logp = lambda value, m: 0", {"step": "pass"}),
    "formula": (
        'build_claim = lambda y, s: {"m": lambda z: stats.norm(z / 2, 0.5**0.5)}\n'
        'data, inputs, check = np.array([2.0]), {"s": 1.0}, cc.verify_conditional',
        {"step": "fail"},
    ),
    "fixed point": (Q, {"step": "pass"}),
    "several": (
        Q + 'update, elbo = {"m": q["m"]}, -1.0\n'
        'step, latent = lambda old: {"m": (old["m"] + 2) / 4}, ["z"]\n'
        "logp = lambda m, z: -(m**2 + (z - m) ** 2 + (2 - z) ** 2) / 2\n"
        'grad = lambda m, z: {"m": 0.0, "z": 0.0}\n'
        'predictive = {"y": stats.norm(4 / 3, (5 / 3) ** 0.5)}\n'
        "log_evidence = stats.norm.logpdf(2, 0, 3**0.5)",
        {
            "step: predictive": "pass",
            "step: evidence": "pass",
            "step: mean_field": "pass",
            "step: elbo": "fail",
            "step: em": "pass",
            "step: density": "fail",
        },
    ),
}


@pytest.mark.parametrize("case", FILES)
def test_each_check_that_the_file_defines_is_run(tmp_path, capfd, case):
    source, verdicts = FILES[case]
    (tmp_path / "step.py").write_text(HEADER + source)
    assert main(["verify", str(tmp_path / "step.py"), "--json"]) == int("fail" in verdicts.values())
    results = json.loads(capfd.readouterr().out)["results"]
    assert {result["name"]: result["verdict"] for result in results} == verdicts


def test_one_check_can_be_chosen(tmp_path, capfd):
    (tmp_path / "step.py").write_text(HEADER + Q + "elbo = -1.0")
    assert main(["verify", str(tmp_path / "step.py"), "--check", "mean_field"]) == 0
    assert main(["verify", str(tmp_path / "step.py"), "--check", "em"]) == 2
    assert "does not define step or latent" in capfd.readouterr().err


def test_a_posterior_that_lacks_a_variable_is_not_failed_as_a_step(tmp_path, capfd):
    (tmp_path / "step.py").write_text(HEADER + MARGINAL.splitlines()[0])
    assert main(["verify", str(tmp_path / "step.py")]) == 2
    assert "the claim omits z" in capfd.readouterr().err
    assert main(["verify", str(tmp_path / "step.py"), "--check", "conditional"]) == 1
