"""Choosing and grouping tiers by their names."""

import numpy as np
import pytest

import gmpitch
from gmpitch.formats.textgrids import Interval, TextGrid, Tier
from gmpitch.formats.tier_selection import (
    find_context_tier,
    find_tiers,
    get_labelled_frame_mask,
    group_tiers_by_speaker,
)


def create_grid(*names):
    return TextGrid(0, 1, [Tier(name, [Interval(0, 1, str(index))]) for index, name in enumerate(names)])


def test_names_match_in_either_unicode_form():
    grid = create_grid("words", "Zoe\u0308")
    assert find_tiers(grid, ["Zoë"]) == grid.tiers[1:]
    with pytest.raises(gmpitch.Error, match=r"unknown tier 'word'.*did you mean 'words'"):
        find_tiers(grid, ["word"])


@pytest.mark.parametrize("prefixes", [("ann - ", "bob - "), ("", "")])
def test_context_belongs_to_the_same_speaker(prefixes):
    grid = create_grid(*(prefix + name for prefix in prefixes for name in ("words", "phones")))
    assert [find_context_tier(grid, "words", tier) for tier in find_tiers(grid, ["phones"])] == grid.tiers[::2]


def test_tiers_are_divided_among_channels_in_order():
    tiers = create_grid("a1", "a2", "b1", "b2").tiers
    assert [group.tiers for group in group_tiers_by_speaker(tiers, 2)] == [tiers[:2], tiers[2:]]
    with pytest.raises(gmpitch.Error, match="a1, a2, b1 for 2 channels"):
        group_tiers_by_speaker(tiers[:3], 2)


def test_labelled_frames_exclude_blank_intervals():
    tiers = [Tier("a", [Interval(1, 3, "x"), Interval(3, 5, " ")]), Tier("b", [Interval(2, 4, "y")])]
    assert np.flatnonzero(get_labelled_frame_mask(tiers, np.arange(6))).tolist() == [1, 2, 3]
