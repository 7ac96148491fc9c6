import json

import pytest

from conjucheck.cli import main


@pytest.fixture
def command(capsys):
    """Run a command with --json; give its exit status and its document."""

    def run(*words):
        status = main([*map(str, words), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def fit(command, tmp_path):
    def run(family, text, options=""):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        status, document = command("fit", family, tmp_path / "data.csv", *options.split())
        assert status == (2 if "error" in document else 0)
        return document

    return run
