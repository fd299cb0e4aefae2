"""The values of Praat's text forms."""

import numpy as np
import pytest

import gmpitch
from gmpitch.formats.praat import TextReader


def test_labels_indices_and_comments_are_skipped():
    reader = TextReader('x1 = -2.5e-1 item [3]: ! 7\nn = 4 text = "a ""1"" ! b" tiers? <exists> end')
    values = [reader.read_real(), reader.read_integer(), reader.read_string(), reader.read_flag()]
    assert values == [-0.25, 4, 'a "1" ! b', True]
    with pytest.raises(gmpitch.Error, match="truncated"):
        reader.read_real()


def test_remaining_numbers_skip_labels_and_comments():
    text = "frames [1]: é = 1/4 ! 7\nf2 = --undefined--"
    np.testing.assert_array_equal(TextReader(text).read_remaining_numbers(), [0.25, np.nan])
    with pytest.raises(gmpitch.Error, match="found '3x'; expected a number"):
        TextReader(f"{text} 3x").read_remaining_numbers()
