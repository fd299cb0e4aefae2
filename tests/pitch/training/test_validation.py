"""The dev error and the calibration, on labels with known faults."""

from dataclasses import replace

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.training.validation import ValidationSet


@pytest.fixture(scope="module")
def self_labelled_clip(nccf, clip):
    return replace(clip, f0=nccf.track(clip.samples, clip.rate).columns)


def test_error_is_the_weighted_sum_of_the_measures(nccf, self_labelled_clip):
    """Labels that are a semitone too high leave no gross error, and no frame within 50 cents."""
    clips = [replace(self_labelled_clip, f0=self_labelled_clip.f0 * 1.06)]
    assert ValidationSet(nccf.tracker, clips, {"FFE": 1, "GPE": 1}).compute_error(nccf.tracker) == 0
    assert ValidationSet(nccf.tracker, clips, {"FFE": 1, "F1": 0.5}).compute_error(nccf.tracker) == 50


def test_calibration_predicts_the_share_of_correct_frames(nccf, self_labelled_clip):
    f0 = self_labelled_clip.f0.copy()
    f0[::4] = 1000
    validation_set = ValidationSet(nccf.tracker, [replace(self_labelled_clip, f0=f0)], {"FFE": 1})
    [data] = nccf.model_data
    calibrated = gmpitch.Model(
        [replace(data, recipe=data.recipe.apply_overrides(validation_set.fit_calibration(nccf.tracker)))]
    )
    confidence = calibrated.track(self_labelled_clip.samples, self_labelled_clip.rate, confidence=True).confidence
    assert confidence.mean() == pytest.approx(0.75, abs=0.02)


def test_missed_counts_only_frames_that_the_tracker_leaves_unvoiced(nccf, self_labelled_clip):
    f0 = self_labelled_clip.f0.copy()
    f0[np.flatnonzero(f0 == 0)[:10]], f0[np.flatnonzero(self_labelled_clip.f0)[:30]] = 100, 0
    validation_set = ValidationSet(nccf.tracker, [replace(self_labelled_clip, f0=f0)], {"missed": 1})
    assert validation_set.compute_error(nccf.tracker) == pytest.approx(100 * 10 / len(f0))
