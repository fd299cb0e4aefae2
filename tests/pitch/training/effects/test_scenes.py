"""Scenes: levels as the public protocol sets them, and rooms that keep the target aligned."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import find_peaks

from gmpitch.pitch.training.rooms import ImpulseResponse
from gmpitch.pitch.training.sources import AugmentationSources

SOURCE_FREQUENCIES = {"ambience": 300, "talker": 1000, "music": 2400}  # The ranges of playback speed keep them apart.


@pytest.fixture(scope="module")
def sources(clip, create_tone):
    ambience, talker, music = map(create_tone, SOURCE_FREQUENCIES.values())
    return AugmentationSources([replace(clip, samples=talker, speaker="bea")], ambience=[ambience], music=[music])


def measure_snr(clip, result):
    is_voiced = clip.track.at(np.arange(len(clip.samples)) / clip.rate) > 0
    return 10 * np.log10(np.mean(clip.samples[is_voiced] ** 2) / np.mean((result.samples - clip.samples) ** 2))


@pytest.mark.parametrize(("name", "frequency"), SOURCE_FREQUENCIES.items())
def test_source_is_added_relative_to_the_voiced_frames(apply_effect, clip, sources, name, frequency):
    result = apply_effect("scene", recordings=sources, room=0, background=1, snr=[[-4, -4]], sources={name: 1})
    np.testing.assert_array_equal(result.f0, clip.f0)
    assert measure_snr(clip, result) == pytest.approx(-4, abs=0.05)
    peak_frequency = abs(np.fft.rfft(result.samples - clip.samples)).argmax() / 3
    assert 0.74 < peak_frequency / frequency < 1.34


def test_snr_ranges_are_equally_likely(apply_effect, clip, sources):
    options = {"room": 0, "background": 1, "snr": [[0, 1], [10, 30]], "sources": {"talker": 1}}
    snrs = np.array(
        [measure_snr(clip, apply_effect("scene", seed=seed, recordings=sources, **options)) for seed in range(60)]
    )
    assert 20 <= np.sum(snrs < 1.1) == np.sum(snrs < 9.9) <= 40


@pytest.mark.parametrize(("name", "expected_snr"), [("talker", 2), ("music", -6)])
def test_only_a_talker_is_limited_by_min_talker_snr(apply_effect, clip, sources, name, expected_snr):
    options = {"room": 0, "background": 1, "snr": [[-6, -6]], "sources": {name: 1}, "min_talker_snr": 2}
    assert measure_snr(clip, apply_effect("scene", recordings=sources, **options)) == pytest.approx(
        expected_snr, abs=0.05
    )


def create_echo_room(delay):
    samples = np.zeros(2000, np.float32)
    samples[[100, 100 + delay]] = 1, 0.5
    return [ImpulseResponse(samples, 100)]


def create_click(clip):
    return replace(clip, samples=(np.arange(len(clip.samples)) == 50).astype(np.float32), f0=np.zeros_like(clip.f0))


def find_arrivals(samples):
    return find_peaks(abs(samples), 0.1 * abs(samples).max(), distance=30)[0]


@pytest.mark.parametrize("seed", range(3))
def test_room_keeps_the_direct_sound_aligned(apply_effect, clip, seed):
    sources = AugmentationSources([clip], rooms=[create_echo_room(400)])
    result = apply_effect("scene", create_click(clip), seed=seed, recordings=sources, room=1, background=0)
    direct_index, echo_index = find_arrivals(result.samples)
    assert direct_index == 50
    assert echo_index - direct_index == pytest.approx(400, rel=0.2)


def test_competing_talker_is_in_the_targets_room(apply_effect, clip):
    """Each room has one echo. The talker's click must have about the same one as the target's."""
    click, rooms = create_click(clip), [create_echo_room(100), create_echo_room(600)]
    sources = AugmentationSources([replace(click, speaker="bea")], rooms=rooms)
    options, delays = {"room": 1, "background": 1, "snr": [[0, 0]], "sources": {"talker": 1}}, []
    for seed in range(12):
        arrivals = find_arrivals(apply_effect("scene", click, seed=seed, recordings=sources, **options).samples)
        if len(arrivals) == 4 and arrivals[2] > 800:  # The talker's click is in the segment, and after the target's.
            delays.append(np.diff(arrivals)[[0, 2]])
    is_long = np.array(delays) > 300
    assert set(is_long[:, 0]) == {False, True}
    np.testing.assert_array_equal(is_long[:, 0], is_long[:, 1])


def test_missing_recordings_are_replaced_or_skipped(apply_effect, clip):
    assert apply_effect("scene", room=0, background=1, sources={"music": 1, "ambience": 1}) is clip
    reverberant = apply_effect("scene", room=1, background=0)
    assert np.std(reverberant.samples - clip.samples) > 0.1 * clip.rms
