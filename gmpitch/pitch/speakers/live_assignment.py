"""Speaker assignment of live input, by the enrolments at first, and then by a network adapted to the recent past."""

import numpy as np

from gmpitch.pitch.speakers.assignment import SpeakerAssigner
from gmpitch.pitch.speakers.voices import Voices, extract_embeddings
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import RangeComputation

_MIN_VOICED_SECONDS = 1.0
_MAX_ADAPTATION_RATIO = 20  # The history is at most this many times the interval, which bounds the cost of adaptation.


class LiveAssignment(RangeComputation):
    """Computes one stream's swap logits from its pitches and its encoded evidence.

    Args:
        assigner: The model's speaker network.
        enrolments: Each talker's `SpeakerAssigner.compute_enrolment`, shaped (2, size).

    Attributes:
        context: The frames before and after a frame that its logit depends on, apart from the adaptation.
    """

    def __init__(self, assigner: SpeakerAssigner, enrolments: np.ndarray) -> None:
        options, architecture = assigner.options, assigner.architecture
        self._assigner, self._enrolments, self._stride = assigner, enrolments, architecture.stride
        self.context = round(options.context / assigner.hop), round(options.lag / assigner.hop)
        self._model = self._enrolled_model = assigner.create_enrolled_model(enrolments)
        self._f0_history, self._embedding_history = list[np.ndarray](), list[np.ndarray]()
        self._frame_count, self._adaptation_frame = 0, self._count_frames(options.live_interval)

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        return executor.evaluate(self._compute_logits, frames, *inputs)

    def _compute_logits(self, frames: slice, f0: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Return the logits of the next `frames` of the inputs, and adapt whenever an interval ends among them."""
        architecture, logits, start = self._assigner.architecture, np.empty(len(f0)), frames.start
        embeddings, first_frame = extract_embeddings(evidence, architecture, 0), self._frame_count - start
        voices = Voices(f0, embeddings, self._stride, np.zeros(f0.shape, bool), None, first_frame)
        while start < frames.stop:
            stop = min(frames.stop, self._adaptation_frame - first_frame)
            offset = max(start - self.context[0], 0) // self._stride * self._stride
            window = voices.slice_frames(offset, stop + self.context[1])
            logits[start:stop] = self._assigner.compute_swap_logits(self._model, window)[start - offset : stop - offset]
            self._f0_history.append(f0[start:stop].copy())
            self._embedding_history.append(extract_embeddings(evidence[start:stop], architecture, start))
            self._frame_count, start = first_frame + stop, stop
            if self._frame_count == self._adaptation_frame:
                self._adapt_model()
        return logits[frames]

    def _adapt_model(self) -> None:
        """Adapt to the history. Unless it has both talkers, the enrolments alone are the better model."""
        options, length = self._assigner.options, self._count_frames(self._assigner.options.live_history)
        f0 = np.concatenate(self._f0_history)[-length:]
        embeddings = np.concatenate(self._embedding_history)[-length // self._stride :]
        self._f0_history, self._embedding_history = [f0], [embeddings]
        if f0.any(axis=1).sum() * self._assigner.hop >= _MIN_VOICED_SECONDS:
            history = Voices(f0, embeddings, self._stride, np.zeros(f0.shape, bool), None, self._frame_count - len(f0))
            model = self._assigner.adapt_model(history, self._enrolments)
            self._model = model if model.only_talker is None else self._enrolled_model
        interval = max(options.live_interval, len(f0) * self._assigner.hop / _MAX_ADAPTATION_RATIO)
        self._adaptation_frame += self._count_frames(interval)

    def _count_frames(self, seconds: float) -> int:
        """Round `seconds` to a positive number of whole steps."""
        return max(round(seconds / self._assigner.hop / self._stride), 1) * self._stride
