"""Pickling for objects that hold closures, as most posteriors do."""

import io
import pickle
from typing import Any

import cloudpickle


class Picklable:
    """The standard pickler hands such an object to cloudpickle, whole, so shared parts stay shared."""

    def __reduce__(self) -> Any:
        stream = io.BytesIO()
        _Pickler(stream).dump(self)
        return pickle.loads, (stream.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, Picklable):
            return object.__new__, (type(part),), vars(part)
        return super().reducer_override(part)
