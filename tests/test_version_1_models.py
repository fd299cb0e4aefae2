"""Model files that gmpitch 0.1.0 wrote give the outputs that they gave then, and still serve as `init`."""

from pathlib import Path

import numpy as np
import pytest

import gmpitch

FIXTURES = Path(__file__).parent / "fixtures" / "version_1"
SAMPLE_RATE = 16000
TABLE_MODELS = ["emissions", "deterministic", "mlp"]
ONE_SPEAKER_MODELS = ["nccf", "yin", "harmonic", "harmonic-widened"]
TWO_SPEAKER_MODELS = ["duet", "duet-enrolled", "sd-dnn-pair", "gmm-fhmm"]
# One step at a negligible learning rate leaves the restored weights as they were.
NEGLIGIBLE_TRAINING = {"train.fine_tuning": {"steps": 1, "batch": 2, "rate": 1e-9}, "tune": None}


def load_evidence(name):
    arrays = np.load(FIXTURES / f"{name}.npz")
    return {key.removeprefix("evidence."): arrays[key] for key in arrays if key.startswith("evidence.")}


def assert_weights_restored(path, fitted, variable):
    """The graph that was exported again computes the same function as the stored one."""
    stored, restored = (model.network.cpds[variable] for model in (gmpitch.load(path), fitted))
    features = np.random.default_rng(0).normal(size=(100, stored.size)).astype(np.float32)
    assert restored.parameters["graph"].tobytes() != stored.parameters["graph"].tobytes()
    np.testing.assert_allclose(restored.encode(features), stored.encode(features), atol=1e-3)


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_table_model_gives_stored_outputs(name):
    model, expected = gmpitch.load(FIXTURES / f"{name}.safetensors"), np.load(FIXTURES / f"{name}.npz")
    posteriors = model.posteriors(load_evidence(name))
    assert model.decode(load_evidence(name)).states["state"].tolist() == expected["path"].tolist()
    np.testing.assert_allclose(posteriors.marginals["state"], expected["marginals"], atol=1e-5)
    assert posteriors.log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-6)


@pytest.mark.parametrize("name", ONE_SPEAKER_MODELS + TWO_SPEAKER_MODELS)
def test_tracker_gives_stored_outputs(name):
    model, expected = gmpitch.load(FIXTURES / f"{name}.safetensors"), np.load(FIXTURES / f"{name}.npz")
    samples = np.load(FIXTURES / "audio.npz")["solo" if name in ONE_SPEAKER_MODELS else "mixture"]
    track = model.track(samples, SAMPLE_RATE, confidence=True)
    assert np.mean(expected["f0"] > 0) > 0.2
    np.testing.assert_allclose(track.f0, expected["f0"], rtol=1e-3)
    if name.startswith("duet"):  # Their confidence is now also multiplied by that of the speaker assignment.
        factors = track.confidence / expected["confidence"]
        assert factors.max() < 1.01 and np.median(factors) > 0.95
    else:
        np.testing.assert_allclose(track.confidence, expected["confidence"], atol=5e-3)
    log_likelihood = model.log_likelihood(model.features(samples, SAMPLE_RATE))
    assert log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-4, abs=0.02)


@pytest.mark.parametrize("name", TABLE_MODELS + ONE_SPEAKER_MODELS + TWO_SPEAKER_MODELS)
def test_saving_again_keeps_every_parameter(name):
    model = gmpitch.load(FIXTURES / f"{name}.safetensors")
    model.save("copy.safetensors")
    copy = gmpitch.load("copy.safetensors")
    np.testing.assert_equal(copy.parameters, model.parameters)
    assert copy.speakers == model.speakers


def test_em_starts_from_stored_parameters():
    path = FIXTURES / "emissions.safetensors"
    fitted = gmpitch.learn(path, [load_evidence("emissions")], settings={"variables.state.cpd.smoothing": 0})
    assert fitted.history[0] == pytest.approx(np.load(FIXTURES / "emissions.npz")["log_likelihood"], rel=1e-6)
    assert fitted.history[-1] > fitted.history[0] + 1


def test_mlp_training_starts_from_stored_weights():
    path = FIXTURES / "mlp.safetensors"
    evidence = load_evidence("mlp") | {"state": np.load(FIXTURES / "mlp.npz")["labels"]}
    fitted = gmpitch.learn(path, [evidence], dev=[evidence], init=path, settings=NEGLIGIBLE_TRAINING)
    assert_weights_restored(path, fitted, "diagonal")


@pytest.mark.parametrize(("name", "speakers"), [("harmonic", []), ("duet-enrolled", ["bea", "al"])])
def test_tracker_training_starts_from_stored_weights(corpus, name, speakers):
    path = FIXTURES / f"{name}.safetensors"
    settings = NEGLIGIBLE_TRAINING | {"train.examples": 2, "train.dev_examples": 1}
    fitted = gmpitch.learn(path, corpus, init=path, speakers=speakers, settings=settings)
    assert_weights_restored(path, fitted, "sound")
