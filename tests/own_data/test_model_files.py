import json

import numpy as np
import pytest

MODEL = """
import pymc as pm
from scipy import stats

with pm.Model() as model:
    rate = pm.Gamma("rate", 2.0, 1.0)
    pm.Poisson("kicks", rate * pm.Data("years", [1.0, 0.5, 1.5]), observed=[1, 0, 4])
"""
RIGHT = np.random.default_rng(0).gamma(7, 1 / 4, size=(4, 1000))


@pytest.mark.parametrize(
    "claim", ["", "claim = {'rate': stats.gamma(7, scale=1 / 4)}"], ids=["derived", "claimed"]
)
def test_a_file_stands_for_a_problem(command, tmp_path, claim):
    (tmp_path / "horses.py").write_text(MODEL + claim)
    assert command("export", tmp_path / "horses.py", "--out", tmp_path, "--draws", 1000)[0] == 0
    data, exact = (
        json.loads((tmp_path / "horses" / name).read_text()) for name in ("data.json", "exact.json")
    )
    assert data == {"format": 1, "years": [1, 0.5, 1.5], "kicks": [1, 0, 4]}
    assert (exact["variables"]["rate"]["mean"], exact["family"]) == (pytest.approx(7 / 4), "")
    assert command("check", tmp_path / "horses.py", tmp_path / "horses" / "draws.csv")[0] == 0
    np.savez(tmp_path / "wide.npz", rate=RIGHT * 1.2)
    assert command("check", tmp_path / "horses.py", tmp_path / "wide.npz")[0] == 1


def test_a_wrong_claim_is_not_taken_for_the_exact_answer(command, tmp_path):
    (tmp_path / "horses.py").write_text(MODEL + "claim = {'rate': stats.gamma(7, scale=1 / 3)}")
    np.savez(tmp_path / "fit.npz", rate=RIGHT * 4 / 3)
    status, document = command("check", tmp_path / "horses.py", tmp_path / "fit.npz")
    assert status == 3 and "not the model's posterior" in document["results"][0]["message"]
    assert (
        "not the model's posterior"
        in command("export", tmp_path / "horses.py", "--out", tmp_path)[1]["error"]
    )
