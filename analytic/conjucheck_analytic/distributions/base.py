"""What makes a distribution look like one of SciPy's frozen ones, whether of numbers or of vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.numerics.text import numbers
from conjucheck_arguments import Array

Size = tuple[int, ...]


def as_size(size: int | Size | None) -> Size:
    return () if size is None else tuple(check.whole_number("size", n) for n in np.atleast_1d(size))


class Distribution(ABC):
    discrete: ClassVar[bool] = False

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Any: ...

    @abstractmethod
    def mean(self) -> Any: ...

    @abstractmethod
    def var(self) -> Any: ...

    def std(self) -> Any:
        return np.sqrt(self.var())

    def pdf(self, x: ArrayLike) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    @property
    def logpmf(self) -> Callable[[ArrayLike], Array]:
        """As in SciPy, only a discrete distribution has this."""
        if not self.discrete:
            raise AttributeError("a continuous distribution has no pmf; use pdf or logpdf")
        return self.logpdf

    @property
    def pmf(self) -> Callable[[ArrayLike], Array]:
        logpmf = self.logpmf
        return lambda k: np.exp(logpmf(k))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with mean {numbers(self.mean())} and sd {numbers(self.std())}>"
