"""`gmpitch show` and `gmpitch export`."""

from matplotlib.image import imread


def test_show_describes_a_plan_or_lists_the_shipped_names(run_command):
    description = run_command("show", "nccf").out
    assert "change is an index map" in description
    assert "145 x 145" in description
    assert "145 x 145 x 145" not in description
    assert "two-voices" in run_command("show").out


def test_export_draws_a_graph(run_command):
    assert run_command("export", "nccf", "-o", "graph.png").status == 0
    assert imread("graph.png")[..., :3].std() > 0.05
