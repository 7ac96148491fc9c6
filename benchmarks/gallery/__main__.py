"""Checks the gallery's derivations, right and with each slip, and times them beside `pm.sample` on midge.

    python -m benchmarks.gallery [NAME ...] [--seeds N] [--no-sampler] [--messages]

A name may be a pattern, such as 'em_*'. A seed sets both the data and the check. Times are processor
seconds, on freshly built models, after one run that pays for imports and fills the sampler's cache.
"""

import argparse
import logging
import os
import statistics
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from typing import Any

import pymc as pm

import conjucheck as cc
from benchmarks.gallery import Derivation, derivations


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    """Child processes count too, as `pm.sample` runs its chains in them."""
    start = sum(os.times()[:4])
    return job(), sum(os.times()[:4]) - start


def sampler_seconds() -> float:
    models = [cc.problem("midge").model() for _ in range(2)]
    return [timed(partial(pm.sample, model=each, random_seed=0, progressbar=False))[1] for each in models][-1]


def study(derivation: Derivation, seeds: int, messages: bool) -> tuple[str, bool]:
    """A row of the table, and whether every verdict was right."""
    passed = failed = named = 0
    seconds = []
    for seed in range(seeds):
        for slip in (None, *derivation.slips):
            result, took = timed(partial(derivation.check(slip, seed), seed=seed))
            seconds.append(took)
            if slip is None:
                passed += (as_it_should := bool(result))
            else:
                failed += (as_it_should := result.verdict == "fail")
                named += (as_it_should := as_it_should and derivation.is_named(slip, result))
            if messages or not as_it_should:
                print(f"    {derivation.name}, {slip or 'right'}, seed {seed}, {took:.2f} s: {result}")
    slips = seeds * len(derivation.slips)
    cells = (
        derivation.name,
        f"{passed} of {seeds}",
        f"{failed} of {slips}",
        f"{named} of {failed}",
        f"{statistics.median(seconds):.2f} s",
        f"{max(seconds):.2f} s",
    )
    return f"| {' | '.join(cells)} |", passed == seeds and failed == slips


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["*"], metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--no-sampler", action="store_true", help="do not time pm.sample")
    parser.add_argument("--messages", action="store_true", help="print every message, not only the surprises")
    arguments = parser.parse_args()
    known = derivations()
    chosen = [each for name, each in known.items() if any(fnmatch(name, one) for one in arguments.names)]
    if not chosen:
        parser.error(f"no derivation has such a name; there are {', '.join(known)}")

    logging.getLogger("pymc").setLevel(logging.ERROR)
    print(f"PyMC {pm.__version__}, {arguments.seeds} seeds")
    if not arguments.no_sampler:
        print(f"pm.sample on midge, with its defaults: {sampler_seconds():.2f} s")
    print("\n| derivation | right: pass | slips: fail | fails that name the parameter | median | slowest |")
    print("|---|---|---|---|---|---|")
    chosen[0].check(None, 0)(seed=0)
    all_right = True
    for derivation in chosen:
        row, is_right = study(derivation, arguments.seeds, arguments.messages)
        print(row, flush=True)
        all_right &= is_right
    return 0 if all_right else 1


if __name__ == "__main__":
    raise SystemExit(main())
