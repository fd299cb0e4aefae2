"""The errors for evidence that a model gives probability 0."""

from typing import Self

import numpy as np

from gmpitch.errors import Error


class ZeroProbabilityError(Error):
    """No path is compatible with the evidence.

    Attributes:
        frame: The first frame that no path reaches, counted from the start of its sequence.
        sequence: The index of that sequence, or None if the evidence holds only one.
    """

    def __init__(self, frame: int, sequence: int | None = None) -> None:
        super().__init__()
        self.frame, self.sequence = frame, sequence
        self.args = (frame, sequence)

    def __str__(self) -> str:
        return f"the evidence is impossible at {self._format_location()}: the model gives it probability 0"

    def locate_sequence(self, first: np.ndarray) -> Self:
        """Count `frame` from the start of its own sequence, given the evidence's `first` flags, and return self."""
        starts = np.flatnonzero(first)
        if len(starts) > 1:
            self.sequence = int(np.searchsorted(starts, self.frame, side="right")) - 1
            self.frame -= int(starts[self.sequence])
        return self

    def _format_location(self) -> str:
        sequence = "" if self.sequence is None else f" of sequence {self.sequence}"
        return f"frame {self.frame}{sequence} (counting from 0)"


class UnreachableEndError(ZeroProbabilityError):
    """Paths reach the last frame, but none of them ends in a `final` state.

    Attributes:
        constraint: The variables and their `final` states, as text.
    """

    def __init__(self, frame: int, sequence: int | None = None, constraint: str = "") -> None:
        super().__init__(frame, sequence)
        self.constraint = constraint

    def __str__(self) -> str:
        return (
            f"{self.constraint} cannot be reached by the last frame, {self._format_location()}: "
            "the sequence is too short, or its evidence excludes those states"
        )


class UnderflowError(ArithmeticError):
    """Sum-product on probabilities has lost terms that matter. The caller repeats it on logs."""
