"""Which clips examples are drawn from, and their lengths."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gmpitch.pitch.training.options import PitchTrainingOptions
from gmpitch.pitch.training.sampler import ExampleSampler
from gmpitch.pitch.training.sources import AugmentationSources


def draw_examples(clips, count, **section):
    sampler = ExampleSampler(PitchTrainingOptions.parse(section), clips, clips, AugmentationSources(clips))
    rng = np.random.default_rng(0)
    return [sampler.draw_example(rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("kinds", "expected_shares"), [({}, [4 / 6, 1 / 6, 1 / 6]), ({"singing": 3}, [2 / 12, 1 / 12, 9 / 12])]
)
def test_kinds_and_speakers_get_their_shares(clip, kinds, expected_shares):
    clips = [clip] * 4 + [replace(clip, speaker="bea"), replace(clip, speaker="cy", kind="singing")]
    counts = Counter(example.speaker for example in draw_examples(clips, 3000, kinds=kinds))
    np.testing.assert_allclose([counts[name] / 3000 for name in ("al", "bea", "cy")], expected_shares, atol=0.025)


def test_fill_gives_every_example_the_same_length(assert_labels_match_audio, create_speech_clip):
    clips = [create_speech_clip(seed, seconds=1.5) for seed in range(3)] + [create_speech_clip(3, 300, "bea", 1.5)]
    vary = {"speed": {"factor": [0.8, 1.25], "keep_length": True}, "pause": {"chance": 0.5, "seconds": [0.2, 0.5]}}
    for example in draw_examples(clips, 6, seconds=6.4, fill=True, vary=vary):
        assert len(example.f0) == 640
        assert (example.f0[-120:] > 0).any()
        assert np.nanmax(example.f0) < 1.35 * example.f0[example.f0 > 0].min()  # one speaker, at one speed
        assert_labels_match_audio(example)


def test_mixtures_pair_different_speakers_and_sometimes_silence_one(create_speech_clip):
    clips = [create_speech_clip(0, 100, "al"), create_speech_clip(1, 250, "bea")]
    alone_count = 0
    for example in draw_examples(clips, 40, mix={"alone": 0.3}):
        np.testing.assert_array_equal(example.samples, sum(example.talkers))
        is_audible = [bool(talker.any()) for talker in example.talkers]
        assert is_audible == example.f0.any(axis=0).tolist()
        assert not all(is_audible) or abs(np.subtract(*example.f0.max(axis=0))) > 100
        alone_count += not all(is_audible)
    assert 5 <= alone_count <= 20
