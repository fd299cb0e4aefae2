"""The figure of posteriors."""

import numpy as np

import gmpitch


def test_marginals_and_path_are_drawn_against_state_names():
    model, evidence = gmpitch.load("examples/umbrella"), {"umbrella": ["yes", "yes", "no"]}
    posteriors = model.posteriors(evidence)
    axes = gmpitch.plot_posteriors(model, posteriors, best=model.decode(evidence)).axes[0]
    np.testing.assert_allclose(axes.images[0].get_array().T, posteriors.marginals["rain"])
    assert axes.lines[0].get_ydata().tolist() == [0, 0, 1]
    assert tuple(label.get_text() for label in axes.get_yticklabels()) == model.states["rain"]


def test_frame_ticks_are_integers():
    model = gmpitch.load("examples/umbrella")
    ticks = gmpitch.plot_posteriors(model, model.posteriors({"umbrella": [0, 0, 1]})).axes[0].get_xticks()
    np.testing.assert_array_equal(ticks, ticks.round())
