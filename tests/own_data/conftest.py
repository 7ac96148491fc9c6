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
