"""The valid ranges of parameters, each with a mapping between its free values and an unconstrained vector."""

import numpy as np

from gmpitch.errors import Error, RecipeError
from gmpitch.runtime.compilation import kernel

# Learning keeps every probability at or above this, so a probability of exactly 0 is always a declared one.
MIN_PROBABILITY = 1e-10


def validate_probabilities(values: np.ndarray) -> np.ndarray:
    """Check that `values` are distributions along the last axis, and remove the rounding error of typed decimals."""
    if values.min() < 0:
        raise Error(f"found {values.min():g}; expected probabilities, none below 0")
    sums = values.sum(axis=-1, keepdims=True)
    errors = abs(sums - 1)
    if (max_error := errors.max()) > 2e-3:
        row = tuple(np.argwhere(errors > 2e-3)[0, :-1].tolist())
        raise RecipeError(row, f"these sum to {sums[row][0]:g}; expected a sum of 1")
    return values if max_error < 1e-12 else values / sums


def validate_positive(values: np.ndarray) -> np.ndarray:
    """Check that all `values` are above 0, and return them."""
    if values.min() < 1e-300:
        raise Error(f"found {values.min():g}; expected numbers above 0")
    return values


def floor_probabilities(probs: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Give `probs` the zeros of `reference`, raise its other entries to `MIN_PROBABILITY`, and normalise its rows."""
    floored = np.maximum(probs, MIN_PROBABILITY) * (reference > 0)
    return floored / floored.sum(axis=-1, keepdims=True)


@kernel
def normalise_counts(
    counts: np.ndarray, reference: np.ndarray, row_length: int, min_count: float, out: np.ndarray
) -> None:
    """Write each row of `counts` into `out` as probabilities, floored as by `floor_probabilities` with `reference`.

    The arrays are flat, with rows of `row_length`. A row whose counts sum to at most `min_count` is left unchanged.
    """
    for start in range(0, len(counts), row_length):
        total = floored_total = 0.0
        for i in range(start, start + row_length):
            total += counts[i]
        if total > min_count:
            for i in range(start, start + row_length):
                out[i] = max(counts[i], MIN_PROBABILITY * total) if reference[i] > 0 else 0.0
                floored_total += out[i]
            for i in range(start, start + row_length):
                out[i] /= floored_total


class Constraint:
    """No constraint: any finite number. Subclasses restrict the range."""

    def validate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the array to store for `values`, or raise `Error` if they are out of range."""
        return values

    def count_free_values(self, values: np.ndarray) -> int:
        """Return the length of `pack_values(values)`."""
        return values.size

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        """Map `values` to a vector with no constraint."""
        return values.ravel()

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        """Invert `pack_values` for a `vector` that is laid out like the packed form of `template`."""
        return vector.reshape(template.shape)


class PositiveConstraint(Constraint):
    """Numbers above 0, packed as logs."""

    def validate_values(self, values: np.ndarray) -> np.ndarray:
        return validate_positive(values)

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        return np.log(values).ravel()

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        return np.exp(vector).reshape(template.shape)


class UnitIntervalConstraint(Constraint):
    """Numbers between 0 and 1, packed as logits. If `allows_zero`, a 0 is valid and is not free."""

    def __init__(self, *, allows_zero: bool) -> None:
        self._allows_zero = allows_zero

    def validate_values(self, values: np.ndarray) -> np.ndarray:
        invalid = values[(values >= 1) | (values < 0 if self._allows_zero else values <= 0)]
        if invalid.size:
            lower_limit = "at least 0" if self._allows_zero else "above 0"
            raise Error(f"found {invalid[0]:g}; expected numbers {lower_limit} and below 1")
        return values

    def count_free_values(self, values: np.ndarray) -> int:
        return int(np.count_nonzero(values))

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        free = values[values > 0]
        return np.log(free) - np.log1p(-free)

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        values = np.zeros(template.shape)
        values[template > 0] = np.exp(-np.logaddexp(0, -vector))
        return values


class SimplexConstraint(Constraint):
    """Distributions, packed as log ratios to each one's largest probability. Zeros are not free.

    Each distribution spans the last axis, or the whole array if `spans_all_axes`.
    """

    def __init__(self, *, spans_all_axes: bool = False) -> None:
        self._spans_all_axes = spans_all_axes

    def validate_values(self, values: np.ndarray) -> np.ndarray:
        return validate_probabilities(values.ravel() if self._spans_all_axes else values).reshape(values.shape)

    def count_free_values(self, values: np.ndarray) -> int:
        return int(np.count_nonzero(values)) - len(self._get_rows(values))

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        rows = self._get_rows(values)
        return np.log((rows / rows.max(axis=1, keepdims=True))[self._get_free_mask(rows)])

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        rows = self._get_rows(template)
        ratios = (rows > 0).astype(float)
        ratios[self._get_free_mask(rows)] = np.exp(vector)
        return (ratios / ratios.sum(axis=1, keepdims=True)).reshape(template.shape)

    def _get_rows(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, values.size if self._spans_all_axes else values.shape[-1])

    @staticmethod
    def _get_free_mask(rows: np.ndarray) -> np.ndarray:
        is_free = rows > 0
        is_free[np.arange(len(rows)), rows.argmax(axis=1)] = False
        return is_free


class CovarianceConstraint(Constraint):
    """Positive definite matrices on the last two axes, packed as Cholesky factors with the log of their diagonal."""

    def validate_values(self, values: np.ndarray) -> np.ndarray:
        deviations = np.sqrt(validate_positive(np.einsum("...dd->...d", values)))
        correlations = values / deviations[..., None] / deviations[..., None, :]
        if not np.allclose(correlations, correlations.mT, atol=1e-5) or np.linalg.eigvalsh(correlations).min() < 1e-14:
            raise Error("expected symmetric, positive definite matrices")
        return values

    def count_free_values(self, values: np.ndarray) -> int:
        size = values.shape[-1]
        return values.size // size * (size + 1) // 2

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        factors = np.linalg.cholesky(values)
        diagonals = np.einsum("...dd->...d", factors)
        rows, columns = np.tril_indices(values.shape[-1], -1)
        # Dividing each row by its diagonal entry makes the off-diagonal entries independent of the data's unit.
        below_diagonal = factors[..., rows, columns] / diagonals[..., rows]
        return np.concatenate([np.log(diagonals), below_diagonal], axis=-1).ravel()

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        size = template.shape[-1]
        entries = vector.reshape(*template.shape[:-2], -1)
        factors = np.zeros(template.shape) + np.eye(size)
        factors[..., *np.tril_indices(size, -1)] = entries[..., size:]
        factors *= np.exp(entries[..., :size, None])
        return factors @ factors.mT


class MaskedConstraint(Constraint):
    """Numbers that are free where `is_free`, which broadcasts against them, and constant elsewhere."""

    def __init__(self, is_free: np.ndarray) -> None:
        self._is_free = is_free

    def count_free_values(self, values: np.ndarray) -> int:
        return len(self.pack_values(values))

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        return values[np.broadcast_to(self._is_free, values.shape)]

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        values = template.copy()
        values[np.broadcast_to(self._is_free, template.shape)] = vector
        return values


REAL = Constraint()
POSITIVE = PositiveConstraint()
OPEN_UNIT_INTERVAL = UnitIntervalConstraint(allows_zero=False)
PROBABILITY = UnitIntervalConstraint(allows_zero=True)
SIMPLEX = SimplexConstraint()
JOINT_SIMPLEX = SimplexConstraint(spans_all_axes=True)
COVARIANCE = CovarianceConstraint()
