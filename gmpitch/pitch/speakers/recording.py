"""Speaker assignment for one recording, whole or live, applied to every per-frame output of the decoder."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error
from gmpitch.pitch.speakers.assignment import SpeakerAssigner
from gmpitch.pitch.speakers.live_assignment import LiveAssignment
from gmpitch.pitch.speakers.turns import Turn, flag_turn_frames
from gmpitch.pitch.speakers.voices import Voices, compute_level_weights, extract_embeddings, swap_columns
from gmpitch.runtime.pipeline import Stage

# log(1 + the posterior logit that a frame's voices are in the right columns), shaped (frames, 2). It is infinite in
# frames without a voice.
ASSIGNMENT_SCORES = "[assignment scores]"
SWAP_LOGITS = "[swap logits]"

_MAX_LOGIT = 1e3


class KnownSpeakers(NamedTuple):
    """What the user says of the talkers.

    Attributes:
        names: The name of each column, if known.
        enrolments: `SpeakerAssigner.compute_enrolment` of each talker, shaped (2, size).
        turns: When the talkers of `names` speak.
    """

    names: tuple[str, ...] = ()
    enrolments: np.ndarray | None = None
    turns: Sequence[Turn] = ()


class RecordingAssignment:
    """Collects one recording's embeddings, and orders its voices by talker.

    Args:
        assigner: The model's speaker network.
        known: Any enrolments or turns.
        f0_stream: The name of the decoder's output that has the lower and the upper pitch.
        evidence_stream: The name of the network's encoded evidence, which ends with the embeddings.

    Attributes:
        power_streams: The names of the further streams that `append_streams` reads.
    """

    def __init__(self, assigner: SpeakerAssigner, known: KnownSpeakers, f0_stream: str, evidence_stream: str) -> None:
        self._assigner, self._known = assigner, known
        self._f0_stream, self._evidence_stream = f0_stream, evidence_stream
        self.power_streams = [assigner.options.faint_voices.power] if assigner.options.faint_voices else []
        self._embeddings = bytearray()  # It grows in place, whereas joining arrays would double the memory.
        self._powers: list[np.ndarray] = []
        self._frame_count = 0

    def append_streams(self, streams: Mapping[str, np.ndarray]) -> None:
        """Keep the embeddings and the power from the next frames of `streams`."""
        evidence = streams[self._evidence_stream]
        self._embeddings += extract_embeddings(evidence, self._assigner.architecture, self._frame_count).tobytes()
        self._powers += [streams[name][:, 0] for name in self.power_streams]
        self._frame_count += len(evidence)

    def get_voices(self, f0: np.ndarray) -> Voices:
        """Return the whole recording, whose lower and upper pitches are `f0`, shaped (frames, 2)."""
        assigner, known, is_speaking, weights = self._assigner, self._known, np.zeros(f0.shape, bool), None
        if known.turns:
            is_speaking = flag_turn_frames(known.turns, known.names, np.arange(len(f0)) * assigner.hop)
        if options := assigner.options.faint_voices:
            weights = compute_level_weights(f0, np.concatenate(self._powers), assigner.hop, options)
        embeddings = np.frombuffer(self._embeddings, np.float16).reshape(-1, 2, assigner.architecture.embedding_size)
        return Voices(f0, embeddings, assigner.architecture.stride, is_speaking, weights)

    def assign_recording(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the whole recording's `outputs`, whose axis 1 is the chain, with the talker as axis 1.

        Unless anything names the talkers, the one with the lower median pitch is first.
        """
        assigner, voices = self._assigner, self.get_voices(outputs[self._f0_stream])
        if not voices.f0.any():
            return self.apply_swaps({**outputs, SWAP_LOGITS: np.zeros(len(voices))})
        if self._known.turns and not voices.is_speaking.any():
            raise Error(f"none of the turns lies within the recording, which lasts {len(voices) * assigner.hop:.1f} s")
        model = assigner.adapt_model(voices, self._known.enrolments)
        logits = assigner.compute_swap_logits(model, voices)
        is_named = self._known.enrolments is not None or self._known.turns or assigner.architecture.enrolled
        if model.only_talker is None and not is_named:
            first, second = (
                np.median(f0[f0 > 0]) if f0.any() else np.inf for f0 in swap_columns(voices.f0, logits > 0).T
            )
            logits = logits if first <= second else -logits
        assigned = self.apply_swaps({**outputs, SWAP_LOGITS: logits})
        if model.only_talker is not None:
            assigned[self._f0_stream][:, 1 - model.only_talker] = 0
        return assigned

    def create_live_stage(self) -> Stage:
        """Return the stage that computes `SWAP_LOGITS` from the enrolments, the pitches and the embeddings."""
        assert self._known.enrolments is not None
        live = LiveAssignment(self._assigner, self._known.enrolments)
        inputs = self._f0_stream, self._evidence_stream
        return Stage(SWAP_LOGITS, inputs, live, live.context, self._assigner.architecture.stride)

    def apply_swaps(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Reorder `outputs` by their `SWAP_LOGITS`, and replace those with `ASSIGNMENT_SCORES`."""
        logits = outputs[SWAP_LOGITS].ravel()
        assigned = {name: swap_columns(values, logits > 0) for name, values in outputs.items() if name != SWAP_LOGITS}
        scores = np.where(outputs[self._f0_stream].any(axis=1), np.log1p(np.minimum(abs(logits), _MAX_LOGIT)), np.inf)
        return assigned | {ASSIGNMENT_SCORES: np.column_stack([scores, scores])}
