"""Drawings of a network's graph."""

import gmpitch
from gmpitch.plotting.graph import format_dot_graph


def test_every_edge_of_two_frames_is_drawn():
    axes = gmpitch.plot_graph(gmpitch.load("examples/umbrella")).axes[0]
    names = {text.get_position(): text.get_text() for text in axes.texts if text.get_bbox_patch()}
    edges = [(names[text.xyann], names[text.xy]) for text in axes.texts if getattr(text, "arrow_patch", None)]
    assert sorted(edges) == [("rain", "rain"), ("rain", "umbrella"), ("rain", "umbrella")]


def test_dot_marks_lagged_edges():
    lines = format_dot_graph(gmpitch.load("examples/umbrella").network).splitlines()
    assert lines[3:5] == ['  "rain" -> "rain" [style=dashed, label="-1"];', '  "rain" -> "umbrella";']


def test_inputs_are_shaded_like_emissions():
    axes = gmpitch.plot_graph(gmpitch.load("examples/elk")).axes[0]
    colours = {text.get_text(): patch.get_facecolor() for text in axes.texts if (patch := text.get_bbox_patch())}
    assert colours["dist_water"] == colours["step"] != colours["behaviour"]


def test_an_autoregression_is_shaded_and_labelled_with_all_its_lags():
    axes = gmpitch.plot_graph(gmpitch.load("examples/business-cycle")).axes[0]
    colours = {text.get_text(): patch.get_facecolor() for text in axes.texts if (patch := text.get_bbox_patch())}
    assert colours["growth"] != colours["regime"]
    assert "-1, -2, -3, -4" in colours
