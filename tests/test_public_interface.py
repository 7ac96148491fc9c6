"""Every line of public_interface.txt is a promise: lines may be added, but none may change or go."""

import inspect
import json
import re
from pathlib import Path

import pytest

import conjucheck as cc
from conjucheck.catalogue import FAMILIES
from conjucheck.cli import main

HERE = Path(__file__).parent
STORED = HERE / "results_format_1.json"
COMMANDS = ["run", "list", "map", "fit", "check", "verify", "export"]
MEMBERS = {
    "Solution": "parameters marginal predictive logpdf sample mode log_evidence summary plot formula error",
    "Result": "verdict message name details parts log_evidence to_dict plot",
    "Problem": "name family about source tags inputs exact model",
    "Target": "dim initial_point logp grad logp_and_grad model name",
}


def described(name, thing):
    if not (inspect.isroutine(thing) or thing is cc.ExponentialFamily):
        return name
    signature = inspect.signature(thing)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def interface(capsys):
    from conjucheck.nuts.target import Target

    coin = cc.problem("coin")
    examples = {
        "Solution": coin.exact(),
        "Result": cc.load_results(STORED),
        "Problem": coin,
        "Target": Target(coin.model()),
    }
    lines = [described(name, getattr(cc, name)) for name in cc.__all__]
    lines += [described(f"testing.{name}", getattr(cc.testing, name)) for name in cc.testing.__all__]
    lines += [described(f"analytic.{name}", family.closed_form) for name, family in FAMILIES.items()]
    for kind, members in MEMBERS.items():
        lines += [described(f"{kind}.{name}", getattr(examples[kind], name)) for name in members.split()]
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        usage = capsys.readouterr().out.split("\n\n")[0]
        lines += [f"conjucheck {command} {flag}" for flag in re.findall(r"--[a-z-]+", usage)]
    return sorted(lines)


def test_names_signatures_and_flags_are_the_promised_ones(capsys):
    assert interface(capsys) == (HERE / "public_interface.txt").read_text().splitlines()


def test_a_stored_run_of_format_1_opens_whole():
    document = json.loads(STORED.read_bytes())
    run = cc.load_results(STORED)
    assert [part.to_dict() for part in run.parts] == document.pop("results")
    assert {"verdict": run.verdict, **run.details} == document
    assert run.parts[0].details["parameters"] == {"a": 751, "b": 251}


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {found for item in value for found in keys(item, path)}
    return {path}


def test_todays_run_writes_every_key_of_format_1(tmp_path):
    assert main(["run", "coin", "ridge", "--jobs", "1", "--out", str(tmp_path)]) == 0
    assert keys(json.loads(STORED.read_bytes())) <= keys(json.loads((tmp_path / "results.json").read_bytes()))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format": 2}', "needs a newer conjucheck"),
        ('{"format": 1}', "has no 'results'"),
        ("[1", "is not a results"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(ValueError, match=words):
        cc.load_results(tmp_path / "results.json")
