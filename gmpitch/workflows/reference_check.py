"""Detection of references that are a tracker's own output, and so cannot show its errors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gmpitch.formats.files import is_own_output
from gmpitch.pitch.track import Track

_ROUNDING_TOLERANCE_HZ = 0.002  # Track files keep 3 decimals, or float32.
_MIN_DISTINCT_PITCHES = 5  # With fewer, as for a steady tone, an exact match may be a correct result.


def is_copy_of_estimate(paths: Sequence[Path], reference: Track, estimate: np.ndarray) -> bool:
    """Return whether the reference files hold the tracker's own pitch, which no independent source matches exactly.

    A file that gmpitch wrote may come from other options, so most frames suffice. Any other file may be a corrected
    track, so all its frames must match.

    Args:
        paths: The files that `reference` was read from.
        reference: Their track.
        estimate: The tracker's F0 in Hz at the times of `reference`, shaped like its `f0`.
    """
    is_voiced = reference.voiced
    if not paths or len(np.unique(reference.f0[is_voiced])) < _MIN_DISTINCT_PITCHES:
        return False
    is_match = abs(estimate - reference.f0) <= _ROUNDING_TOLERANCE_HZ
    if is_match[~np.isnan(reference.f0)].all():
        return True
    return is_match[is_voiced].mean() > 0.5 and all(map(is_own_output, paths))
