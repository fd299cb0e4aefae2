"""Neural CPDs, trained on a table of evidence."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import gmpitch
from gmpitch.learning import batches, neural_trainer
from gmpitch.learning.optimisers import create_optimisers
from gmpitch.learning.options import NeuralTrainingOptions

RECIPE = {
    "variables": {
        "s": {"states": 2, "parents": ["s(-1)"], "cpd": {"type": "table"}},
        "x": {"size": 2, "parents": ["s"], "cpd": {"type": "neural", "network": {"type": "mlp", "units": 32}}},
    },
    "train": {"neural": {"steps": 200, "rate": 0.01}},
    "tune": {"variables.x.cpd.prior_exponent": [0, 1]},
}


def generate_rings(seed):
    """Two states that no Gaussian with a shared variance could tell apart."""
    rng = np.random.default_rng(seed)
    states, angles = np.repeat(rng.integers(2, size=100), 20), rng.uniform(0, 7, 2000)
    radii = 1 + states + 0.4 * rng.normal(size=2000)
    return {"s": states, "x": np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]}


class Interrupting(gmpitch.Progress):
    def update(self, task, done, total, status=""):
        if task.startswith("Training") and done > 0.6:
            raise KeyboardInterrupt


def test_it_learns_resumes_exactly_and_decodes_without_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_GROUP_FRAMES", 20_000)
    monkeypatch.setattr(neural_trainer, "_SAVE_SECONDS", 0)
    model, held_out = gmpitch.learn(RECIPE, generate_rings(0)), generate_rings(1)
    assert np.mean(model.decode({"x": held_out["x"]}).states["s"] == held_out["s"]) > 0.97

    with pytest.raises(KeyboardInterrupt):
        gmpitch.learn(RECIPE, generate_rings(0), checkpoint="state", progress=Interrupting())
    notes, progress = [], gmpitch.Progress()
    progress.note = notes.append
    resumed = gmpitch.learn(RECIPE, generate_rings(0), checkpoint="state", progress=progress)
    assert "Resuming from step 117" in notes
    assert resumed.log_likelihood({"x": held_out["x"]}) == model.log_likelihood({"x": held_out["x"]})
    assert not (tmp_path / "state").exists()

    model.save("m.safetensors")
    assert b"site-packages" not in (tmp_path / "m.safetensors").read_bytes()
    script = "import sys, gmpitch; best = gmpitch.load('m.safetensors').decode({'x': [[2, 1]]}); "
    script += "print(best.states['s'], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1] False\n"


def test_muon_steps_as_that_of_torch_does():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((8, 20), (20, 8), (8, 20))]
    actual_weights, expected_weights = (
        torch.nn.ParameterList([start.clone() for start in starts] + [torch.ones(1)]) for _ in range(2)
    )
    muons = [
        create_optimisers(actual_weights, NeuralTrainingOptions(optimiser="muon", rate=0.1, decay=0.2))[1],
        torch.optim.Muon(expected_weights[:3], 0.1, 0.2, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(5):
        for actual, expected in zip(actual_weights, expected_weights, strict=True):
            actual.grad = expected.grad = torch.randn_like(actual)
        for muon in muons:
            muon.step()
    for actual, expected, start in zip(actual_weights, expected_weights, starts, strict=False):
        assert (actual - expected).norm() < 0.05 * (expected - start).norm()


def test_replay_buffer_keeps_the_latest_segments_with_their_targets():
    buffer = neural_trainer._ReplayBuffer(5)
    for stop, expected in ((3, [0, 1, 2]), (6, [1, 2, 3, 4, 5]), (9, [4, 5, 6, 7, 8])):
        inputs, targets = buffer.add_segments(torch.arange(stop - 3, stop), -torch.arange(stop - 3, stop))
        assert sorted(inputs.tolist()) == expected
        assert torch.equal(targets, -inputs)


def test_training_with_replay_learns_the_rings():
    settings = {"train.neural.reuse": 4, "train.neural.replay": 500}
    model, held_out = gmpitch.learn(RECIPE, generate_rings(0), settings=settings), generate_rings(1)
    assert np.mean(model.decode({"x": held_out["x"]}).states["s"] == held_out["s"]) > 0.97
