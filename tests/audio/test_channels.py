"""One voice on several channels is tracked; two voices on two microphones are not blended."""

import numpy as np
import pytest
from scipy.signal import butter, fftconvolve, lfilter
from signals import generate_speech

import gmpitch
from gmpitch.audio.channels import select_voice_channel

SAMPLE_RATE = 16000
LOW, HIGH = generate_speech(1, 120, seconds=4)[0], generate_speech(2, 210, seconds=4)[0]
NOISE = np.random.default_rng(0).standard_normal(len(LOW)) * LOW.std()


def select_channel(*channels):
    samples = np.column_stack(channels).astype(np.float32)
    blocks = np.split(samples, range(10 * SAMPLE_RATE, len(samples), 10 * SAMPLE_RATE))
    return select_voice_channel(blocks, SAMPLE_RATE, len(channels))


@pytest.mark.parametrize("takes_turns", [False, True])
@pytest.mark.parametrize(("bleed", "gain", "delay"), [(0, 1, 0), (0.5, 1, 0), (0.5, 0.2, 50), (0, 10**-1.5, 0)])
def test_two_talkers_with_a_microphone_each_need_a_channel(takes_turns, bleed, gain, delay):
    first, second = (np.r_[LOW, 0 * HIGH], np.r_[0 * LOW, HIGH]) if takes_turns else (LOW, HIGH)
    with pytest.raises(gmpitch.Error, match=r"channels 1 and 2 hold different sounds.*`channel=N`"):
        select_channel(first + bleed * np.roll(second, delay), gain * (second + bleed * np.roll(first, delay)))


def test_a_second_talker_is_found_late_in_a_long_recording():
    first, second = np.r_[np.tile(LOW, 60), 0 * HIGH, 0 * HIGH], np.r_[np.zeros(60 * len(LOW)), HIGH, HIGH]
    with pytest.raises(gmpitch.Error, match="different sounds"):
        select_channel(first + second / 2, second + first / 2)


@pytest.mark.parametrize(
    "other",
    [
        0 * LOW,
        -0.5 * LOW,
        0.01 * LOW + 0.003 * NOISE,
        0.5 * np.roll(lfilter(*butter(2, 300, "high", fs=SAMPLE_RATE), LOW), 40) + 0.05 * NOISE,
        3 * NOISE,
        0.02 * NOISE * (np.arange(len(LOW)) % 8000 < 2000),
    ],
    ids=["silence", "inverted", "crosstalk", "another microphone", "loud steady noise", "faint noise bursts"],
)
def test_one_voice_is_selected(other):
    assert (select_channel(LOW, other), select_channel(other, LOW)) == (0, 1)


def test_silent_and_empty_recordings_give_the_first_channel():
    assert select_channel(np.zeros(8000), np.zeros(8000)) == select_channel(np.zeros(0), np.zeros(0)) == 0


@pytest.mark.parametrize("seed", range(8))
def test_two_seconds_of_simultaneous_talkers_with_bleed_need_a_channel(seed):
    first, second = generate_speech(seed, 130)[0], generate_speech(seed + 5, 220)[0]
    with pytest.raises(gmpitch.Error, match="different sounds"):
        select_channel(first + second / 2, second + first / 2)


@pytest.mark.parametrize("seed", range(4))
def test_one_voice_on_a_near_and_a_reverberant_microphone_is_selected(seed):
    voice, times = generate_speech(seed, 120 + 20 * seed, seconds=3)[0], np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    response = np.random.default_rng(seed).standard_normal(len(times)) * 10**-times  # 60 dB in 3 s
    distant = fftconvolve(voice, response / np.linalg.norm(response))[: len(voice)]
    assert select_channel(voice, 0.3 * distant) == 0
