"""`conjucheck run` against the plain PyMC script, as whole processes, with empty caches and with full ones.

Memory is the peak of the proportional set size, summed over the process and its children (Linux only).
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

PROBLEMS = ["coin", "bernoulli", "placenta_previa", "poll", "horse_kicks", "midge", "newcomb", "diabetes"]
COMMANDS = {
    "plain PyMC": [sys.executable, str(Path(__file__).with_name("plain_pymc.py"))],
    "conjucheck run": [sys.executable, "-m", "conjucheck", "run", *PROBLEMS],
}


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """Seconds and megabytes."""
    caches = {
        "CONJUCHECK_CACHE": f"{folder}/conjucheck",
        "NUMBA_CACHE_DIR": f"{folder}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
    }
    quiet = subprocess.DEVNULL
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, env=os.environ | caches, stdout=quiet, stderr=quiet)
    while True:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)])
            )
        with suppress(psutil.TimeoutExpired):
            status = process.wait(0.25)
            break
    if status:
        raise SystemExit(f"{' '.join(command)} exited with {status}")
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    figures = {}
    for name, command in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            figures[name] = [measure(command, folder) for _ in ("cold", "warm")]
    print(f"PyMC {version('pymc')}, {os.cpu_count()} cores")
    for state, plain, ours in zip(("cold", "warm"), *figures.values(), strict=True):
        print(
            f"{state}: plain PyMC {plain[0]:.1f} s, {plain[1]:.0f} MB; "
            f"conjucheck run {ours[0]:.1f} s, {ours[1]:.0f} MB; {plain[0] / ours[0]:.1f} times faster"
        )


if __name__ == "__main__":
    main()
