"""conjucheck and the usual checks of a sampler, on the same draws of the zoo's kernels that need no `init`.

python -m benchmarks.detection [--draws N] [--runs N]
"""

import argparse
from typing import Any

import arviz as az
import numpy as np
from scipy import stats

import conjucheck as cc
from benchmarks.zoo import ZOO, Specimen
from conjucheck_arguments import Array

ALPHA = 1e-3
CHAINS = 4


def entries(draws: dict[str, Array], exact: cc.Solution) -> Any:
    """Each scalar entry's draws (chain, draw), their exact cdf values, and the exact mean and sd."""
    for name, values in draws.items():
        marginal = exact.marginal(name)
        uniform = marginal.cdf(values)
        mean, sd = np.asarray(marginal.mean()), np.asarray(marginal.std())
        for index in np.ndindex(values.shape[2:]):
            yield values[:, :, *index], uniform[:, :, *index], mean[index], sd[index]


def fixed_tolerance(columns: list[Any]) -> bool:
    """The mean within 0.1 sd, and the sd within 10%."""
    return any(abs(x.mean() - mean) > 0.1 * sd or abs(x.std() / sd - 1) > 0.1 for x, _, mean, sd in columns)


def rejects(p_values: list[float]) -> bool:
    return min(p_values) < ALPHA / len(p_values)


def ks(columns: list[Any]) -> bool:
    return rejects([stats.kstest(u.ravel(), "uniform", method="asymp").pvalue for _, u, _, _ in columns])


def thinned_ks(columns: list[Any]) -> bool:
    """KS on one draw for each effective draw."""
    thinned = [u[:, :: int(np.ceil(u.size / az.ess(u)))] for _, u, _, _ in columns]
    return rejects([stats.kstest(u.ravel(), "uniform", method="asymp").pvalue for u in thinned])


def mcse_z(columns: list[Any]) -> bool:
    """z-tests of the mean and the sd, with ArviZ's Monte Carlo standard errors."""
    z = []
    for x, _, mean, sd in columns:
        # Not az.mcse: with ArviZ 0.23 and NumPy 2.4, its method="sd" raises.
        errors = az.summary(az.convert_to_dataset({"x": x}), kind="diagnostics", round_to="none").iloc[0]
        z += [(x.mean() - mean) / errors["mcse_mean"], (x.std(ddof=1) - sd) / errors["mcse_sd"]]
    return rejects(2 * stats.norm.sf(np.abs(z)))


RIVALS = {"fixed tolerance": fixed_tolerance, "KS": ks, "thinned KS": thinned_ks, "MCSE z-test": mcse_z}


def failures(specimen: Specimen, draws: int, runs: int, seed: int, faulty: bool) -> Any:
    """The share of runs that each check fails, conjucheck first."""
    exact = specimen.exact()
    sampled = specimen.draws(CHAINS * runs, draws, seed, faulty=faulty)
    failed = []
    for start in range(0, CHAINS * runs, CHAINS):
        run = {name: values[start : start + CHAINS] for name, values in sampled.items()}
        columns = list(entries(run, exact))
        ours = cc.check_draws(run, exact, ALPHA).verdict == "fail"
        failed.append([ours, *(rival(columns) for rival in RIVALS.values())])
    return np.mean(failed, axis=0)


def print_table(title: str, shares: dict[str, Any], digits: int) -> None:
    print(f"| {title} | conjucheck | {' | '.join(RIVALS)} |\n{'|---' * (len(RIVALS) + 2)}|")
    for label, row in [*shares.items(), ("**All**", np.mean(list(shares.values()), axis=0))]:
        print(f"| {label} | {' | '.join(f'{share:.{digits}%}' for share in row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=1_000, help="in each of four chains")
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(f"{options.runs} runs of {CHAINS} × {options.draws:,} draws each; every test at alpha {ALPHA:g}\n")
    for faulty, title, digits in ((True, "Faults caught", 0), (False, "False alarms, fault mended", 2)):
        shares = {
            specimen.fault: failures(specimen, options.draws, options.runs, [options.seed, place], faulty)
            for place, specimen in enumerate(each for each in ZOO if not each.init)
        }
        print_table(title, shares, digits)


if __name__ == "__main__":
    main()
