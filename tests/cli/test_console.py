"""Tables on a terminal."""

import sys

import pytest

from gmpitch.cli.console import replace_keywords_with_flags, write_rows

ROWS = [{"model": "[bold]a", "FFE": 3.14159}, {"model": "b", "FFE": 12.0}]


def test_rows_are_csv_in_a_pipe_and_aligned_on_a_terminal(capfd, monkeypatch):
    write_rows(ROWS, None)
    assert capfd.readouterr().out.splitlines()[:2] == ["model,FFE", "[bold]a,3.1416"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_rows(ROWS, None)
    assert capfd.readouterr().out.splitlines()[1:] == ["[bold]a   3.14", "b        12.00"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass `overwrite=True`", "pass --overwrite"),
        ('`top_k=K` or `channel="each"`', "--top-k K or --channel each"),
        ("give `speakers=` or `hop=`", "give --speaker or --reference-hop"),
        ("the `channel` column, or `lag=2`", "the `channel` column, or `lag=2`"),
    ],
)
def test_keywords_become_the_running_commands_flags(message, expected):
    flags = ["--overwrite", "--top-k", "--channel", "--speaker", "--reference-hop"]
    assert replace_keywords_with_flags(message, flags) == expected
