"""Every line of public_interface.txt is a promise: lines may be added, but none may change or go.

A signature that gains an optional argument gets a second line, and the first must still hold.
"""

import inspect
import json
import re
from itertools import takewhile
from pathlib import Path

import pytest

import conjucheck as cc
from conjucheck.catalogue import FAMILIES
from conjucheck.cli import main

HERE = Path(__file__).parent
STORED = HERE / "results_format_1.json"
COMMANDS = ["run", "list", "map", "fit", "check", "derive", "verify", "export"]
MEMBERS = {
    "Solution": "parameters marginal predictive logpdf sample mode log_evidence summary plot formula error "
    "expect to_arviz",
    "Result": "verdict message name details parts log_evidence to_dict plot draws",
    "Problem": "name family about source tags inputs exact model target",
    "Target": "dim initial_point logp grad logp_and_grad model name sample log_prior log_likelihood "
    "prior_transform evaluations exact constrain to_jax",
}


def described(name, thing):
    if not (inspect.isroutine(thing) or name in ("ExponentialFamily", "Problem")):
        return name
    signature = inspect.signature(thing)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def interface(capsys):
    coin = cc.problem("coin")
    examples = {
        "Solution": coin.exact(),
        "Result": cc.load_results(STORED),
        "Problem": coin,
        "Target": coin.target(),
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


def holds(promise, line):
    """Whether every call that the promised signature allows means the same to this one."""
    (name, *promised), (same, *present) = (re.split(r"(?<=\w)\(|, |\)$", each) for each in (promise, line))
    if name != same or not promised:
        return promise == line
    added = [part for part in present if part not in promised]
    by_position = list(takewhile(lambda part: part and not part.startswith("*"), promised))
    return (
        [part for part in present if part in promised] == promised
        and present[: len(by_position)] == by_position
        and all("=" in part or part.startswith("*") for part in added)
    )


def test_names_signatures_and_flags_are_the_promised_ones(capsys):
    present, promised = interface(capsys), (HERE / "public_interface.txt").read_text().splitlines()
    assert [line for line in present if line not in promised] == []
    assert [promise for promise in promised if not any(holds(promise, line) for line in present)] == []


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("f(a, b=1, *, given=None, seed=0)", True),
        ("f(a, b=1, left_out=(), *, seed=0, **options)", True),
        ("f(a, b=1, *, given, seed=0)", False),
        ("f(a, c=2, b=1, *, seed=0)", False),
        ("f(a, *, b=1, seed=0)", False),
        ("f(a, b=1, *, seed=1)", False),
        ("f(a, b=1)", False),
    ],
)
def test_a_signature_may_only_gain_optional_arguments(line, kept):
    assert holds("f(a, b=1, *, seed=0)", line) == kept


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
