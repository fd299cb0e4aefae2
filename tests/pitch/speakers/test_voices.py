import numpy as np
import pytest

from gmpitch.pitch.speakers.options import ContourOptions
from gmpitch.pitch.speakers.voices import compute_swap_scores, sort_by_pitch


def test_sorting_puts_the_lower_or_only_voice_first():
    f0, is_swapped = sort_by_pitch(np.array([[100, 200], [200, 100], [0, 150], [0, 0], [np.nan, 90]]))
    np.testing.assert_array_equal(f0, [[100, 200], [100, 200], [150, 0], [0, 0], [np.nan, np.nan]])
    assert is_swapped[:4].tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("f0", "gap", "expected"),
    [
        ([[200, 0], [100, 200]], 0, 6),  # A second voice enters below the first: a jump, unless they are swapped.
        ([[100, 0], [100, 200]], 0, -6),
        ([[100, 0], [100, 0]], 0, -8),  # A swap would be an offset and an onset.
        ([[100, 0], [100, 0]], 0.3, -5),
        ([[100, 0], [0, 100]], 0.3, 5),
        ([[100, 0], [400, 0]], 0.3, 1),
        ([[100, 0], [100, 0]], 0.6, 0),
    ],
)
@pytest.mark.parametrize("hop", [0.01, 0.005])
def test_swap_scores_follow_the_costs_at_any_hop(f0, gap, expected, hop):
    scores = compute_swap_scores(np.array(f0, float), np.array([0, gap + hop]), hop, ContourOptions())
    assert scores == pytest.approx([0, expected])


def test_change_of_talker_across_a_pause_costs_the_same_at_any_pitch():
    f0, times = np.array([[100.0, 0], [100, 0], [400, 0]]), np.arange(3.0)
    assert compute_swap_scores(f0, times, 0.01, ContourOptions(pause_cost=2)).tolist() == [0, -2, -2]
