"""Converting one variable's values to state indices or floats.

Lists, arrays, DataFrame columns and the cells of a table all pass through these functions, so that equal values give
equal evidence.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import count
from math import prod
from typing import Any
from unicodedata import normalize

import numpy as np

from gmpitch.errors import Error, FrameError, format_unknown_name
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.variable import States

MISSING = -1
MISSING_WORDS = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "None", "NULL", "null"})
MAX_MAGNITUDE = 1e100


def parse_number(text: str) -> float | None:
    """Return the number that `text` spells, or None. Python's digit separator is not accepted."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def factorise_values(values: Iterable[Hashable], length: int) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items among `length` `values` in order of appearance, and each value's index among them."""
    index_by_value: dict[Hashable, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index_by_value.__getitem__, values), np.int32, length)
    return list(index_by_value), codes


def factorise_column(column: Any) -> tuple[list[Any], np.ndarray]:
    """Apply `factorise_values` to `column`, a list or array with one value per frame."""
    array = _convert_to_vector(column)
    if array.dtype.kind not in "biuf":
        return factorise_values(array.tolist(), len(array))
    distinct_values, first_indices, codes = np.unique(array, return_index=True, return_inverse=True)
    order = np.argsort(first_indices)
    return distinct_values[order].tolist(), np.argsort(order)[codes]


class _StateLookup:
    """Finds the state that one value stands for."""

    def __init__(self, states: States) -> None:
        self.states = states
        self.index_by_name = states.indices
        # A grid generates its names, so its states are always addressed by index.
        names = states.names if type(states) is States else ()
        self.indices_by_number: dict[float, list[int]] = {}
        for index, name in enumerate(names):
            if (number := parse_number(name)) is not None:
                self.indices_by_number.setdefault(number, []).append(index)
        # With an `unknown` state, an integer that names no state is an unseen value, and not an index.
        self.integers_are_names = any(
            number.is_integer() and (indices != [number] or states.unknown_index is not None)
            for number, indices in self.indices_by_number.items()
        )

    @cached_property
    def indices_by_normalised_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for name, index in self.index_by_name.items():
            indices.setdefault(self._normalise_name(name), []).append(index)
        return indices

    def _normalise_name(self, name: str) -> str:
        """Ignore case, except in an open vocabulary, where a word in another case is an unseen word."""
        name = normalize("NFC", name).strip()
        return name.casefold() if self.states.unknown_index is None or name.lower() in ("true", "false") else name

    def find_index(self, value: object) -> int:
        """Return the index of the state, or `MISSING`. Raise `Error` if `value` matches no single state."""
        if isinstance(value, bool | np.bool_):
            matches = self.indices_by_normalised_name.get(str(value).lower())
            if not matches and self.indices_by_number.keys() == {0, 1}:
                matches = self.indices_by_number[int(value)]
            return self._select_match(value, matches)
        if isinstance(value, int | float | np.number):
            return self._find_number(float(value))
        if value is None:
            return MISSING
        return self._find_text(value.decode() if isinstance(value, bytes) else str(value))

    def _find_number(self, number: float) -> int:
        matches = self.indices_by_number.get(number)
        if not matches and (number == MISSING or np.isnan(number)):
            return MISSING
        if self.integers_are_names or matches:
            return self._select_match(int(number) if number.is_integer() else number, matches)
        if number.is_integer() and 0 <= number < len(self.states):
            return int(number)
        raise Error(f"found {number:g}; expected a state from 0 to {len(self.states) - 1}, or -1")

    def _find_text(self, text: str) -> int:
        for name in (text, text.strip()):
            if name in self.index_by_name:
                return self.index_by_name[name]
        # Spreadsheets write true as TRUE, and pandas writes 1 as 1.0 in a column with gaps.
        number = parse_number(text.replace(",0", ".0") if text.endswith(",0") else text)
        matches = self.indices_by_normalised_name.get(self._normalise_name(text))
        if not matches and number is not None:
            matches = self.indices_by_number.get(number)
        if not matches and (text.strip() in MISSING_WORDS or number == MISSING):
            return MISSING
        return self._select_match(text, matches)

    def _select_match(self, value: object, matches: list[int] | None) -> int:
        if self.states.unknown_index is not None and len(matches or ()) != 1:
            return self.states.unknown_index
        if not matches:
            raise Error(format_unknown_name("state", value, self.states.names))
        if len(matches) > 1:
            candidates = " or ".join(repr(self.states.names[index]) for index in matches)
            raise Error(f"found {value!r}, which may be the state {candidates}; expected its exact name, as text")
        return matches[0]


_get_state_lookup = lru_cache(maxsize=256)(_StateLookup)


def convert_to_state_indices(column: Any, states: States) -> np.ndarray:
    """Convert a discrete variable's values to state indices.

    Args:
        column: One value per frame. Text is a state's name. An integer is a state's index, unless a state is named by
            an integer other than its index: then every integer is a name.
        states: The variable's states.

    Returns:
        int64 indices shaped (frames,), with `MISSING` for None, NaN, -1, a masked value or one of `MISSING_WORDS`.

    Raises:
        FrameError: For the first value that matches no state.
    """
    array = _convert_to_vector(column)
    if array.dtype.kind in "iu" and not _get_state_lookup(states).integers_are_names:
        is_in_range = int(array.min(initial=0)) >= MISSING and int(array.max(initial=0)) < len(states)
        if is_in_range:
            return array.astype(np.int64, copy=False)
    return look_up_states(*factorise_column(array), states)


def look_up_states(distinct_values: Sequence[object], codes: np.ndarray, states: States) -> np.ndarray:
    """Convert the factorised column `distinct_values[codes]` to indices of `states`, as `convert_to_state_indices`."""
    lookup, indices = _get_state_lookup(states), []
    for code, value in enumerate(distinct_values):
        try:
            indices.append(lookup.find_index(value))
        except Error as error:
            raise FrameError(int(np.argmax(codes == code)), str(error)) from None
    return np.array(indices, np.int64)[codes]


def convert_indices_to_evidence(indices: np.ndarray, states: States) -> np.ndarray:
    """Invert `convert_to_state_indices`: return `indices`, or the names of `states` if integers are read as names."""
    lookup = _get_state_lookup(states)
    if not lookup.integers_are_names:
        return indices
    numbers = list(lookup.indices_by_number)
    if len(numbers) < len(states) or not all(number.is_integer() and abs(number) < 2**53 for number in numbers):
        return np.array([*states.names, None], object)[indices]
    if MISSING in numbers and (indices == MISSING).any():
        return np.array([*numbers, np.nan])[indices]
    return np.array([*numbers, MISSING], np.int64)[indices]


def convert_to_floats(column: Any, cpd: ContinuousCPD) -> np.ndarray:
    """Convert a continuous variable's values to floats.

    Args:
        column: Numbers shaped (frames, *cpd.value_shape), or with each frame flattened.
        cpd: The variable's CPD.

    Returns:
        Floats shaped (frames, *cpd.value_shape), with NaN for None, a masked value or one of `MISSING_WORDS`.

    Raises:
        FrameError: For the first value that is not a finite number.
    """
    array, shape = _convert_to_array(column), cpd.value_shape
    if array.ndim > 0 and array.size == 0:
        return np.zeros((0, *shape))
    accepted_shapes = [shape, (prod(shape),), ()] if shape == (1,) else [shape, (prod(shape),)]
    if array.ndim == 0 or array.shape[1:] not in accepted_shapes:
        raise Error(f"found shape {array.shape}; expected (frames, {', '.join(map(str, shape))})")
    array = parse_numbers(array)
    highest = float(np.fmax.reduce(array, axis=None, initial=0))
    lowest = 0.0 if cpd.takes_log_scores else float(np.fmin.reduce(array, axis=None, initial=0))
    if max(highest, -lowest) > MAX_MAGNITUDE:
        value = highest if highest > MAX_MAGNITUDE else lowest
        problem = f"found the infinite or huge value {value:g}; expected a finite number, or NaN if missing"
        raise FrameError(int(np.argwhere(array == value)[0, 0]), problem)
    return array.reshape(len(array), *shape)


def parse_numbers(column: Any) -> np.ndarray:
    """Convert a `column` of numbers, text or missing values to floats. Raise `FrameError` for anything else."""
    array = _convert_to_array(column)
    if array.dtype.kind in "biuf":
        return array if array.dtype.kind == "f" else array.astype(float)
    distinct_values, codes = factorise_values(array.ravel().tolist(), array.size)
    numbers = []
    for code, value in enumerate(distinct_values):
        text = str(value).strip()
        if isinstance(value, int | float | np.bool_):
            numbers.append(float(value))
        elif text in MISSING_WORDS:
            numbers.append(np.nan)
        elif (number := parse_number(text)) is not None:
            numbers.append(number)
        else:
            frame = int(np.argmax(codes == code)) // prod(array.shape[1:])
            raise FrameError(frame, f"found {text[:60]!r}; expected a number")
    return np.array(numbers)[codes].reshape(array.shape)


def _convert_to_vector(column: Any) -> np.ndarray:
    array = _convert_to_array(column)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise Error(f"found shape {array.shape}; expected one value for each frame")
    return array.reshape(-1)


def _convert_to_array(column: Any) -> np.ndarray:
    """Return a plain array, in which masked values are NaN or None and the items of a mixed list keep their types."""
    if hasattr(column, "filled") and np.ma.isMaskedArray(column):
        if column.dtype.kind in "iuf":
            return np.ma.filled(column.astype(float), np.nan)
        return np.where(np.ma.getmaskarray(column), np.array(None), column.data.astype(object))
    array = np.asarray(column)
    if array.dtype.kind in "US" and not isinstance(column, np.ndarray):
        return np.array(column, dtype=object)
    return array
