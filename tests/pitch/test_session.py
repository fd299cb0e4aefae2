"""Tracking of the inputs that users supply, with every shipped model. The signals are generated."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import soundfile
import soxr
import torch
from signals import compute_frame_error_rate, generate_speech, generate_vowel

import gmpitch
from gmpitch.audio import source
from gmpitch.pitch.track import compute_frame_times, parse_hop

pytestmark = pytest.mark.filterwarnings("error")
SAMPLES, TRUTH = generate_speech()


def track_one_voice(model, *arguments, **options):
    """One voice's pitch. A second column must be unvoiced."""
    columns = model.track(*arguments, **options).columns
    assert not columns[:, 1:].any()
    return columns[:, 0]


def is_matching_track(estimate, expected, frames=2):
    return np.sum(abs(estimate - expected) > 0.01 * expected) <= frames


@pytest.mark.parametrize("centre", [80, 130, 240])
def test_speech_is_tracked(shipped, centre):
    samples, truth = generate_speech(centre, centre, 4)
    assert compute_frame_error_rate(track_one_voice(shipped, samples, 16000), truth, 0.03) < 0.01


@pytest.mark.parametrize("pitch", [85.0, 110.0, 150.0, 330.0])  # Near 100 or 120 Hz it could be mains hum.
def test_held_vowel_is_voiced(shipped, pitch):
    held = np.pad(0.1 * generate_vowel(np.full(32000, pitch), 16000), 4000)
    assert np.mean(abs(track_one_voice(shipped, held, 16000)[30:-30] - pitch) < 0.03 * pitch) > 0.95


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8000, "PCM_16"),
        ("a.WAV", 192_000, "PCM_24"),
        ("a.wav", 11025, "PCM_U8"),
        ("a.wav", 48000, "PCM_32"),
        ("a.wav", 22050, "FLOAT"),
        ("a.flac", 44100, None),
        ("a.ogg", 32000, None),
        ("a.mp3", 44100, None),
        ("a.aiff", 96000, None),
        ("a.nist", 16000, None),
    ],
)
def test_track_is_independent_of_rate_and_format(shipped, name, rate, subtype):
    soundfile.write(name, soxr.resample(SAMPLES, 16000, rate), rate, subtype)
    estimate, expected = track_one_voice(shipped, name), track_one_voice(shipped, SAMPLES, 16000)
    assert compute_frame_error_rate(estimate, TRUTH) == 0
    assert name[2:] in ("ogg", "mp3") or subtype == "PCM_U8" or is_matching_track(estimate, expected)


def test_track_is_independent_of_dtype_scale_and_layout(shipped):
    read_only = SAMPLES.copy()
    read_only.flags.writeable = False
    int16_scaled, expected = (SAMPLES * 32768).round(), track_one_voice(shipped, SAMPLES, 16000)
    for array in (
        int16_scaled.astype(np.int16),
        int16_scaled,
        SAMPLES / 100,
        read_only,
        np.repeat(SAMPLES, 2)[::2],
        SAMPLES + 0.3,
    ):
        before = array.copy()
        assert is_matching_track(track_one_voice(shipped, array, 16000), expected, 1)
        assert (array == before).all()


def test_quiet_passage_and_click_do_not_change_track(shipped):
    loud = generate_speech(1, seconds=6)[0]
    assert (
        compute_frame_error_rate(
            track_one_voice(shipped, np.concatenate([loud, SAMPLES / 31.6, loud]), 16000)[600:801], TRUTH
        )
        < 0.02
    )
    clicked = SAMPLES / 30
    clicked[800:803] = 1
    assert compute_frame_error_rate(track_one_voice(shipped, clicked, 16000), TRUTH) < 0.02


def test_one_voice_in_stereo_gives_its_track(shipped):
    hiss, expected = (
        1e-4 * np.random.default_rng(0).standard_normal(len(SAMPLES)),
        track_one_voice(shipped, SAMPLES, 16000),
    )
    for channels in ([0 * SAMPLES, SAMPLES], [hiss, SAMPLES], [SAMPLES, SAMPLES], [SAMPLES, -SAMPLES]):
        assert is_matching_track(track_one_voice(shipped, np.array(channels), 16000), expected, 0)
        assert is_matching_track(track_one_voice(shipped, np.array(channels).T, 16000), expected, 0)


def test_talker_on_each_channel_requires_channel_option(shipped):
    other, truth = generate_speech(5, 220)
    both = np.column_stack([SAMPLES, other])
    with pytest.raises(gmpitch.Error, match="`channel=N`"):
        shipped.track(both, 16000)
    assert compute_frame_error_rate(track_one_voice(shipped, both, 16000, channel=2), truth) < 0.01
    channel_f0 = shipped.track(both, 16000, channel="each").f0
    assert (
        compute_frame_error_rate(channel_f0[:, 0], TRUTH)
        + compute_frame_error_rate(channel_f0[:, channel_f0.shape[1] // 2], truth)
        < 0.02
    )


def test_silence_noise_and_hum_are_unvoiced(shipped):
    assert not track_one_voice(shipped, np.zeros(16000), 16000).any()
    assert not track_one_voice(shipped, 1e-4 * np.random.default_rng(0).standard_normal(48000), 16000).any()
    for mains in (50, 60):
        paused = np.concatenate([SAMPLES, np.zeros(64000), SAMPLES])
        hum = sum(np.sin(2 * np.pi * mains * k * np.arange(len(paused)) / 16000) / k for k in (1, 2, 3))
        assert not track_one_voice(shipped, paused + 0.001 * hum, 16000)[200:600].any()


@pytest.mark.parametrize("length", [0, 1, 159, 160, 800])
def test_short_input_has_one_frame_per_hop(shipped, length):
    track = shipped.track(SAMPLES[5000 : 5000 + length], 16000, confidence=True)
    assert len(track.f0) == len(track.confidence) == 1 + length // 160


def test_frames_match_stft_frames(shipped):
    samples = soxr.resample(SAMPLES, 16000, 22050)
    count = torch.stft(torch.tensor(samples), 1024, 256, window=torch.ones(1024), return_complex=True).shape[1]
    centred, tiled = (shipped.track(samples, 22050, hop_length=256, frames=kind) for kind in ("centred", "tiled"))
    np.testing.assert_allclose(centred.times, np.arange(count) * 256 / 22050, rtol=1e-14)
    np.testing.assert_allclose(tiled.times, centred.times[:-1] + 128 / 22050, rtol=1e-14)
    assert shipped.track(samples, 22050, hop=256 / 22050).f0.tolist() == centred.f0.tolist()
    assert len(shipped.track(SAMPLES, 16000, hop=0.0125)) == 161


def test_frame_times_do_not_drift_over_an_hour():
    times = compute_frame_times(Fraction(3600), parse_hop(0.0125))
    assert (len(times), times[-1]) == (288_001, 3600)


@pytest.mark.parametrize("hertz", [110, 220])
def test_voicing_starts_with_the_tone(shipped, hertz):
    samples = np.concatenate([np.zeros(16000), 0.1 * generate_vowel(np.full(16000, float(hertz)), 16000)])
    assert np.flatnonzero(track_one_voice(shipped, samples, 16000))[0] in (99, 100, 101)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_samples_are_refused(shipped, value):
    with pytest.raises(gmpitch.Error, match="NaN, infinity"):
        shipped.track(np.append(SAMPLES, value), 16000)


def test_blocks_and_pickling_change_nothing(shipped, monkeypatch):
    samples = generate_speech(2, seconds=25)[0] + 0.02 * np.random.default_rng(0).standard_normal(400_000)
    monkeypatch.setattr(source, "BLOCK_SECONDS", 100)
    whole = shipped.track(samples, 16000, confidence=True)
    monkeypatch.setattr(source, "BLOCK_SECONDS", 3)
    pieces = pickle.loads(pickle.dumps(shipped)).track(samples, 16000, confidence=True)
    np.testing.assert_allclose(pieces.f0, whole.f0, rtol=1e-4)
    np.testing.assert_allclose(pieces.confidence, whole.confidence, atol=1e-2)


@pytest.mark.parametrize("name", ["nccf", "voice"])
def test_live_frames_come_within_the_stated_delay(name):
    live, pieces = gmpitch.load(name).live(16000), []
    for offset in range(0, len(SAMPLES), 100):
        pieces.append(live.push(SAMPLES[offset : offset + 100]).f0)
        assert sum(map(len, pieces)) / 100 >= (offset + 100) / 16000 - live.delay
    assert compute_frame_error_rate(np.concatenate([*pieces, live.finish().f0]), TRUTH) < 0.01
    assert name != "nccf" or live.delay <= 0.1 + 1e-9


@pytest.mark.parametrize("hertz", [55, 98, 262, 880, 1400])
def test_voice_follows_a_sung_note(hertz):
    pitch = hertz * 2 ** (0.5 / 12 * np.sin(2 * np.pi * 5.5 * np.arange(32000) / 16000))
    estimate = gmpitch.load().track(generate_vowel(pitch, 16000), 16000).f0[5:-6]
    assert np.mean(abs(1200 * np.log2(np.maximum(estimate, 1) / pitch[::160][5:-5])) < 20) > 0.9


def test_two_voices_keep_their_columns_through_turns_and_overlap():
    (low, first), (high, second) = generate_speech(1, 105, 30), generate_speech(2, 220, 30, tract=1.15)
    turns = np.repeat([[1, 0], [1, 1], [0, 1], [0, 0], [0, 1], [1, 0]], 500, axis=0)
    gains = np.repeat(turns, 160, axis=0)
    estimate = gmpitch.load("two-voices").track(low * gains[:, 0] + high * gains[:, 1], 16000).f0[:-1]
    assert compute_frame_error_rate(estimate[:, 0], first[:-1] * turns[:, 0]) < 0.03
    assert compute_frame_error_rate(estimate[:, 1], second[:-1] * turns[:, 1]) < 0.03


@pytest.mark.parametrize("block_length", [320, 77, 5000])
def test_voice_live_gives_the_same_frames_in_blocks_as_whole(block_length):
    model, (samples, truth) = gmpitch.load("voice-live"), generate_speech()
    # After digital silence, a filter that forgot its state between blocks would differ from one that did not.
    samples = np.concatenate([samples, np.zeros(16000, samples.dtype), samples / 30])
    live = model.live(16000)
    pieces = [live.push(samples[start : start + block_length]) for start in range(0, len(samples), block_length)]
    f0 = np.concatenate([piece.f0 for piece in (*pieces, live.finish())])
    assert live.delay < 0.0701
    np.testing.assert_allclose(f0, model.track(samples, 16000).f0, rtol=1e-4)
    assert compute_frame_error_rate(f0[: len(truth)], truth) < 0.02


@pytest.mark.parametrize("hertz", [35, 98, 440, 2000])
def test_voice_tracks_a_steady_note_within_a_cent(hertz):
    phase = 2 * np.pi * hertz * np.arange(32000) / 16000
    f0 = gmpitch.load().track(sum(np.sin(k * phase) / k for k in range(1, min(20, 7900 // hertz))), 16000).f0
    assert abs(1200 * np.log2(f0[20:-20] / hertz)).max() < 1
