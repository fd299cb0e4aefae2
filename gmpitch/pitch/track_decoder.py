"""From feature streams to pitches: Viterbi and post-processing, as decoding, tuning and calibration all run them."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from gmpitch.errors import UsageError
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import create_sequence
from gmpitch.inference.forward_backward import compute_marginals
from gmpitch.inference.independent_frames import find_independent_variables
from gmpitch.inference.viterbi import ViterbiDecoder
from gmpitch.pitch.candidates import find_candidates
from gmpitch.pitch.postprocessing import compute_confidence_logits, refine_state_positions, smooth_voiced_runs
from gmpitch.pitch.refinement import WAVEFORM_STREAM, refine_pitches
from gmpitch.pitch.speakers.recording import SWAP_LOGITS, KnownSpeakers, RecordingAssignment
from gmpitch.pitch.speakers.voices import Voices
from gmpitch.pitch.tracker import Tracker
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import RangeComputation, Stage, StreamPipeline, get_encoded_stream_name

Streams = Mapping[str, np.ndarray]

# The post-processing streams. Their brackets keep them apart from a recipe's own names.
F0 = "[f0]"  # Hz, shaped (frames, chains); 0 is unvoiced
PITCH_LOGITS = "[pitch logits]"  # uncalibrated confidence, shaped like F0
CANDIDATES = "[candidates]"  # as in `Track.candidates`
_PATH_F0 = "[path f0]"  # F0 before smoothing
_POSTERIORS = "[posteriors]"  # the pitch variables' marginals, side by side


def _get_state_stream_name(variable_name: str) -> str:
    return f"[state of {variable_name}]"


class _PathReader(RangeComputation):
    """Converts states to Hz. Its inputs are the states of `state_variables`, the evidence, and any waveform."""

    def __init__(self, tracker: Tracker, state_variables: list[str]) -> None:
        self._tracker, self._state_variables = tracker, state_variables

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        tracker, streams = self._tracker, [values[frames] for values in inputs]
        states = dict(zip(self._state_variables, streams, strict=False))
        evidence = dict(zip(tracker.observed_variables, streams[len(states) :], strict=False))
        columns = np.empty((len(streams[0]), len(tracker.grids)))
        for column, (name, grid) in zip(columns.T, tracker.grids.items(), strict=True):
            positions, options = states[name], tracker.track_options[name]
            if source := tracker.score_sources.get(name):
                scores = source.compute_scores(evidence[source.cpd.variable.name], states, executor)
                positions = refine_state_positions(positions, scores, options.read, executor)
            f0 = grid.convert_to_f0(positions, executor)
            if options.refine:
                f0 = refine_pitches(f0, streams[-1], tracker.audio.rate, options.refine, executor)
            executor.copy(column, f0)
        return columns


class TrackDecoder:
    """Decodes one recording's feature streams, which may arrive in blocks.

    Args:
        tracker: The model.
        fmin: The lowest pitch to decode, in Hz; by default the model's.
        fmax: The highest.
        voicing_bias: Nats in favour of voiced states in each frame. It moves the path, and not the posteriors.
        confidence: Whether to compute `PITCH_LOGITS` too.
        candidates: Whether to compute `CANDIDATES` too.
        lag: For live decoding, the most seconds that a frame may wait for later evidence.
        beam: Prunes the states that fall this far below the best, in nats.
        top_k: Keeps only this many states in each frame.
        speakers: For a model with speaker assignment, any enrolments or turns.

    Attributes:
        input_streams: The names of the tracker's streams that `push` needs.
        stages: The post-processing stages, which read those streams and the decoded states.
        output_streams: The names of the arrays that `push` returns. In each, axis 1 is the chain.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        fmin: float | None = None,
        fmax: float | None = None,
        voicing_bias: float = 0.0,
        confidence: bool = False,
        candidates: bool = False,
        lag: float | None = None,
        beam: float | None = None,
        top_k: int | None = None,
        speakers: KnownSpeakers | None = None,
    ) -> None:
        self.tracker = tracker
        self._frequency_range = tracker.validate_frequency_range(fmin, fmax)
        self._lag_frames = None if lag is None else int(lag / tracker.audio.hop + 1e-9)
        engine = tracker.get_engine(self._frequency_range, voicing_bias=voicing_bias)
        self._evidence_streams = tuple(map(get_encoded_stream_name, tracker.observed_variables))
        other_parents = [name for source in tracker.score_sources.values() for name in source.other_parents]
        self._state_variables = list(dict.fromkeys([*tracker.grids, *other_parents]))
        self._state_streams = tuple(map(_get_state_stream_name, self._state_variables))
        self._viterbi = ViterbiDecoder(
            engine, lag=self._lag_frames, beam=beam, top_k=top_k, variables=self._state_variables
        )
        self.input_streams = list(self._evidence_streams)
        if any(options.refine for options in tracker.track_options.values()):
            self.input_streams.append(WAVEFORM_STREAM)
        self.stages, self.output_streams = self._create_f0_stages(), [F0]
        best_states = find_independent_variables(engine, tracker.observed_variables)
        self._needs_viterbi = not best_states.keys() >= set(self._state_variables)
        if not self._needs_viterbi:
            self.stages[:0] = [
                Stage(_get_state_stream_name(name), self._evidence_streams, computation)
                for name, computation in best_states.items()
            ]
        if confidence or candidates:
            self.stages += self._create_posterior_stages()
        if confidence:
            self.output_streams.append(PITCH_LOGITS)
        if candidates:
            self.output_streams.append(CANDIDATES)
        self._assignment = None
        if tracker.speaker_assigner:
            known, stream_name = speakers or KnownSpeakers(), get_encoded_stream_name(tracker.embedding_variable)
            self._assignment = RecordingAssignment(tracker.speaker_assigner, known, F0, stream_name)
            self.input_streams += self._assignment.power_streams
        if self._assignment and lag is not None:
            if speakers is None or speakers.enrolments is None:
                raise UsageError(
                    "without enrolment this model needs the whole recording for speaker assignment; "
                    "to decode live, give a recording of each talker with `enrol=`"
                )
            self.stages.append(self._assignment.create_live_stage())
            self.output_streams.append(SWAP_LOGITS)
        self._pipeline = StreamPipeline(self.stages, self.output_streams, live=lag is not None)

    def push(self, streams: Streams, *, final: bool = False) -> dict[str, np.ndarray]:
        """Decode more frames.

        Args:
            streams: The next frames of `input_streams`, equally many of each; or an empty mapping.
            final: Whether these are the last.

        Returns:
            `output_streams` for the frames that are now decided, which may be none.
        """
        outputs = {}
        if streams:
            inputs = self._add_viterbi_states(streams, final) if self._needs_viterbi else streams
            outputs = self._pipeline.push(inputs, final=final)
        outputs = outputs or {name: np.zeros((0, len(self.tracker.grids))) for name in self.output_streams}
        return self._assignment.apply_swaps(outputs) if self._assignment and SWAP_LOGITS in outputs else outputs

    def decode_recording(self, blocks: Iterable[tuple[Streams, bool]]) -> dict[str, np.ndarray]:
        """Return `output_streams` for a whole recording, with a column for each talker.

        Args:
            blocks: The arguments of `push`, `streams` and `final`, for each block in order.
        """
        outputs = self._decode_blocks(blocks)
        return self._assignment.assign_recording(outputs) if self._assignment else outputs

    def decode_voices(self, blocks: Iterable[tuple[Streams, bool]]) -> Voices:
        """Like `decode_recording`, but return the voices and their embeddings before speaker assignment."""
        assert self._assignment is not None
        return self._assignment.get_voices(self._decode_blocks(blocks)[F0])

    def _add_viterbi_states(self, streams: Streams, final: bool) -> Streams:
        """Return `streams` with the states of the frames that they decide."""
        columns = list(map(streams.__getitem__, self._evidence_streams))
        evidence = dict(zip(self.tracker.observed_variables, columns, strict=True))
        sequence = create_sequence(evidence, len(columns[0]), starts=not self._viterbi.frames)
        states, extended = self._viterbi.push(sequence, final=final), dict(streams)
        for name, stream_name in zip(self._state_variables, self._state_streams, strict=True):
            extended[stream_name] = states[name]
        return extended

    def _decode_blocks(self, blocks: Iterable[tuple[Streams, bool]]) -> dict[str, np.ndarray]:
        pieces = []
        for streams, final in blocks:
            pieces.append(self.push(streams, final=final))
            if self._assignment and streams:
                self._assignment.append_streams(streams)
        pieces = [piece for piece in pieces if len(piece[F0])]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in self.output_streams}

    def _create_f0_stages(self) -> list[Stage]:
        radius = max(options.smooth // 2 for options in self.tracker.track_options.values())
        inputs, reader = (*self._state_streams, *self.input_streams), _PathReader(self.tracker, self._state_variables)
        if not radius and self._frequency_range == self.tracker.frequency_range:
            return [Stage(F0, inputs, reader)]
        smooth_and_clip = partial(_smooth_and_clip, self.tracker, self._frequency_range)
        return [Stage(_PATH_F0, inputs, reader), Stage(F0, (_PATH_F0,), smooth_and_clip, (radius, radius))]

    def _create_posterior_stages(self) -> list[Stage]:
        tracker = self.tracker
        engine = tracker.get_engine(self._frequency_range, tracker.grids)
        context = tracker.audio.count_frames(
            max(options.confidence_context for options in tracker.track_options.values())
        )
        return [
            Stage(
                _POSTERIORS,
                self._evidence_streams,
                partial(_compute_posteriors, tracker, engine),
                (context, context),
                live_lookahead=self._lag_frames,
            ),
            Stage(PITCH_LOGITS, (F0, _POSTERIORS), partial(_compute_pitch_logits, tracker)),
            Stage(CANDIDATES, (_POSTERIORS,), partial(find_candidates, list(tracker.grids.values()))),
        ]


# These stages are not methods: a reference cycle would keep a decoder's buffers until the next garbage collection.


def _smooth_and_clip(tracker: Tracker, frequency_range: tuple[float, float], f0: np.ndarray) -> np.ndarray:
    lengths = [options.smooth for options in tracker.track_options.values()]
    if max(lengths) > 1:
        f0 = np.stack(list(map(smooth_voiced_runs, f0.T, lengths)), axis=1)
    if frequency_range != tracker.frequency_range:  # The range may end between two states.
        f0 = np.where(f0 > 0, np.clip(f0, *frequency_range), 0.0)
    return f0


def _compute_posteriors(tracker: Tracker, engine: Engine, *streams: np.ndarray) -> np.ndarray:
    evidence = create_sequence(dict(zip(tracker.observed_variables, streams, strict=True)), len(streams[0]))
    marginals = compute_marginals(engine, evidence, list(tracker.grids)).marginals
    return np.concatenate(list(marginals.values()), axis=1)


def _compute_pitch_logits(tracker: Tracker, f0: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    grids = list(tracker.grids.values())
    marginals = np.split(posteriors, np.cumsum([len(grid) for grid in grids])[:-1], axis=1)
    floors = [options.posterior_floor for options in tracker.track_options.values()]
    return np.stack(list(map(compute_confidence_logits, grids, f0.T, marginals, floors)), axis=1)
