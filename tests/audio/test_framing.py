"""Resampling and framing, against tones."""

import numpy as np
import pytest
from signals import generate_speech

from gmpitch.audio.framing import Framer, frame_signal, resample_signal
from gmpitch.audio.options import AudioOptions


@pytest.mark.parametrize("rate", [4000, 11025, 16000, 44100, 44101, 192_000])
def test_resampling_keeps_phase_and_removes_what_would_alias(rate):
    times = np.arange(rate) / rate
    tones = np.sin(2 * np.pi * 440 * times) + (np.sin(2 * np.pi * 4500 * times) if rate > 9000 else 0)
    resampled = resample_signal(tones.astype(np.float32), rate, 8000)
    assert (resampled - np.sin(2 * np.pi * 440 * np.arange(8000) / 8000))[200:-200].std() < 1e-3


@pytest.mark.parametrize("rate", [8000, 44100])
def test_rows_are_centred_on_their_frames(rate):
    samples = np.full(rate, 0.25, np.float32)  # a DC offset
    samples[rate * 37 // 100] += 1
    rows = frame_signal(samples, rate, AudioOptions(rate=8000))
    assert rows.shape == (101, 80)
    assert divmod(rows.argmax(), 80) == (37, 40)
    assert not rows[:35].any()


@pytest.mark.parametrize(("dc_offset", "tolerance"), [("median", 1e-4), ("first_sample", 0)])
def test_rows_do_not_depend_on_the_blocks(dc_offset, tolerance):
    samples, audio = generate_speech(rate=44100)[0], AudioOptions(rate=8000, dc_offset=dc_offset)
    framer = Framer(44100, audio)
    pieces = [framer.push(block) for block in np.split(samples, [0, 30_000, 30_001, 30_500])]
    rows = np.concatenate([*pieces, framer.push(samples[:0], final=True)])[:-1]
    np.testing.assert_allclose(rows, frame_signal(samples, 44100, audio), rtol=0, atol=tolerance)
