"""Time and peak memory of `conjucheck fit` as the rows grow, beside `pandas.read_csv`, as whole processes.

python benchmarks/fit_scaling.py [--rows 1000000 10000000] [--repeats 3]

The programs take turns, and each figure is the median of the repeats.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FITS = {
    "normal_gamma": ["--x", "y"],
    "regression_normal_gamma": ["--x", "u", "v", "--y", "y"],
}
# In a process of its own, as a child's peak memory starts from that of its parent.
WRITE = """
import sys
import numpy as np, pyarrow, pyarrow.csv
u, v, noise = np.random.default_rng(0).normal(size=(3, int(sys.argv[2])))
columns = {"u": u.round(6), "v": v.round(6), "y": (1 + 2 * u - v + noise).round(6)}
pyarrow.csv.write_csv(pyarrow.table(columns), sys.argv[1])
"""


def measure(arguments: list[str]) -> tuple[float, float]:
    """The seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| rows | program | seconds | times read_csv | peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data.csv")
        for rows in options.rows:
            subprocess.run([sys.executable, "-c", WRITE, path, str(rows)], check=True)
            programs = {"pandas.read_csv": ["-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", path]}
            for family, columns in FITS.items():
                programs[f"fit {family}"] = ["-m", "conjucheck", "fit", family, path, *columns]
            runs = [[measure(arguments) for arguments in programs.values()] for _ in range(options.repeats)]
            results = dict(zip(programs, np.median(runs, axis=0), strict=True))
            for name, (seconds, megabytes) in results.items():
                ratio = seconds / results["pandas.read_csv"][0]
                print(f"| {rows:,} | {name} | {seconds:.2f} | {ratio:.2f} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
