"""The `mix` workflow."""

from pathlib import Path

import numpy as np
import pytest
from csv_text import parse_rows

import gmpitch


def test_each_mixture_has_its_sources_references(corpus):
    rows = parse_rows(gmpitch.mix(corpus, "mixed", ["bea", "al"], count=3).read_text())
    assert len({row["source_1"] for row in rows}) == 3
    for row in rows:
        for talker, speaker in (("1", "bea"), ("2", "al")):
            assert row[f"source_{talker}"].startswith(speaker)
            expected = gmpitch.read_track(corpus.parent / row[f"source_{talker}"].replace(".wav", ".csv")).f0
            np.testing.assert_allclose(
                gmpitch.read_track(f"mixed/{row[f'reference_{talker}']}").f0, expected, atol=0.01
            )


def test_a_mixture_replaces_only_an_earlier_one(corpus):
    for seed in (0, 1):
        gmpitch.mix(corpus, "mixed", ["al", "bea"], count=1, seed=seed)
    Path("mixed/mix0002.wav").write_text("mine")
    with pytest.raises(gmpitch.Error, match=r"mix0002\.wav.*overwrite"):
        gmpitch.mix(corpus, "mixed", ["al", "bea"], count=2)
    assert Path("mixed/mix0002.wav").read_text() == "mine"


@pytest.mark.parametrize("options", [{"count": 0}, {"count": 10**9}, {"ratio": np.nan}, {"seed": -1}], ids=str)
def test_invalid_options_are_refused(corpus, options):
    with pytest.raises(gmpitch.Error, match=next(iter(options))):
        gmpitch.mix(corpus, "mixed", ["al", "bea"], **options)
