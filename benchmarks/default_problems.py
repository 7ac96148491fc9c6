"""Which of the default problems fail the zoo's whole samplers, with and without their faults.

python -m benchmarks.default_problems [--seeds N] [--only TEXT]
"""

import argparse
import time
from collections import Counter
from functools import partial

import conjucheck as cc
from benchmarks.zoo import ON_TARGETS


def row(fault: str, faulty: bool, seeds: int) -> str:
    start, sampler = time.process_time(), partial(ON_TARGETS[fault], faulty=faulty)
    results = [cc.check_sampler(sampler, seed=seed) for seed in range(seeds)]
    verdicts = Counter(str(result.verdict) for result in results)
    culprits = Counter(part.name for result in results for part in result.parts if not part)
    cells = [
        fault if faulty else "the same, mended",
        *(str(verdicts[verdict]) for verdict in ("fail", "inconclusive", "pass")),
        ", ".join(f"`{name}` {count}" for name, count in culprits.most_common()),
        f"{(time.process_time() - start) / seeds:.0f} s",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="the samplers whose fault holds this text")
    options = parser.parse_args()
    print(f"| sampler | fail | inconclusive | pass | no pass on | CPU time |\n{'|---' * 6}|")
    for fault in ON_TARGETS:
        for faulty in (True, False) if options.only in fault else ():
            print(row(fault, faulty, options.seeds), flush=True)


if __name__ == "__main__":
    main()
