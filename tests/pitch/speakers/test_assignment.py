"""Speaker assignment, on pitches and embeddings that are generated for known talkers."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from signals import generate_speech

import gmpitch
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.speakers import adaptation_sample, assignment
from gmpitch.pitch.speakers.assignment import SpeakerAssigner
from gmpitch.pitch.speakers.options import FaintVoiceOptions, SpeakerOptions
from gmpitch.pitch.speakers.voices import (
    Voices,
    compute_level_weights,
    compute_swap_scores,
    sort_by_pitch,
    swap_columns,
)

HOP, STRIDE, WEIGHT = 0.01, 2, 0.2
DIRECTIONS = np.array([[1.0, 1, 0, 1], [-1, -1, 0, 1]])


def create_assigner(*, enrolled=False, **options):
    architecture = TwoSpeakerOptions(type="duet", spectra={"spectrum": (1,)}, voiceprint=4, enrolled=enrolled)
    return SpeakerAssigner(SpeakerOptions(**options), architecture, HOP, WEIGHT)


def create_voices(truth, *, noise=1.0, directions=DIRECTIONS, is_speaking=None):
    """Return the voices of two talkers' pitches `truth`, whose embeddings scatter around `directions`."""
    f0, is_swapped = sort_by_pitch(truth)
    embeddings = directions[np.column_stack([is_swapped, ~is_swapped]).astype(int)][::STRIDE]
    embeddings = embeddings + noise * np.random.default_rng(0).standard_normal(embeddings.shape)
    return Voices(f0, embeddings, STRIDE, np.zeros(f0.shape, bool) if is_speaking is None else is_speaking)


def assign_voices(assigner, voices, enrolments=None):
    return swap_columns(voices.f0, assigner.compute_swap_logits(assigner.adapt_model(voices, enrolments), voices) > 0)


def create_turns(talkers):
    """Each turn is 2 s at 120 Hz, followed by a pause of 1 s."""
    is_voiced = np.arange(300 * len(talkers)) % 300 < 200
    return 120.0 * is_voiced[:, None] * np.eye(2)[np.repeat(talkers, 300)]


@pytest.fixture(scope="module")
def crossing_pitches():
    return np.column_stack([generate_speech(1, 140, 20, 4000)[1], generate_speech(2, 150, 20, 4000)[1]])


def test_posterior_logits_match_enumeration():
    f0 = np.array([[100.0, 0], [101, 150], [148, 0], [0, 0], [0, 140], [104, 139], [0, 0], [200, 0]])
    embeddings = np.random.default_rng(0).normal(0, 3, (4, 2, 4))
    assigner, voices = create_assigner(solo_weight=1), Voices(f0, embeddings, STRIDE, np.zeros(f0.shape, bool))
    means = np.eye(4)[:2]
    frames = np.flatnonzero(f0.any(axis=1))
    swap_scores = compute_swap_scores(f0[frames], frames * HOP, HOP, assigner.options.contour)
    paths = np.array(list(product((0, 1), repeat=len(frames))))
    scores = (np.diff(paths) != 0) @ swap_scores[1:]
    for (index, frame), chain in product(enumerate(frames), (0, 1)):
        if f0[frame, chain] and frame % STRIDE == 0:
            scores += WEIGHT * STRIDE * means[paths[:, index] ^ chain] @ embeddings[frame // STRIDE, chain]
    expected = [logsumexp(scores[column == 1]) - logsumexp(scores[column == 0]) for column in paths.T]
    logits = assigner.compute_swap_logits(assigner.create_enrolled_model(means), voices)
    np.testing.assert_allclose(logits[frames], expected, atol=1e-4)


@pytest.mark.parametrize("enrolled", [False, True])
def test_crossing_voices_go_to_their_talkers(crossing_pitches, enrolled):
    estimate = assign_voices(create_assigner(enrolled=enrolled), create_voices(crossing_pitches, noise=2))
    orders = [estimate] if enrolled else [estimate, estimate[:, ::-1]]
    assert sort_by_pitch(crossing_pitches)[1].mean() > 0.2
    assert min(np.mean(abs(order - crossing_pitches) > 0.05 * crossing_pitches) for order in orders) < 0.03


def test_sampled_adaptation_and_blocks_give_the_same_assignment(crossing_pitches, monkeypatch):
    voices = create_voices(crossing_pitches)
    expected = assign_voices(create_assigner(enrolled=True), voices)
    monkeypatch.setattr(assignment, "_BLOCK_STEPS", 150)
    monkeypatch.setattr(adaptation_sample, "_PIECE_STEPS", 50)
    assert np.array_equal(assign_voices(create_assigner(enrolled=True, adaptation_seconds=10), voices), expected)


def test_one_talker_whose_embeddings_vary_is_not_divided():
    voices = create_voices(create_turns([0, 1] * 5), directions=np.array([[3.0, 0.3, 0, 0], [3, -0.3, 0, 0]]))
    assert create_assigner().adapt_model(voices).only_talker == 0


@pytest.mark.parametrize(("count_weight", "expected"), [(1, None), (0, 0)])
def test_embedding_that_does_not_count_talkers_makes_no_second_talker(count_weight, expected):
    variables = SpeakerOptions().variables
    variables["voiceprint"]["cpd"]["count_weight"] = count_weight
    voices = create_voices(create_turns([0, 1] * 5), directions=3 * DIRECTIONS)
    assert create_assigner(variables=variables).adapt_model(voices).only_talker == expected


@pytest.mark.parametrize(("count_contour_weight", "expected"), [(1, None), (20, 0)])
def test_contour_weight_makes_a_split_at_every_syllable_one_talker(count_contour_weight, expected):
    frames = np.arange(1200)
    truth = 120.0 * (frames % 40 < 30)[:, None] * np.eye(2)[frames // 40 % 2]
    voices = create_voices(truth * [1, 1.7], directions=4 * DIRECTIONS)
    assigner = create_assigner(count_contour_weight=count_contour_weight, second_talker_rate=0)
    assert assigner.adapt_model(voices).only_talker == expected


def test_faint_third_voice_does_not_take_a_talkers_column():
    """The bystander differs from both talkers more than they do from each other."""
    speakers = np.repeat([0, 2, 1, 2, 0, 2, 1], 300)
    truth = create_turns(speakers[::300] % 2)
    voices = create_voices(truth, directions=3 * DIRECTIONS)
    voices.embeddings[speakers[::STRIDE] == 2] = [0, 0, 9, -3]
    power, is_talker = np.where(speakers == 2, 1e-3, 1.0), speakers < 2

    def are_talkers_separated(weights):
        estimate = assign_voices(create_assigner(), replace(voices, weights=weights))[is_talker]
        return np.array_equal(estimate, truth[is_talker]) or np.array_equal(estimate[:, ::-1], truth[is_talker])

    assert not are_talkers_separated(None)
    assert are_talkers_separated(compute_level_weights(voices.f0, power, HOP, FaintVoiceOptions(power="power")))


def test_narrow_decision_for_two_talkers_limits_every_logit():
    assigner, voices = create_assigner(), create_voices(create_turns([0, 1] * 2), directions=3 * DIRECTIONS)
    model = assigner.adapt_model(voices)
    assert abs(assigner.compute_swap_logits(model._replace(margin=np.inf), voices)).max() > 10
    assert abs(assigner.compute_swap_logits(model._replace(margin=20), voices)).max() == pytest.approx(2)


def test_second_voice_with_the_same_embedding_in_a_few_frames_is_no_second_talker():
    truth = create_turns([0] * 6)
    truth[50:55, 1] = 60  # A subharmonic
    voices = create_voices(truth, noise=0.3, directions=np.array([[30.0, 0, 0, 0]] * 2))
    assert create_assigner().adapt_model(voices).only_talker == 0


def test_voices_that_mostly_overlap_are_two_talkers_despite_equal_embeddings(crossing_pitches):
    voices = create_voices(crossing_pitches, noise=0.3, directions=np.array([[1e3, 0, 0, 0]] * 2))
    assert create_assigner().adapt_model(voices).only_talker is None


def test_learned_shares_match_the_talkers_voiced_time():
    variables = SpeakerOptions().variables
    variables["talker"]["cpd"] = {"type": "table", "probs": [0.5, 0.5], "smoothing": 1, "weight": 0.1}
    assigner, truth = create_assigner(variables=variables), create_turns([0, 0, 1, 0, 0])
    network = assigner.adapt_model(create_voices(truth, directions=3 * DIRECTIONS)).engines.network
    assert sorted(network.cpds["talker"].parameters["probs"]) == pytest.approx([0.2, 0.8], abs=0.01)


@pytest.mark.parametrize("talker", [0, 1])
def test_enrolled_talker_alone_is_identified_and_not_divided(talker):
    assigner, truth = create_assigner(enrolled_talker_cost=0), create_turns([talker] * 4)
    enrolments = np.array([assigner.compute_enrolment(create_voices(create_turns([index]))) for index in (0, 1)])
    voices = create_voices(truth, directions=DIRECTIONS + np.array([0, 0, 2, 0]))
    assert assigner.adapt_model(voices, enrolments).only_talker == talker
    assert np.array_equal(assign_voices(assigner, voices, enrolments), truth)


def test_talker_with_one_turn_in_twenty_is_found():
    truth = create_turns([0] * 12 + [1] + [0] * 7)
    estimate = assign_voices(create_assigner(solo_weight=0.5), create_voices(truth))
    assert np.array_equal(estimate, truth) or np.array_equal(estimate, truth[:, ::-1])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_columns_follow_enrolments_despite_a_shift_of_both_talkers(order):
    assigner, truth = create_assigner(), create_turns([0, 1, 1, 0, 1])
    enrolments = np.array([assigner.compute_enrolment(create_voices(create_turns([talker]))) for talker in order])
    voices = create_voices(truth, directions=DIRECTIONS + np.array([1.2, 1.2, 1, 0]))
    assert np.array_equal(assign_voices(assigner, voices, enrolments), truth[:, order])


@pytest.mark.parametrize("first_column", [0, 1])
def test_one_known_turn_orders_the_whole_recording(first_column):
    truth = create_turns([0, 1, 1, 0, 1])
    is_speaking = np.zeros(truth.shape, bool)
    is_speaking[:200, first_column] = True
    estimate = assign_voices(create_assigner(), create_voices(truth, is_speaking=is_speaking))
    assert np.array_equal(estimate, truth[:, [first_column, 1 - first_column]])


def test_embeddings_overrule_a_classifier_that_is_sometimes_wrong():
    truth = create_turns([0, 1, 0, 1, 0, 1])
    voices = create_voices(truth, noise=0, directions=np.array([[1.0, 1, 0, 0], [-1, 0, 1, 0]]))
    voices.embeddings[300:450, :, 0] = -0.5
    assert np.array_equal(assign_voices(create_assigner(enrolled=True), voices), truth)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"extends": "nccf", "speakers": {"lag": 1}}, "speakers: this section needs .* `duet`"),
        (
            {"extends": "two-voices", "speakers": {"variables": {"more": {"states": 2, "cpd": {"type": "table"}}}}},
            "speakers.variables",
        ),
        ({"extends": "two-voices", "speakers": {"faint_voices": {"power": "long"}}}, "faint_voices.power: unknown"),
        ({"extends": "two-voices", "speakers": {"faint_voices": {"levels": [20, 10]}}}, "first level to be less"),
        ({"extends": "two-voices", "features": {"phases": {"fmax": 2000}}}, "'phases' ends at 2000 Hz"),
        (
            {"extends": "two-voices", "speakers": {"variables": {"covariates": {"feature": ["pitch"]}}}},
            "needs four covariates",
        ),
    ],
)
def test_invalid_speakers_section_is_refused(recipe, message):
    with pytest.raises(gmpitch.Error, match=message):
        gmpitch.load(recipe)


def test_show_prints_the_speaker_network():
    assert "contour <- talker(-1), talker" in " ".join(gmpitch.load("two-voices").describe().split())


def test_shipped_model_separates_voices_that_differ_only_in_polarity():
    """No magnitude, and no range of pitch, tells these two talkers apart."""
    (first, first_f0), (second, second_f0) = (generate_speech(seed, 150, 12) for seed in (1, 2))
    truth = np.column_stack([first_f0, second_f0])
    is_scored = abs(first_f0 - second_f0) > 0.1 * np.maximum(first_f0, second_f0)

    def compute_confusion(samples):
        f0 = gmpitch.load("two-voices").track(samples, 16000).f0[is_scored]
        counts = [
            (abs(order - truth[is_scored]) <= 0.05 * truth[is_scored]).all(1).sum() for order in (f0, f0[:, ::-1])
        ]
        return min(counts) / sum(counts)

    assert compute_confusion(first - second) < 0.05
    assert compute_confusion(first + second) > 0.2


def test_looped_recording_of_one_talker_stays_in_one_column():
    samples, rate, _ = gmpitch.example_voice()
    assert not gmpitch.load("two-voices").track(np.tile(samples, 20), rate).voiced[:, 1].any()
