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
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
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
    assert words in err
