"""Imported by the process that workers are forked from, so that they share one slow import."""

import gc
import signal
import sys
import warnings
from importlib import import_module

signal.signal(signal.SIGINT, signal.SIG_IGN)
warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
# Imports make no garbage, and looking for it takes a fifth of their time.
gc.disable()
# PyMC 5 and its ArviZ spend a quarter of their import on these if they can, and no check needs that.
hidden = {"numba", "zarr"}.difference(sys.modules)
sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
import_module("pymc")
for module in hidden:
    del sys.modules[module]
for module in ("conjucheck.sampler_checks.comparison", "conjucheck_models"):
    import_module(module)
# PyTensor would record the stack for every variable that it makes.
import_module("pytensor").config.traceback__limit = 0
gc.freeze()
gc.set_threshold(20_000)
gc.enable()
