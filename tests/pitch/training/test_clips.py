"""Slicing and mixing keep samples and labels aligned."""

import numpy as np
import pytest

from gmpitch.pitch.training.clips import mix_clips


def test_slices_and_padding_keep_labels_aligned(assert_labels_match_audio, clip):
    assert_labels_match_audio(clip.slice_frames(37, 150))
    assert_labels_match_audio(clip.slice_frames(37, 1000))
    assert_labels_match_audio(clip.pad_frames(13, 400))


def test_mixture_has_the_ratio_and_the_delay(clip, create_speech_clip):
    other = create_speech_clip(1, 220, "bea")
    mixture = mix_clips(clip, other, 6, (0, 25))
    first, second = mixture.talkers
    np.testing.assert_array_equal(mixture.samples, first + second)
    assert 10 * np.log10(np.sum(first**2) / np.sum(second**2)) == pytest.approx(6, abs=1e-3)
    np.testing.assert_array_equal(mixture.f0[25:, 1:], other.f0)
    assert np.corrcoef(second[25 * 80 :][: len(other.samples)], other.samples)[0, 1] == pytest.approx(1)
    part = mixture.slice_frames(50, 100)
    np.testing.assert_array_equal(part.samples, sum(part.talkers))
