"""Imported by the process that workers are forked from, so that they share one slow import."""

import signal
import warnings
from importlib import import_module

signal.signal(signal.SIGINT, signal.SIG_IGN)
warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
for module in ("conjucheck.comparison", "conjucheck.verification", "conjucheck_models", "nutpie"):
    import_module(module)
