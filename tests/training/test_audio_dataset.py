"""Pitch recipes, learned from a generated corpus with no Python of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import compute_frame_error_rate, generate_speech

import gmpitch
from gmpitch.formats.builtin import read_recipe_source
from gmpitch.formats.manifests import read_recordings
from gmpitch.pitch.metrics import score_two_talkers
from gmpitch.pitch.training.sampler import ExampleSampler

SMALL_NETWORK = {
    "variables.sound.cpd.network": {"type": "mlp", "layers": 2, "units": 96, "neighbours": 1},
    "train.neural": {"steps": 400, "batch": 32, "frames": 8, "rate": 0.005},
    "train.examples": 30,
    "train.dev_examples": 3,
}


def measure_e_total(model, speakers=("al", "bea")):
    """Score a new mixture of al and bea, whose columns must be in the order of `speakers`."""
    talkers = {"al": generate_speech(7001, 105, 4, tract=0.948), "bea": generate_speech(7002, 220, 4, tract=1.14)}
    f0 = model.track(talkers["al"][0] + talkers["bea"][0], 16000).f0
    medians = {speaker: np.median(column[column > 0]) for speaker, column in zip(speakers, f0.T, strict=True)}
    assert medians["al"] < 150 < medians["bea"]
    return score_two_talkers([f0], [np.column_stack([talkers[speaker][1] for speaker in speakers])])["E_total"]


def measure_frame_error(model, centre=170):
    samples, expected = generate_speech(7000, centre)
    return compute_frame_error_rate(model.track(samples, 16000).f0, expected)


@pytest.fixture
def examples(monkeypatch):
    """Collects (sampler, example) for every example that is made."""
    pairs, augment_clip = [], ExampleSampler.augment_clip

    def record_example(sampler, clip, rng):
        pairs.append((sampler, augment_clip(sampler, clip, rng)))
        return pairs[-1][1]

    monkeypatch.setattr(ExampleSampler, "augment_clip", record_example)
    return pairs


def test_edited_recipe_learns_and_decodes(run_command, corpus):
    lines = read_recipe_source("nccf").replace("step: 1}", "step: 2}").splitlines(keepends=True)
    start = lines.index("  power_change:\n")
    del lines[start : start + 4]
    Path("edited.yaml").write_text("".join(line for line in lines if "power_change" not in line))
    assert run_command("learn", "edited.yaml", corpus, "-o", "m.safetensors").status == 0
    model = gmpitch.load("m.safetensors")
    assert "power_change" not in model.states
    assert len(model.states["pitch"]) == 73
    assert measure_frame_error(model) < 0.02


def test_yin_learns_from_a_directory_with_rapt_labels(corpus):
    unlabelled = [replace(recording, references=()) for recording in read_recordings(corpus.parent)[::2]]
    assert measure_frame_error(gmpitch.learn("yin", unlabelled)) < 0.02


def test_adaptation_without_labels_fits_the_data(corpus, nccf):
    unlabelled = [replace(recording, references=()) for recording in read_recordings(corpus)[::5]]
    model = gmpitch.learn("nccf", unlabelled, init="nccf")
    assert np.diff(model.history).min() > -1e-6
    assert model.history[-1] > model.history[0] + 10
    assert model.parameters["periodicity"] == nccf.parameters["periodicity"]
    assert measure_frame_error(model) < 0.02


def test_fine_tuning_learns_from_the_references(corpus):
    """References that call bea unvoiced must silence her, and not al."""
    gmpitch.write_track(gmpitch.Track(np.arange(301) / 100, np.zeros(301)), "unvoiced.csv")
    recordings = [
        replace(recording, references=(Path("unvoiced.csv"),)) if recording.speaker == "bea" else recording
        for recording in read_recordings(corpus)[:20:2]
    ]
    settings = {
        "train.fine_tuning": {"steps": 40, "batch": 4, "frames": 64, "rate": 0.003},
        "train.examples": 0,
        "train.dev_examples": 2,
        **dict.fromkeys(("train.vary", "train.augment", "tune")),
    }
    model = gmpitch.learn("voice", recordings, init="voice", settings=settings)
    assert model.track(generate_speech(7002, 220, tract=1.14)[0], 16000).voiced.mean() < 0.1
    assert measure_frame_error(model, 105) < 0.05


@pytest.mark.parametrize(
    ("flag", "effect"),
    [
        ("--noise", "noise={snr: [0, 0]}"),
        ("--music", "scene={room: 0, background: 1, sources: {music: 1}, snr: [[0, 0]]}"),
        ("--ambience", "scene={room: 0, background: 1, sources: {ambience: 1}, snr: [[0, 0]]}"),
        ("--rooms", "scene={room: 1, background: 0}"),
    ],
)
def test_recordings_for_augmentation_reach_the_examples(run_command, corpus, examples, flag, effect):
    """The recording is a tone, which as an impulse response is a resonance, where the speech has almost no power."""
    soundfile.write("tone.wav", 0.5 * np.sin(2 * np.pi * 2400 * np.arange(16000) / 16000), 16000)
    settings = [f"train.augment.{effect}", "train.examples=10", "train.dev_examples=1", "tune=null"]
    arguments = [argument for setting in settings for argument in ("--set", setting)]
    assert run_command("learn", "nccf", corpus, "-o", "m.safetensors", flag, "tone.wav", *arguments).status == 0
    spectra = [abs(np.fft.rfft(example.samples, 24000)) ** 2 for _, example in examples]
    assert max(np.sort(spectrum[4000:])[-30:].sum() / spectrum.sum() for spectrum in spectra) > 0.4


@pytest.mark.parametrize(("settings", "expected"), [({"held_out": 0.2}, 6), ({"held_out": 0.2, "max_held_out": 4}, 4)])
def test_held_out_clips_are_not_trained_on(corpus, examples, settings, expected):
    gmpitch.learn("nccf", corpus, settings={"tune": None} | {f"train.{key}": value for key, value in settings.items()})
    dev_clips, training_clips = ({id(clip) for clip in examples[index][0].clips} for index in (0, -1))
    assert (len(dev_clips), len(training_clips), len(dev_clips | training_clips)) == (expected, 30 - expected, 30)


def test_separately_enrolled_talkers_combine(run_command, corpus):
    for recipe, speaker in (("sd-dnn", "al"), ("rsd-dnn", "bea")):
        gmpitch.learn(recipe, corpus, speakers=[speaker], settings=SMALL_NETWORK).save(f"{speaker}.safetensors")
    model = gmpitch.load("al.safetensors", "bea.safetensors")
    assert measure_e_total(model) < 10
    assert "1 joined part" in model.describe()
    # Two copies of one network give the same scores, so only the cost keeps them from the same pitch.
    samples, expected = generate_speech(7003, 105, 4, tract=0.948)
    for cost, unison_share in ((0, pytest.approx(1, abs=0.1)), (500, 0)):
        al = model.model_data[0]
        al = replace(al, recipe=al.recipe.apply_overrides({"track": {"unison_cost": cost, "read": "state"}}))
        first, second = gmpitch.Model([al, replace(al, speakers=("twin",))]).track(samples, 16000).f0[expected > 0].T
        assert np.mean(abs(first - second) < 0.06 * first) == unison_share
    assert run_command("mix", corpus, "-o", "mixed", "--speaker", "al", "--speaker", "bea", "--count", 2).status == 0
    scores = run_command(
        "evaluate", "mixed/manifest.csv", "-m", "al.safetensors", "-m", "bea.safetensors", "--jobs", 1
    ).out
    assert float(scores.splitlines()[1].split(",")[3]) < 6
    with pytest.raises(gmpitch.Error, match="both enrol 'al'"):
        gmpitch.load("al.safetensors", "al.safetensors")


@pytest.mark.parametrize(
    ("recipe", "settings", "plan"),
    [
        ("spd-dnn", SMALL_NETWORK, "2 independent chains"),
        (
            "gmm-fhmm",
            {"train.examples": 40, "train.dev_examples": 1, "variables.source*.cpd.components": 4},
            "1 joined part",
        ),
        (
            "two-enrolled",
            {"train.fine_tuning.steps": 40, "train.examples": 20, "train.dev_examples": 3},
            "2 independent",
        ),
    ],
)
def test_enrolled_pair_comes_out_in_the_order_of_the_speakers(corpus, recipe, settings, plan):
    """The higher voice is named first, since a model that knows nothing of the talkers puts the lower one first."""
    model = gmpitch.learn(recipe, corpus, speakers=["bea", "al"], settings=settings)
    assert measure_e_total(model, ("bea", "al")) < 12
    assert plan in model.describe()


def test_invalid_enrolment_is_refused_before_training(run_command, corpus):
    learn = ("learn", "spd-dnn", "-o", "m.safetensors", "--speaker", "al", "--speaker")
    assert "unknown speaker 'bee'" in run_command(*learn, "bee", corpus).err
    assert "too little speech: al has" in run_command(*learn, "bea", corpus, "--set", "train.least_seconds=100").err
    one_speaker = run_command(*learn[:-1], corpus)
    assert one_speaker.status == 2
    assert "give --speaker for each" in one_speaker.err
    assert "each enrol one talker" in run_command("decode", "a.wav", "-m", "nccf", "-m", "nccf").err


def test_mixtures_have_the_requested_ratio(corpus):
    mixture = read_recordings(gmpitch.mix(corpus, "mixed", ["al", "bea"], ratio=12, count=3))[0]
    samples, f0 = mixture.read_samples()[0], mixture.read_reference(3).f0
    power = np.pad(samples, 80)[: 160 * len(f0)].reshape(-1, 160).var(axis=1)
    powers = [
        power[(talker_f0 > 0) & (other_f0 == 0)].mean() * np.mean(talker_f0 > 0)
        for talker_f0, other_f0 in (f0.T, f0.T[::-1])
    ]
    assert 10 * np.log10(powers[0] / powers[1]) == pytest.approx(12, abs=2)
