"""A table comes back with its results."""

from pathlib import Path

import gmpitch
from gmpitch.workflows.decode_table import decode_table


def test_gaps_of_a_parent_are_filled_in_the_rows_own_order():
    Path("t.csv").write_text("sequence,rain,umbrella,note\na,DRY,yes,=1\nb,,no,-2\na,,,\nb,dry,no,\n")
    text = decode_table(gmpitch.load("examples/umbrella"), Path("t.csv"), len)
    assert text == "sequence,rain,umbrella,note\na,DRY,yes,'=1\nb,dry,no,-2\na,dry,,\nb,dry,no,\n"


def test_ranks_beyond_the_possible_paths_are_missing():
    Path("t.csv").write_text("umbrella\nyes\n")
    text = decode_table(gmpitch.load("examples/umbrella"), Path("t.csv"), len, best=3, confidence=True)
    assert text == "umbrella,rain,rain#2,rain#3,P(rain)\nyes,wet,dry,NA,0.818182\n"
