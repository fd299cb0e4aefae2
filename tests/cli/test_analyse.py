"""The commands that analyse a table: `estimates`, `forecast`, `residuals` and `decode --draws`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hand_filter import declare_hmm
from matplotlib.image import imread

import gmpitch


@pytest.fixture
def model():
    emission = {"type": "poisson", "intercepts": [0.7, 2.2], "coefficients": [0.2, 0.2], "tied": ["coefficients"]}
    recipe = declare_hmm(emission, ["state", "x"], x={"size": 1, "cpd": {"type": "input"}})
    x = np.random.default_rng(0).normal(size=200).round(2)
    y = gmpitch.load(recipe).sample(200, 0, inputs={"x": x})["y"][:, 0]
    pd.DataFrame({"sequence": ["=a", "b"] * 100, "x": x, "y": y}).to_csv("t.csv", index=False)
    fitted = gmpitch.learn(recipe, "t.csv")
    fitted.save("m.safetensors")
    return fitted


def read_output(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False, na_values="NA")


def test_estimates_lists_each_value_with_its_standard_error(run_command, model):
    table = read_output(run_command("estimates", "t.csv", "-m", "m.safetensors")).set_index(
        ["parameter", "given", "entry"]
    )
    errors = model.estimate_standard_errors("t.csv")
    assert len(table) == 4 + 2 + 2 + 1
    assert table.estimate["probs", "state(-1)=1", "0"] == pytest.approx(model.parameters["state"]["probs"][1, 0], 1e-5)
    assert table.standard_error["intercepts", "state=1", ""] == pytest.approx(errors["y"]["intercepts"][1, 0], 1e-5)
    assert table.standard_error["coefficients", "", "x"] == pytest.approx(errors["y"]["coefficients"][0, 0, 0], 1e-5)


def test_forecast_has_a_row_for_each_sequence_and_step(run_command, model):
    arguments = ("forecast", "t.csv", "-m", "m.safetensors", "--steps", 2, "--level", 0.9)
    assert "give its next 2 values in --inputs" in run_command(*arguments).err
    Path("next.csv").write_text("x\n0\n1\n")
    table, expected = (
        read_output(run_command(*arguments, "--inputs", "next.csv")),
        model.forecast("t.csv", 2, inputs="next.csv"),
    )
    assert list(table) == ["sequence", "step", "P(state=0)", "P(state=1)", "mean(y)", "q0.9(y)"]
    assert list(zip(table.sequence, table.step, strict=True)) == [("'=a", 1), ("'=a", 2), ("b", 1), ("b", 2)]
    np.testing.assert_allclose(table["mean(y)"], expected.means["y"][:, 0])


def test_residuals_are_appended_in_row_order_and_drawn(run_command, model):
    table = read_output(
        run_command("residuals", "t.csv", "-m", "m.safetensors", "--plot", "r.png", "--densities", "d.png")
    )
    expected = model.compute_residuals(pd.read_csv("t.csv")[1::2])["y"][:, 0]
    np.testing.assert_allclose(table["residual(y)"][1::2], expected, atol=1e-6)
    assert all(imread(name)[..., :3].std() > 0.05 for name in ("r.png", "d.png"))


def test_fitted_density_of_counts_sums_to_one_and_follows_the_histogram(model):
    (density,) = model.compute_fitted_densities("t.csv")["y"]
    assert density.state_densities.sum() == pytest.approx(1, abs=0.01)
    assert abs(np.cumsum(density.state_densities.sum(axis=1) - density.histogram)).max() < 0.06


def test_decode_adds_draws_from_the_posterior(run_command, model):
    table = read_output(run_command("decode", "t.csv", "-m", "m.safetensors", "--draws", 2, "--seed", 3))
    assert table["state~2"].tolist() == model.sample_paths("t.csv", 2, seed=3)[1].states["state"].tolist()
    assert 0 < np.mean(table["state~1"] != table["state"]) < 0.2


def test_sample_keeps_the_names_of_the_input_sequences(run_command, model):
    arguments = ("sample", "m.safetensors", "--inputs", "t.csv", "--frames", 1)
    assert read_output(run_command(*arguments)).sequence.tolist() == ["'=a", "b"]
    assert read_output(run_command(*arguments, "--sequences", 2)).sequence.tolist() == ["'=a/1", "b/1", "'=a/2", "b/2"]
