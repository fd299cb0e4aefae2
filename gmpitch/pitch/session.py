"""One recording through a tracker, a block at a time: samples, features, pitches, track."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gmpitch.audio.features.feature import AUDIO_STREAM
from gmpitch.audio.features.power import sum_row_squares
from gmpitch.audio.framing import Framer
from gmpitch.audio.source import convert_to_float32, validate_samples
from gmpitch.errors import Error
from gmpitch.pitch.candidates import CANDIDATE_SHAPE
from gmpitch.pitch.postprocessing import calibrate_confidence
from gmpitch.pitch.refinement import WAVEFORM_STREAM
from gmpitch.pitch.speakers.recording import ASSIGNMENT_SCORES, KnownSpeakers
from gmpitch.pitch.track import Track
from gmpitch.pitch.track_decoder import CANDIDATES, F0, PITCH_LOGITS, Streams, TrackDecoder
from gmpitch.pitch.tracker import Tracker
from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import (
    RangeComputation,
    Stage,
    StreamPipeline,
    compute_delay_frames,
    get_encoded_stream_name,
)

_NO_SAMPLES = np.zeros(0, np.float32)
_ENERGY_FLOOR = 1e-20
_LEVEL_STREAM = "[level]"


@kernel
def _compute_row_levels(rows: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] = 10 * math.log10(sum_row_squares(rows, t) + _ENERGY_FLOOR)


class _RowLevels(RangeComputation):
    """The energy of each row of samples, in dB."""

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        rows = inputs[0][frames]
        levels = np.empty(len(rows), np.float32)
        executor.call(_compute_row_levels, rows, levels)
        return levels


_LEVEL_STAGE = Stage(_LEVEL_STREAM, (AUDIO_STREAM,), _RowLevels())


def compute_live_delay(tracker: Tracker, lag: float) -> float:
    """Return the most seconds of audio that can follow a frame before it is emitted, given the decoder's `lag`."""
    feature_frames = compute_delay_frames(
        tracker.stages, [*map(get_encoded_stream_name, tracker.observed_variables), WAVEFORM_STREAM]
    )
    smoothing_frames = max(options.smooth // 2 for options in tracker.track_options.values())
    if assigner := tracker.speaker_assigner:
        lag += assigner.options.lag + assigner.options.live_block
    return (feature_frames + smoothing_frames + 0.5) * tracker.audio.hop + Framer.compute_delay(tracker.audio) + lag


class TrackingSession:
    """Tracks one recording, whose samples arrive in blocks.

    Args:
        tracker: The model.
        rate: The recording's sample rate, in Hz.
        lag: For live decoding, the most seconds that a frame may wait in the decoder.
        speakers: The names of the columns, and any enrolments or turns.
        **options: The other options of `TrackDecoder`.
    """

    def __init__(
        self,
        tracker: Tracker,
        rate: int,
        *,
        lag: float | None = None,
        speakers: KnownSpeakers | None = None,
        **options: Any,
    ) -> None:
        self._speaker_names = speakers.names if speakers else ()
        self.tracker, self.framer = tracker, Framer(rate, tracker.audio)
        self._decoder = TrackDecoder(tracker, lag=lag, speakers=speakers, **options)
        self._features = StreamPipeline(
            [*tracker.stages, _LEVEL_STAGE], [*self._decoder.input_streams, _LEVEL_STREAM], live=lag is not None
        )
        self._levels = np.zeros(0, np.float32)  # of the frames that the decoder has not yet emitted
        self._frame_count = 0

    def push(self, samples: np.ndarray, *, final: bool = False) -> Track:
        """Take more mono float32 `samples`, the last if `final`, and return the frames that are now decided."""
        return self._create_track(self._decoder.push(self._compute_features(samples, final), final=final))

    def track_recording(self, blocks: Iterable[np.ndarray]) -> Track:
        """Return the track of all the `blocks` of mono float32 samples. It extends one frame past their end."""
        return self._create_track(self._decoder.decode_recording(self._iterate_features(blocks)))

    def compute_enrolment(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Return the enrolment, shaped (size,), of the one talker in all the `blocks` of mono float32 samples."""
        assert self.tracker.speaker_assigner is not None
        return self.tracker.speaker_assigner.compute_enrolment(
            self._decoder.decode_voices(self._iterate_features(blocks))
        )

    def _iterate_features(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[Streams, bool]]:
        return ((self._compute_features(block, final), final) for block, final in _flag_last_block(blocks))

    def _compute_features(self, samples: np.ndarray, final: bool) -> Streams:
        streams = self._features.push({AUDIO_STREAM: self.framer.push(samples, final=final)}, final=final)
        if streams:
            levels = streams.pop(_LEVEL_STREAM)
            self._levels = np.concatenate([self._levels, levels]) if len(self._levels) else levels
        return streams

    def _create_track(self, outputs: Streams) -> Track:
        """Convert the decoder's next outputs to a track at the model's own hop."""
        f0, start, hop_length = outputs[F0], self._frame_count, self.framer.hop_length
        frame_count, column_count = f0.shape
        stop = self._frame_count = start + frame_count
        times = np.arange(start * hop_length, stop * hop_length, hop_length, dtype=float) / self.tracker.audio.rate
        shape = f0.shape if column_count > 1 else (frame_count,)
        confidence = self._compute_confidence(outputs).reshape(shape) if PITCH_LOGITS in outputs else None
        candidates = outputs[CANDIDATES].reshape(*shape, *CANDIDATE_SHAPE) if CANDIDATES in outputs else None
        level, self._levels = self._levels[:frame_count], self._levels[frame_count:]
        if column_count > 1:
            level = level.repeat(column_count).reshape(shape)
        return Track(times, f0.reshape(shape), confidence, None, level, candidates, self._speaker_names)

    def _compute_confidence(self, outputs: Streams) -> np.ndarray:
        """Return the probability, shaped (frames, talkers), that the pitch is right and is the right talker's."""
        calibrations = [options.calibration for options in self.tracker.track_options.values()]
        confidence = np.stack(list(map(calibrate_confidence, outputs[PITCH_LOGITS].T, calibrations)), axis=1)
        if assigner := self.tracker.speaker_assigner:
            is_uncertain = np.isfinite(scores := outputs[ASSIGNMENT_SCORES])
            confidence[is_uncertain] *= calibrate_confidence(scores[is_uncertain], assigner.options.calibration)
        return confidence


def _flag_last_block(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield each block with whether it is the last. With no blocks, yield an empty one."""
    remaining = iter(blocks)
    current = next(remaining, _NO_SAMPLES)
    for following in remaining:
        yield current, False
        current = following
    yield current, True


class LiveTracker:
    """Tracks audio as it arrives. `Model.live` creates it.

    Args:
        session: A session that was created with a lag.
        lag: That lag, in seconds.

    Attributes:
        delay: The most seconds of audio that can follow a frame before it is returned.
    """

    def __init__(self, session: TrackingSession, lag: float) -> None:
        self._session, self._is_finished = session, False
        self.delay = compute_live_delay(session.tracker, lag)
        assigner = session.tracker.speaker_assigner
        self._min_block_length = assigner.options.live_block * session.framer.sample_rate if assigner else 0
        self._pending_samples = _NO_SAMPLES

    def push(self, samples: Any) -> Track:
        """Take more `samples` of one channel, of any real type, and return the frames that are now decided.

        Raises:
            Error: If the samples have several channels or are not finite, or after `finish`.
        """
        self._check_not_finished()
        channels = validate_samples(samples)
        if channels.shape[1] > 1:
            raise Error(f"found samples with {channels.shape[1]} channels; live decoding takes one channel")
        block = convert_to_float32(channels[:, 0])
        if self._min_block_length:
            block, self._pending_samples = np.concatenate([self._pending_samples, block]), _NO_SAMPLES
        if len(block) < self._min_block_length:
            block, self._pending_samples = _NO_SAMPLES, block
        return self._session.push(block)

    def finish(self) -> Track:
        """End the input, and return the remaining frames."""
        self._check_not_finished()
        self._is_finished = True
        return self._session.push(self._pending_samples, final=True)[:-1]

    def _check_not_finished(self) -> None:
        if self._is_finished:
            raise Error("live decoding is already finished")
