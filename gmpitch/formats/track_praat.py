"""Tracks as Praat's Pitch and PitchTier objects."""

import struct
from math import ceil

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.praat import (
    BinaryReader,
    PraatObject,
    TextReader,
    format_text_header,
    open_praat_object,
)
from gmpitch.formats.track_points import convert_points_to_track
from gmpitch.formats.track_text import format_numeric_rows
from gmpitch.pitch.track import Track

_MIN_CEILING_HZ = 600  # Praat's default. Its pitch editor shows 0 Hz to the ceiling, and higher pitches are unvoiced.
_CEILING_HEADROOM = 1.25
_SAME_CANDIDATE_OCTAVES = 0.1  # A candidate this close to the track's F0 is the one that the path selected.
_BINARY_FRAME_START = struct.Struct(">8xid")  # the intensity, skipped; the candidate count; the first frequency
_BINARY_FRAME_HEADER_BYTES, _BINARY_CANDIDATE_BYTES = 12, 16


def serialise_pitch_tier(track: Track) -> bytes:
    """Return the voiced frames of a one-talker `track` as a PitchTier in the short text form."""
    points = track[track.f0 > 0]
    start, end = _compute_time_domain(track)
    header = format_text_header("PitchTier") + f"{start}\n{end}\n{len(points)}\n"
    return (header + format_numeric_rows([points.times.round(6), points.f0.round(3)], "\n")).encode()


def serialise_pitch(track: Track) -> bytes:
    """Return a one-talker `track` as a Pitch object in the short text form, with one line for each frame."""
    track = _resample_evenly(track)
    candidates = _order_candidates(track)
    is_used = ~np.isnan(candidates[:, :, 0])
    intensities = np.ones(len(track)) if track.level is None else 10 ** ((track.level - track.level.max()) / 20)
    line_formats = np.array(
        ["%.4g %d" + " %.3f %.3g" * count + "\n" for count in range(candidates.shape[1] + 1)], object
    )
    counts = is_used.sum(axis=1)
    values = np.column_stack([intensities, counts, candidates.reshape(len(track), -1)])
    body = "".join(line_formats[counts]) % tuple(values[~np.isnan(values)].tolist())
    ceiling = max(_MIN_CEILING_HZ, 100 * ceil(_CEILING_HEADROOM * candidates[:, 0, 0].max() / 100))
    sampling = [len(track), f"{track.hop:.12g}", float(track.times[0])]
    fields = [*_compute_time_domain(track), *sampling, ceiling, candidates.shape[1]]
    return (format_text_header("Pitch 1") + "".join(f"{field}\n" for field in fields) + body).encode()


def _compute_time_domain(track: Track) -> tuple[float, float]:
    if not len(track):
        return 0.0, track.hop
    return min(0.0, float(track.times[0])), round(float(track.times[-1]) + track.hop / 2, 6)


def _resample_evenly(track: Track) -> Track:
    """A Pitch object has at least one frame, and a constant hop."""
    if len(track) < 2:
        return track if len(track) else track.resample(np.zeros(1))
    frame_count = round((track.times[-1] - track.times[0]) / track.hop) + 1
    return track.resample(np.linspace(track.times[0], track.times[-1], frame_count))


def _order_candidates(track: Track) -> np.ndarray:
    """Return (frequency, strength) pairs shaped (frames, candidates, 2), with NaN for unused ones.

    Praat takes the first candidate as the path. Every frame has an unvoiced one, so that a click can select it.
    """
    f0 = np.where(track.voiced, track.f0, 0.0)
    if track.candidates is None:
        strengths = np.ones(len(track)) if track.confidence is None else np.nan_to_num(track.confidence, nan=1.0)
        alternatives = np.column_stack([np.zeros(len(track)), 1 - strengths])[:, None]
        is_selected = (f0 == 0)[:, None]
    else:
        alternatives = track.candidates.astype(float)
        is_selected = abs(np.log2(np.maximum(alternatives[:, :, 0], 1) / np.maximum(f0, 1)[:, None])) < (
            _SAME_CANDIDATE_OCTAVES
        )
        strengths = np.where(is_selected, alternatives[:, :, 1], 0).sum(axis=1)
    alternatives[is_selected] = np.nan
    return np.concatenate([np.column_stack([f0, strengths])[:, None], alternatives], axis=1)


def parse_praat_track(data: bytes) -> Track:
    """Return the track in `data`, which is a Pitch or PitchTier object in a text or binary form.

    Raises:
        Error: `data` is truncated, or holds another class of object.
    """
    praat_object = open_praat_object(data)
    if praat_object.class_name == "Pitch":
        return _read_pitch(praat_object)
    if praat_object.class_name == "PitchTier":
        return _read_pitch_tier(praat_object.reader)
    raise Error(f"found a Praat object of class {praat_object.class_name!r}; expected a Pitch or a PitchTier")


def _read_pitch_tier(reader: TextReader | BinaryReader) -> Track:
    start, end = reader.read_time_domain()
    point_count = reader.read_integer()
    if isinstance(reader, BinaryReader):
        values = np.frombuffer(reader.read_bytes(16 * point_count), ">f8").astype(float)
    else:
        values = reader.read_remaining_numbers()
    if len(values) != 2 * point_count:
        raise Error(f"the PitchTier is truncated or damaged: found {len(values)} values for {point_count} points")
    return convert_points_to_track(values[0::2], values[1::2], start, end)


def _read_pitch(praat_object: PraatObject) -> Track:
    reader = praat_object.reader
    reader.read_time_domain()
    frame_count, hop, first_time = reader.read_integer(), reader.read_real(), reader.read_real()
    ceiling = reader.read_real()
    reader.read_integer(2)  # maxnCandidates
    if frame_count < 1 or not 0 < hop < np.inf:
        raise Error(f"found {frame_count} frames, {hop:g} s apart; expected positive numbers")
    if isinstance(reader, TextReader):
        f0 = _read_text_path(reader.read_remaining_numbers(), frame_count)
    elif praat_object.version == "1":
        f0 = _read_binary_path(reader.read_remaining_bytes(), frame_count)
    else:
        raise Error(f"found a binary Pitch of version {praat_object.version or 0}; save it again with a current Praat")
    with np.errstate(over="ignore"):
        return Track(first_time + hop * np.arange(frame_count), np.where(f0 < ceiling, f0, 0.0))


def _read_text_path(numbers: np.ndarray, frame_count: int) -> np.ndarray:
    """Each frame is an intensity, a candidate count, and a frequency and a strength for each candidate."""
    f0, index, number_count = [], 0, len(numbers)
    for frame_index in range(frame_count):
        candidate_count = numbers.item(index + 1) if index + 1 < number_count else 0
        if not 1 <= candidate_count <= (number_count - index - 2) // 2 or candidate_count % 1:
            raise _create_frame_error(frame_index, frame_count)
        f0.append(numbers.item(index + 2))
        index += 2 + 2 * int(candidate_count)
    return np.array(f0)


def _read_binary_path(data: bytes, frame_count: int) -> np.ndarray:
    """The frames have the same values as in `_read_text_path`."""
    f0, offset, last_offset = [], 0, len(data) - _BINARY_FRAME_START.size
    for frame_index in range(frame_count):
        candidate_count, frequency = _BINARY_FRAME_START.unpack_from(data, offset) if offset <= last_offset else (0, 0)
        offset += _BINARY_FRAME_HEADER_BYTES + _BINARY_CANDIDATE_BYTES * candidate_count
        if candidate_count < 1 or offset > len(data):
            raise _create_frame_error(frame_index, frame_count)
        f0.append(frequency)
    return np.array(f0)


def _create_frame_error(frame_index: int, frame_count: int) -> Error:
    return Error(f"the Pitch is truncated or damaged at frame {frame_index + 1} of {frame_count}")
