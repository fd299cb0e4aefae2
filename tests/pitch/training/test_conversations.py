"""Simulated conversations, checked by tracking each unmixed talker."""

import numpy as np
import pytest
from signals import generate_speech

from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.options import PitchTrainingOptions
from gmpitch.pitch.training.sampler import ExampleSampler
from gmpitch.pitch.training.sources import AugmentationSources

RATE, CENTRES, SPEEDS = 8000, (100, 160, 250), (1, 1.25)


@pytest.fixture(scope="module")
def clips():
    signals = [generate_speech(index, centre, 3, RATE) for index, centre in enumerate(CENTRES)]
    return [Clip(samples, RATE, 80, f0[:, None], str(index)) for index, (samples, f0) in enumerate(signals)]


def draw_examples(clips, count, *, alone=0.0, **conversation):
    options = PitchTrainingOptions(seconds=6, mix={"alone": alone, "conversation": {"speeds": SPEEDS, **conversation}})
    sampler, rng = ExampleSampler(options, clips, clips, AugmentationSources(clips)), np.random.default_rng(0)
    return [sampler.draw_example(rng) for _ in range(count)]


def test_labels_and_speaker_classes_match_each_talker(clips, nccf):
    for example in draw_examples(clips, 6):
        assert len(example.f0) == 600
        np.testing.assert_allclose(example.samples, sum(example.talkers))
        assert len({index // len(SPEEDS) for index in example.speaker_classes}) == 2
        for samples, f0, speaker_class in zip(example.talkers, example.f0.T, example.speaker_classes, strict=True):
            assert np.mean(abs(nccf.track(samples, RATE).f0 - f0) > 0.03 * f0) < 0.05
            speaker, speed = divmod(speaker_class, len(SPEEDS))
            assert np.median(f0[f0 > 0]) == pytest.approx(CENTRES[speaker] * SPEEDS[speed], rel=0.12)


def test_options_decide_how_much_the_talkers_overlap(clips):
    def measure_overlap(**options):
        return np.mean([(example.f0 > 0).all(axis=1).mean() for example in draw_examples(clips, 8, **options)])

    assert measure_overlap(alone=1) == measure_overlap(simultaneous=0, backchannels=0, gap_seconds=(0.6, 1)) == 0
    assert 0.01 < measure_overlap(simultaneous=0) < 0.2 < 0.3 < measure_overlap(simultaneous=1)


def test_room_fills_the_pauses_with_reverberation(clips):
    for room in (0, 1):
        (example,) = draw_examples(clips, 1, room=room, simultaneous=1, direct=(0, 0), decay=(0.8, 0.8))
        power = np.append(example.talkers[0], 0).reshape(-1, 80).var(axis=1)
        assert (np.median(power[example.f0[:, 0] == 0]) > 0.01 * power.mean()) == bool(room)


def test_impostor_is_the_first_talker_at_another_speed(clips):
    options = PitchTrainingOptions(mix={"impostor": 1, "impostor_speed": (1.3, 1.3)})
    sampler, rng = ExampleSampler(options, clips[:1], clips[2:], AugmentationSources(clips)), np.random.default_rng(0)
    pitches = [[np.median(f0[f0 > 0]) for f0 in sampler.draw_example(rng).f0.T] for _ in range(8)]
    assert {round(second / first, 1) for first, second in pitches} == {0.8, 1.3}


@pytest.mark.parametrize("impostor", [0, 1])
def test_talkers_in_a_conversation_differ_in_speaker_or_in_speed_but_not_both(clips, impostor):
    options = PitchTrainingOptions(mix={"impostor": impostor, "conversation": {"speeds": SPEEDS}})
    sampler, rng = ExampleSampler(options, clips, clips, AugmentationSources(clips)), np.random.default_rng(0)
    for _ in range(6):
        speakers, speeds = np.divmod(sampler.draw_example(rng).speaker_classes, len(SPEEDS))
        assert (speakers[0] == speakers[1]) == (speeds[0] != speeds[1]) == bool(impostor)
