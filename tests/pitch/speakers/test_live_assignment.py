"""Live assignment, on embeddings that are generated for known talkers."""

import numpy as np
import pytest

from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.speakers.assignment import SpeakerAssigner
from gmpitch.pitch.speakers.live_assignment import LiveAssignment
from gmpitch.pitch.speakers.options import SpeakerOptions
from gmpitch.runtime.pipeline import Stage, StreamPipeline

TALKERS = np.repeat([0, 1, 1, 0, 1, 0, 0, 1], 300)
IS_VOICED = np.arange(len(TALKERS)) % 300 < 200


def assign_live(block_length, **options):
    """Return each frame's talker. The room has moved both talkers' embeddings to the first enrolment's side."""
    architecture = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1,)}, voiceprint=4)
    assigner = SpeakerAssigner(SpeakerOptions(**options), architecture, 0.01, 0.2)
    live = LiveAssignment(assigner, 30 * np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0]]))
    evidence = np.random.default_rng(0).standard_normal((len(TALKERS), 8))
    evidence[:, :4] += np.array([[9.0, 0, 0, 0], [1, 0, -6, 0]])[TALKERS]
    streams = {"f0": np.outer(IS_VOICED, [120.0, 0]), "evidence": evidence}
    pipeline = StreamPipeline([Stage("logits", tuple(streams), live, live.context, 2)], ["logits"], live=True)
    outputs = []
    for start in range(0, len(TALKERS), block_length):
        block = {name: values[start : start + block_length] for name, values in streams.items()}
        outputs += pipeline.push(block, final=start + block_length >= len(TALKERS)).values()
    return (np.concatenate(outputs) > 0).astype(int)


def test_enrolments_alone_give_both_talkers_one_column():
    assert not assign_live(100, live_interval=3600).any()


@pytest.mark.parametrize("block_length", [7, 100, len(TALKERS)])
@pytest.mark.parametrize("live_history", [12, 120])
def test_adaptation_separates_the_talkers_once_both_have_spoken(block_length, live_history):
    is_scored = IS_VOICED & (np.arange(len(TALKERS)) >= 600)
    assert np.array_equal(assign_live(block_length, live_history=live_history)[is_scored], TALKERS[is_scored])
