"""Results as they finish, from this process or from several."""

import multiprocessing
import signal
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from conjucheck.cli.run_tasks import Settings, broken, check
from conjucheck.results.result import Result

_IMPORTED_ONCE = ["conjucheck.checks.preload"]


def finished(names: Sequence[str], settings: Settings, jobs: int) -> Generator[Result, None, None]:
    if min(jobs, len(names)) == 1:
        yield from (check(name, settings) for name in names)
        return
    lost = yield from _in_processes(names, settings, min(jobs, len(names)))
    # A process that dies takes its pool with it. Running what was lost alone finds the one to blame.
    for name in lost:
        if (yield from _in_processes([name], settings, 1)):
            yield broken(name, "its process died")


def _in_processes(names: Sequence[str], settings: Settings, jobs: int) -> Generator[Result, None, list[str]]:
    lost = []
    others = multiprocessing.active_children()
    pool = ProcessPoolExecutor(jobs, _context(), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        futures = {pool.submit(check, name, settings): name for name in names}
        for future in as_completed(futures):
            try:
                yield future.result()
            except BrokenProcessPool:
                lost.append(futures[future])
            except Exception as error:
                yield broken(futures[future], f"{type(error).__name__}: {error}")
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
