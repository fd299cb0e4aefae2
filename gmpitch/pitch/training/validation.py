"""Dev clips with their features computed once, so that many settings of a tracker can be scored on them."""

from collections.abc import Iterable, Mapping

import numpy as np

from gmpitch.pitch.metrics import get_correct_frame_mask, match_columns, score_one_talker, score_two_talkers
from gmpitch.pitch.postprocessing import fit_calibration
from gmpitch.pitch.speakers.recording import ASSIGNMENT_SCORES
from gmpitch.pitch.speakers.voices import swap_columns
from gmpitch.pitch.track_decoder import F0, PITCH_LOGITS, Streams, TrackDecoder
from gmpitch.pitch.tracker import Tracker
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.examples import compute_clip_streams


class ValidationSet:
    """Labelled `clips`, for trackers that differ from `tracker` only in weights, offsets and `track` options.

    `objective` holds the weight of each measure in the error of one talker.
    """

    def __init__(self, tracker: Tracker, clips: Iterable[Clip], objective: Mapping[str, float]) -> None:
        self._objective = objective
        stream_names = TrackDecoder(tracker).input_streams
        self._streams, self._references = [], []
        for clip in clips:
            self._streams.append(compute_clip_streams(tracker, clip, stream_names))
            self._references.append(clip.f0[:, : len(tracker.grids)])

    def compute_error(self, tracker: Tracker) -> float:
        """Return `tracker`'s E_total or, for one talker, the weighted sum of the measures, with F1 as 100 - F1."""
        estimates = [outputs[F0] for outputs in self._decode_clips(tracker, confidence=False)]
        if len(tracker.grids) == 2:
            return score_two_talkers(estimates, self._references)["E_total"]
        estimate, reference = np.concatenate(estimates).ravel(), np.concatenate(self._references).ravel()
        errors = score_one_talker([estimate], [reference])
        errors["missed"] = 100 * np.sum((reference > 0) & (estimate == 0)) / max(np.sum(~np.isnan(reference)), 1)
        errors["F1"] = 100 - errors["F1"]
        return float(np.nansum([weight * errors[name] for name, weight in self._objective.items()]))

    def fit_calibration(self, tracker: Tracker) -> dict[str, tuple[float, float]]:
        """Return the recipe overrides under which `tracker`'s confidence predicts these clips' errors best."""
        pitch_outcomes, assignment_outcomes = [], []
        for outputs, reference in zip(self._decode_clips(tracker, confidence=True), self._references, strict=True):
            pitch_outcomes.append(_list_pitch_outcomes(tracker, outputs, reference))
            if tracker.speaker_assigner:
                assignment_outcomes.append(_list_assignment_outcomes(outputs, reference))
        outcomes_by_key = {"track.calibration": pitch_outcomes, "speakers.calibration": assignment_outcomes}
        return {
            key: fit_calibration(*map(np.concatenate, zip(*outcomes, strict=True)))
            for key, outcomes in outcomes_by_key.items()
            if outcomes
        }

    def _decode_clips(self, tracker: Tracker, *, confidence: bool) -> list[dict[str, np.ndarray]]:
        return [
            TrackDecoder(tracker, confidence=confidence).decode_recording([(streams, True)])
            for streams in self._streams
        ]


def _list_pitch_outcomes(tracker: Tracker, outputs: Streams, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each chain's confidence logits in the labelled frames, and whether its pitch is right, whoever speaks."""
    f0, is_swapped = tracker.order_by_chain(outputs[F0])
    reference = match_columns(tracker.order_by_chain(reference)[0], f0)
    is_scored = ~np.isnan(reference)
    return swap_columns(outputs[PITCH_LOGITS], is_swapped)[is_scored], get_correct_frame_mask(f0, reference)[is_scored]


def _list_assignment_outcomes(outputs: Streams, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the assignment scores of the frames that are right in exactly one order, and whether that was chosen."""
    f0, reference = outputs[F0], match_columns(reference, outputs[F0])
    is_correct = np.all(get_correct_frame_mask(f0, reference), axis=1)
    is_exchanged = np.all(get_correct_frame_mask(f0[:, ::-1], reference), axis=1)
    scores = outputs[ASSIGNMENT_SCORES][:, 0]
    is_scored = (is_correct != is_exchanged) & np.isfinite(scores) & ~np.isnan(reference).any(axis=1)
    return scores[is_scored], is_correct[is_scored]
