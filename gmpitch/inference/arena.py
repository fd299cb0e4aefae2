"""One allocation, divided into arrays that follow the kernels' alignment and padding rules."""

import numpy as np

from gmpitch.inference.kernels.encoding import LANE_COUNT
from gmpitch.runtime.compilation import PADDING_LENGTH, VECTOR_BYTES, get_address


class Arena:
    """Float arrays of the given `lengths`, each on a cache line and followed by padding. `zeros` initialises them."""

    def __init__(self, lengths: list[int], *, zeros: bool) -> None:
        self._offsets, offset = [], 0
        for length in lengths:
            self._offsets.append(offset)
            offset += (length + PADDING_LENGTH + LANE_COUNT - 1) & -LANE_COUNT
        memory = np.zeros(offset + LANE_COUNT) if zeros else np.empty(offset + LANE_COUNT)
        address = get_address(memory)
        misalignment = -address % VECTOR_BYTES
        self._memory, self._address = memory[misalignment // 8 :], address + misalignment

    def get_address(self, index: int) -> int:
        """Return the address of array `index`."""
        return self._address + 8 * self._offsets[index]

    def get_rows(self, index: int, row_count: int, width: int) -> np.ndarray:
        """Return the start of array `index` as a matrix of `row_count` rows and `width` columns."""
        offset = self._offsets[index]
        return self._memory[offset : offset + row_count * width].reshape(row_count, width)
