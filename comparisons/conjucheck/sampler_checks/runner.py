"""Running many tasks: here, on a user's executor, or in processes of our own."""

import multiprocessing
import secrets
import signal
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing import forkserver
from typing import TypeVar

import numpy as np

from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_arguments import whole_number

Key = TypeVar("Key")
Value = TypeVar("Value")
Checks = Mapping[str, Callable[[], Result]]

_IMPORTED_ONCE = ["conjucheck.sampler_checks.preload"]


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the Result can record."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed)


def seed_for(seed: int, *keys: str | int) -> int:
    """A task's own seed. It comes from the task's name, so neither the worker nor the other tasks matter."""
    entropy = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
    return int(np.random.SeedSequence([seed, *entropy]).generate_state(1)[0] >> 1)


def completed(
    tasks: Mapping[Key, Callable[[], Value]], executor: Executor | None
) -> Iterator[tuple[Key, Callable[[], Value]]]:
    """Each task's key as it ends, with a function that returns its value or raises its error."""
    if executor is None:
        return iter(tasks.items())
    keys = {executor.submit(task): key for key, task in tasks.items()}
    return ((keys[future], future.result) for future in as_completed(keys))


def finished(checks: Checks, jobs: int = 1) -> Generator[Result, None, None]:
    """Each check's Result, under its name. One that breaks is inconclusive, and loses no other."""
    if min(jobs, len(checks)) == 1:
        yield from (_guarded(name, check) for name, check in checks.items())
        return
    lost = yield from _in_processes(checks, min(jobs, len(checks)))
    # A process that dies takes its pool with it. Running what was lost alone finds the one to blame.
    for name in lost:
        if (yield from _in_processes({name: checks[name]}, 1)):
            yield broken(name, "its process died")


def start_importing() -> None:
    """Lets the process that workers are forked from import PyMC while the caller does something else."""
    if _context().get_start_method() == "forkserver":
        forkserver.ensure_running()


def broken(name: str, cause: str, *, refused: bool = False) -> Result:
    """`refused` says that the cause is the input."""
    details = {"error": cause, "refused": refused}
    return conclude(Verdict.INCONCLUSIVE, f"could not be checked: {cause}", name=name, details=details)


def _guarded(name: str, check: Callable[[], Result]) -> Result:
    try:
        return replace(check(), name=name)
    except BrokenProcessPool:
        raise
    except ValueError as error:
        return broken(name, str(error).partition("\n")[0], refused=True)
    except Exception as error:
        return broken(name, f"{type(error).__name__}: {error}".partition("\n")[0])


def _in_processes(checks: Checks, jobs: int) -> Generator[Result, None, list[str]]:
    lost = []
    others = multiprocessing.active_children()
    pool = ProcessPoolExecutor(jobs, _context(), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        for name, outcome in completed(checks, pool):
            try:
                yield _guarded(name, outcome)
            except BrokenProcessPool:
                lost.append(name)
    finally:
        # Waiting for a worker would mean waiting for a compile after Ctrl-C.
        for worker in set(multiprocessing.active_children()).difference(others):
            worker.terminate()
        pool.shutdown(cancel_futures=True)
    return lost


def _context() -> multiprocessing.context.BaseContext:
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTED_ONCE)
    return context
