"""Array operations that run at once, and can be recorded and run again on new values in the same arrays.

On a few frames, slicing, allocation and bookkeeping cost ten times as much as the arithmetic. A replay skips them.
"""

from collections.abc import Callable
from operator import setitem
from typing import Any

import numpy as np

from gmpitch.runtime.compilation import bind_arguments


class Executor:
    """Runs the operations that read or write the values of arrays.

    Code that is given an executor may allocate arrays and take views of them, and may branch on shapes and types.
    Everything that depends on their values must go through these methods, since a replay repeats nothing else.
    """

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call `function`, which writes its result into one of its `arguments`."""
        function(*arguments)

    def evaluate(self, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """Return `function(*arguments)`, an array whose shape does not depend on the values of the arguments."""
        return function(*arguments)

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        """Assign `source` to all of `target`."""
        self.call(setitem, target, ..., source)

    def convert(self, array: np.ndarray, dtype: type) -> np.ndarray:
        """Return `array` if it is contiguous and of `dtype`, and otherwise a copy that is."""
        if array.dtype == dtype and array.flags.c_contiguous:
            return array
        converted: np.ndarray = np.empty(array.shape, dtype)
        self.copy(converted, array)
        return converted


DIRECT_EXECUTOR = Executor()


class RecordingExecutor(Executor):
    """Also keeps each operation, with its arrays."""

    def __init__(self) -> None:
        self._calls: list[Callable[[], Any]] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        function(*arguments)
        self._calls.append(bind_arguments(function, *arguments))

    def evaluate(self, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        result = function(*arguments).copy()
        self._calls.append(lambda: result.__setitem__(..., function(*arguments)))
        return result

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        is_same_layout = target.dtype == source.dtype and target.shape == source.shape
        if is_same_layout and target.size and target.flags.c_contiguous and source.flags.c_contiguous:
            self.call(setitem, target.data.cast("B"), slice(None), source.data.cast("B"))  # Five times as fast.
        else:
            super().copy(target, source)

    def replay(self) -> None:
        """Run the operations again, in order."""
        for call in self._calls:
            call()
