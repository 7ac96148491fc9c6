"""CmdStan runs the exported program, and its files are checked as `conjucheck check` does."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import conjucheck as cc
from benchmarks import cmdstan
from benchmarks.survey import TOLERANCE, Method
from conjucheck.fitting.export import export
from conjucheck.sampler_checks.draws import check_files


@dataclass(frozen=True)
class FileMethod(Method):
    """A `sampler(folder, draws, seed)` that writes CmdStan's files, warm-up included."""

    def check(self, problem: str, seed: int = 0, tolerance: float = TOLERANCE) -> cc.Result:
        with TemporaryDirectory() as folder:
            export(cc.problem(problem), Path(folder), draws=1, seed=seed)
            files = self.sampler(Path(folder), self.max_draws, seed)
            result = check_files(cc.problem(problem), files, {}, warm_up=0, alpha=1e-3, tolerance=tolerance)
            evaluations = sum(int((cmdstan.table(file)["n_leapfrog__"] + 1).sum()) for file in files)
        cost = {"evaluations": evaluations, "ess_per_evaluation": result.details["min_ess"] / evaluations}
        return replace(result, details={**result.details, **cost})


METHODS = {"NUTS": FileMethod(cmdstan.sample, 1_000)} if cmdstan.HOME else {}
