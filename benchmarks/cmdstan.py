"""CmdStan on what `conjucheck export` writes, as the manual tells a user to run it.

The variable CMDSTAN names its folder, as it does in an environment with conda-forge's `cmdstan`.
"""

import hashlib
import os
import subprocess
from pathlib import Path

import pandas as pd
from platformdirs import user_cache_path

HOME = Path(os.environ["CMDSTAN"]) if os.environ.get("CMDSTAN") else None
CHAINS = 4


def version() -> str:
    return _run(HOME / "bin" / "stanc", "--version").split()[1].removeprefix("v")


def sample(folder: Path, draws: int, seed: int, *options: str) -> list[Path]:
    """NUTS on the problem that was exported to `folder`. Gives the file of each chain."""
    method = ["sample", f"num_samples={draws}", f"num_chains={CHAINS}", "save_warmup=1", *options]
    _on_problem(folder, [*method, "random", f"seed={seed}"], "output.csv")
    return [folder / f"output_{chain + 1}.csv" for chain in range(CHAINS)]


def log_density(folder: Path, draws: Path) -> pd.Series:
    """The program's, without a Jacobian, at each row of a file that `sample` wrote."""
    _on_problem(folder, ["log_prob", f"constrained_params={draws}", "jacobian=0"], "log_prob.csv")
    return table(folder / "log_prob.csv")["lp__"]


def table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, comment="#")


def _on_problem(folder: Path, method: list[str], output: str) -> None:
    files = ["data", f"file={folder / 'data.json'}", "output", f"file={folder / output}", "sig_figs=18"]
    _run(_compiled(folder / "model.stan"), *method, *files)


def _compiled(program: Path) -> Path:
    """A compile takes up to a minute, so each program is kept in the cache, under a digest of its text."""
    text, cache = (
        program.read_bytes(),
        Path(os.environ.get("CONJUCHECK_CACHE") or user_cache_path("conjucheck")),
    )
    executable = cache.resolve() / f"stan-{version()}" / f"m{hashlib.sha256(text).hexdigest()[:16]}"
    if not executable.exists():
        executable.parent.mkdir(parents=True, exist_ok=True)
        executable.with_suffix(".stan").write_bytes(text)
        _run("make", "-C", HOME, executable)
    return executable


def _run(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
