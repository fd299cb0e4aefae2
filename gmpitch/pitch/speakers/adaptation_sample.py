"""The part of a recording that the speaker network is adapted on."""

from dataclasses import replace

import numpy as np

from gmpitch.pitch.speakers.cpd import normalise_rows
from gmpitch.pitch.speakers.voices import Voices

_PIECE_STEPS = 256  # A long recording is sampled in pieces of this length.
_MIN_REPEAT_LAG = 25  # steps. Nearer embeddings are alike because they share their context.
_SMOOTHING_STEPS = 9  # A single sound may recur by chance, so a repeat must last about this long.
_BLOCK_STEPS, _HISTORY_STEPS = 256, 8192  # Each block of voiced steps is compared with this many earlier ones.


def sample_pieces(voices: Voices, max_voiced_frames: float) -> list[Voices]:
    """Return the recording whole or, if it has more than `max_voiced_frames`, evenly spaced pieces.

    They include each talker's piece with the most voice in known turns, since only those turns order the columns.
    """
    is_voiced = voices.f0.any(axis=1)
    share = max_voiced_frames / is_voiced.sum()
    if share >= 1:
        return [voices]
    length = _PIECE_STEPS * voices.stride
    starts = np.unique(np.flatnonzero(is_voiced) // length) * length
    chosen = np.linspace(0, len(starts) - 1, int(np.ceil(share * len(starts)))).round().astype(int)
    turn_counts = np.add.reduceat(voices.is_speaking & is_voiced.reshape(-1, 1), starts, dtype=int)
    chosen = np.union1d(chosen, turn_counts.argmax(axis=0))
    return [voices.slice_frames(start, start + length) for start in starts[chosen].tolist()]


def drop_repeats(pieces: list[Voices], columns: slice, min_similarity: float) -> list[Voices]:
    """Make the steps unvoiced that repeat earlier audio, as a loop or a recorded announcement does.

    A repeat is no new evidence. If it counted, any split of the repeated speech would seem to be confirmed. Known turns
    are kept.

    Args:
        pieces: Segments of one recording, in order. Those that are left without a voice are dropped.
        columns: The part of the lower voice's embedding that is compared.
        min_similarity: The cosine from which two embeddings are taken for the same audio.
    """
    stride = pieces[0].stride
    steps = [np.unique(np.flatnonzero(piece.f0.any(axis=1)) // stride) for piece in pieces]
    # A recording's last step has no embedding if it ends before the anchor frame.
    steps = [indices[indices < len(piece.embeddings)] for piece, indices in zip(pieces, steps, strict=True)]
    if sum(map(len, steps)) <= _MIN_REPEAT_LAG:
        return pieces
    embeddings = [piece.embeddings[indices, 0, columns] for piece, indices in zip(pieces, steps, strict=True)]
    similarities = _compute_earlier_similarities(normalise_rows(np.concatenate(embeddings, dtype=np.float32)))
    totals = np.convolve(similarities, np.ones(_SMOOTHING_STEPS))[_SMOOTHING_STEPS // 2 :][: len(similarities)]
    # The second term finds the ends of a repeat, where the total includes other audio.
    is_repeat = (totals > min_similarity * _SMOOTHING_STEPS) | (similarities > (1 + min_similarity) / 2)
    flags, result = np.split(is_repeat, np.cumsum(list(map(len, steps)))[:-1]), []
    for piece, indices, piece_flags in zip(pieces, steps, flags, strict=True):
        is_kept = ~np.isin(np.arange(len(piece)) // stride, indices[piece_flags]) | piece.is_speaking.any(axis=1)
        result.append(replace(piece, f0=piece.f0 * is_kept[:, None]))
    return [piece for piece in result if piece.f0.any()]


def _compute_earlier_similarities(vectors: np.ndarray) -> np.ndarray:
    """Return each unit vector's largest cosine with one that is `_MIN_REPEAT_LAG` or more rows earlier, or else 0."""
    similarities = np.zeros(len(vectors))
    for start in range(_MIN_REPEAT_LAG, len(vectors), _BLOCK_STEPS):
        block, stop = vectors[start : start + _BLOCK_STEPS], start - _MIN_REPEAT_LAG
        cosines = block @ vectors[max(stop - _HISTORY_STEPS, 0) : stop + len(block)].T
        cosines[:, -len(block) :] *= np.tri(len(block), dtype=np.float32)
        similarities[start : start + len(block)] = cosines.max(axis=1)
    return similarities
