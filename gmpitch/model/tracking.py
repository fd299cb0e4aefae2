"""Running a tracker on a user's recording or live stream."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from gmpitch.audio.source import validate_sample_rate
from gmpitch.errors import UsageError, prefix_errors
from gmpitch.formats.audio import open_audio_source
from gmpitch.model.known_speakers import TurnSource, resolve_known_speakers
from gmpitch.options import validate_whole_number
from gmpitch.pitch.session import LiveTracker, TrackingSession
from gmpitch.pitch.speakers.bleed import remove_bleed
from gmpitch.pitch.track import DEFAULT_HOP_SECONDS, Track, compute_frame_times, parse_hop, stack_tracks
from gmpitch.pitch.tracker import Tracker


def track_recording(
    tracker: Tracker,
    samples: Any,
    rate: int | None,
    *,
    hop: float | str | Fraction | None,
    hop_length: int | None,
    frames: str,
    channel: int | str | None,
    enrol: Sequence[Any] | None = None,
    turns: TurnSource | None = None,
    **session_options: Any,
) -> Track:
    """Track one recording. The parameters are those of `Model.track`; `session_options` go to `TrackingSession`."""
    source = open_audio_source(samples, rate)
    hop_seconds = _resolve_hop(hop, hop_length, source.rate)
    speakers = resolve_known_speakers(tracker, enrol, turns, source.rate, source.name)
    if speakers and channel == "each":
        raise UsageError('`channel="each"` tells the talkers apart by channel, so it takes no `enrol=` or `turns=`')
    tracks = []
    with prefix_errors(source.name):
        for channel_number in source.list_channels(channel):
            session = TrackingSession(tracker, source.rate, speakers=speakers, **session_options)
            tracks.append(session.track_recording(source.iterate_mono_blocks(channel_number)))
        if len(tracks) == 2 and count_channel_columns(tracker, 2) == 2:
            tracks = remove_bleed(tracks, source, tracker.audio)
    track = stack_tracks(tracks)
    if frames == "centred" and hop_seconds == parse_hop(tracker.audio.hop):
        return track[:-1]
    return track.resample(compute_frame_times(session.framer.duration, hop_seconds, frames))


def count_channel_columns(tracker: Tracker, channel_count: int) -> int:
    """Return the number of columns that `channel="each"` gives. Two channels are one microphone for each talker."""
    is_reduced = channel_count == 2 and tracker.speaker_assigner is not None
    return channel_count if is_reduced else channel_count * len(tracker.grids)


def _resolve_hop(hop: float | str | Fraction | None, hop_length: int | None, sample_rate: int) -> Fraction:
    """Return the seconds between output frames, from either `hop` or `hop_length`."""
    if hop_length is None:
        return parse_hop(DEFAULT_HOP_SECONDS if hop is None else hop)
    if hop is not None:
        raise UsageError(f"found hop={hop} and hop_length={hop_length}; expected seconds or samples, not both")
    return parse_hop(Fraction(validate_whole_number("hop_length", hop_length, 1), sample_rate))


def compute_features(tracker: Tracker, samples: Any, rate: int | None, channel: int | None) -> dict[str, np.ndarray]:
    """Compute a recording's evidence. The parameters are those of `Model.features`."""
    source = open_audio_source(samples, rate)
    with prefix_errors(source.name):
        return tracker.compute_evidence(source.read_all_samples(channel), source.rate)


def start_live_tracker(
    tracker: Tracker, rate: int, lag: float | None, enrol: Sequence[Any] | None = None, **session_options: Any
) -> LiveTracker:
    """Start tracking samples that arrive at `rate` Hz. `lag` is in seconds, and None selects the recipe's."""
    if lag is None:
        lag = tracker.default_lag
    rate = validate_sample_rate(rate)
    speakers = resolve_known_speakers(tracker, enrol, None, rate)
    return LiveTracker(TrackingSession(tracker, rate, lag=lag, speakers=speakers, **session_options), lag)
