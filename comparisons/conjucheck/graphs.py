"""Evaluating PyTensor graphs with NumPy, which takes milliseconds where compiling takes seconds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import local_check_parameter_to_ninf_switch  # noqa: F401
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

_MODE = Mode(
    linker="py",
    optimizer=RewriteDatabaseQuery(
        include=["fast_compile", "local_check_parameter_to_ninf_switch", "inline_ofg_expansion"]
    ),
)


def numpy_function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[Any]]:
    """A function of `inputs`. Where a parameter is out of range, a log density is −inf."""
    function = pytensor.function(
        list(inputs), list(outputs), mode=_MODE, on_unused_input="ignore", allow_input_downcast=True
    )

    def evaluate(*values: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return function(*values)

    return evaluate
