"""Layouts of a (terms, inner) matrix as tiles of up to `MAX_TILE_WIDTH` columns.

A matrix is described by `positions`: for each of its entries, the index of that entry in the potential's own row.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmpitch.inference.kernels.encoding import LANE_COUNT, MAX_TILE_WIDTH

_MIN_PEAK_TERMS = 56  # From this many terms, it pays to select terms again for each tile.
_MAX_DIAGONAL_REGIONS = 4


class Tile(NamedTuple):
    """The columns from `start` to `start + width`. For k from `low` to `high`, row k is at `offsets[k] + shift`."""

    start: int
    width: int
    offsets: np.ndarray
    shift: int
    low: int
    high: int


class Tiling(NamedTuple):
    """Tiles, and the `gather_indices` that store a row in their order.

    If `segment_offsets` is not empty, max-product keeps the maximum of each segment that starts at one of them.
    """

    tiles: list[Tile]
    gather_indices: np.ndarray
    segment_offsets: np.ndarray


def tile_by_bands(positions: np.ndarray, is_possible: np.ndarray) -> Tiling:
    """Store each tile contiguously, with only its band of rows in which `is_possible[positions]` is ever true."""
    term_count, column_count = positions.shape
    starts = range(0, column_count, MAX_TILE_WIDTH)
    padded_count = -(-column_count // LANE_COUNT) * LANE_COUNT
    panels, bands = [], []
    for start in starts:
        columns = np.arange(start, min(start + MAX_TILE_WIDTH, padded_count))
        panels.append(positions[:, np.minimum(columns, column_count - 1)])
        rows = np.flatnonzero(is_possible[panels[-1]].any(axis=1))
        bands.append((int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 1))
    band_share = sum(high - low for low, high in bands) / (term_count * len(bands))
    has_peaks = term_count >= _MIN_PEAK_TERMS and band_share > 0.75
    if has_peaks:
        bands = [(0, term_count)] * len(bands)
    tiles, pieces, length = [], [], 0
    for start, panel, (low, high) in zip(starts, panels, bands, strict=True):
        offsets = (np.arange(term_count) - low) * panel.shape[1]
        tiles.append(Tile(start, min(MAX_TILE_WIDTH, column_count - start), offsets, length, low, high))
        pieces.append(panel[low:high].ravel())
        length += len(pieces[-1])
    segments = [tile.shift + tile.offsets for tile in tiles] if has_peaks else [np.zeros(0, np.int64)]
    return Tiling(tiles, np.concatenate(pieces), np.concatenate(segments))


def tile_by_diagonals(positions: np.ndarray) -> Tiling | None:
    """Store each constant diagonal once, or return None if that does not shrink the matrix to a quarter.

    A row that equals the row above it shifted right by one adds a single entry. The columns are split into regions
    where that pattern breaks, as it does beside a special state.
    """
    term_count, column_count = positions.shape
    continues_diagonal = positions[1:, 1:] == positions[:-1, :-1]
    boundaries = [0, *(np.flatnonzero(continues_diagonal.mean(axis=0) < 0.9) + 1).tolist(), column_count]
    if len(boundaries) - 1 > _MAX_DIAGONAL_REGIONS:
        return None
    tiles, pieces, length = [], [], 0
    for left, right in pairwise(boundaries):
        is_shifted_row = continues_diagonal[:, left : right - 1].all(axis=1)
        offsets = np.zeros(term_count, np.int64)
        for top, bottom in pairwise([0, *(np.flatnonzero(~is_shifted_row) + 1).tolist(), term_count]):
            pieces.append(np.concatenate([positions[top + 1 : bottom, left][::-1], positions[top, left:right]]))
            offsets[top:bottom] = length + np.arange(bottom - top)[::-1]
            length += len(pieces[-1])
        for start in range(left, right, MAX_TILE_WIDTH):
            tiles.append(Tile(start, min(MAX_TILE_WIDTH, right - start), offsets, start - left, 0, term_count))
    return Tiling(tiles, np.concatenate(pieces), np.zeros(0, np.int64)) if 4 * length < positions.size else None
