"""`channel="each"` on two microphones, each of which also picks up the other talker."""

import numpy as np
import pytest
from signals import compute_frame_error_rate, generate_speech

import gmpitch

RATE = 16000


def create_talkers(activity):
    """Return two talkers' samples and pitches, each sounding in the 2 s sections where `activity` is 1."""
    samples, f0 = zip(
        generate_speech(1, 115, 2 * len(activity)), generate_speech(2, 180, 2 * len(activity)), strict=True
    )
    gates = np.repeat(activity, 200, axis=0)
    return np.array(samples).T * np.repeat(gates, 160, axis=0), np.array(f0).T[:-1] * gates


@pytest.mark.parametrize(
    ("name", "bleed", "gain"), [("two-voices", 0.5, 1), ("two-voices", 0.25, 0.03), ("voice", 0.15, 0.3)]
)
def test_each_channel_gives_only_its_own_talker(name, bleed, gain):
    talkers, truth = create_talkers([[1, 0], [0, 1], [1, 1], [0, 1]])
    channels = (talkers + bleed * np.roll(talkers[:, ::-1], 50, axis=0)) * [1, gain]
    model = gmpitch.load(name)
    f0 = model.track(channels, RATE, channel="each").f0[:-1]
    assert model.track(channels, RATE, channel=1).columns[200:400].any(axis=1).mean() > 0.4
    assert f0.shape == truth.shape
    assert max(map(compute_frame_error_rate, f0.T, truth.T)) < 0.04


def test_microphone_of_a_silent_talker_is_unvoiced(nccf):
    talkers, truth = create_talkers([[1, 0]])
    f0 = nccf.track(talkers[:, [0, 0]] * [1, 0.2], RATE, channel="each").f0[:-1]
    assert max(map(compute_frame_error_rate, f0.T, truth.T)) < 0.01


def test_channels_without_bleed_are_tracked_as_they_are_alone(nccf):
    talkers = create_talkers([[1, 1], [1, 1]])[0] * [1, 0.01]
    for channels in (talkers, talkers[:, [0, 0]]):
        expected = np.column_stack([nccf.track(channel, RATE).f0 for channel in channels.T])
        assert np.array_equal(nccf.track(channels, RATE, channel="each").f0, expected)


@pytest.mark.parametrize("length", [0, 100, 800])
def test_short_silent_input_is_unvoiced(nccf, length):
    assert not nccf.track(np.zeros((length, 2)), RATE, channel="each").f0.any()
