"""The order, the probabilities and the validation of a recipe's effects."""

from dataclasses import replace

import numpy as np
import pytest

import gmpitch
from gmpitch.pitch.training.augmentation import apply_effects, parse_effects
from gmpitch.pitch.training.sources import AugmentationSources


def test_effects_apply_in_the_order_of_their_keys(clip):
    speed, pause = {"faster": {"type": "speed", "factor": [2, 2]}}, {"pause": {"seconds": [1, 1]}}
    results = [
        apply_effects(parse_effects(section), clip, np.random.default_rng(0), AugmentationSources([clip]))
        for section in (speed | pause, pause | speed)
    ]
    assert [len(result.f0) for result in results] == [251, 201]


def test_chance_is_the_share_of_changed_examples(apply_effect, clip):
    changed = [apply_effect("clipping", seed=seed, chance=0.2) is not clip for seed in range(400)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.06)


def test_kinds_select_the_clips(apply_effect, clip):
    assert apply_effect("no_voice", kinds=["instrument"]) is clip
    assert not apply_effect("no_voice", replace(clip, kind="instrument"), kinds=["instrument"]).f0.any()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"scenes": {}}, "unknown effect 'scenes'"),
        ({"speed": {}}, "'factor' is required"),
        ({"scene": {"room": 2}}, r"scene\.room"),
        ({"scene": {"sources": {"wind": 1}}}, r"scene\.sources.*'wind'"),
    ],
)
def test_invalid_effects_are_refused(section, message):
    with pytest.raises(gmpitch.Error, match=message):
        parse_effects(section)
