"""`gmpitch decode` on tables."""

from pathlib import Path

import pytest
from csv_text import parse_column, parse_rows
from matplotlib.image import imread


def test_a_table_gets_its_hidden_variables(run_command):
    lines = [f"={day},a,{umbrella}\n" for day, umbrella in enumerate(["yes", "yes", "no", "yes", "yes"])]
    Path("t.csv").write_text("day,sequence,umbrella\n" + "".join(lines) + "9,b,NA\n")
    status, out, err = run_command("decode", "t.csv", "-m", "examples/umbrella", "--posteriors", "--best", 2)
    assert (status, "observed umbrella; hidden rain" in err) == (0, True)
    rows = parse_rows(out)
    assert [row["rain"] for row in rows[:5]] == ["wet", "wet", "dry", "wet", "wet"]
    assert [row["rain#2"] for row in rows[:5]] == ["wet"] * 5
    assert parse_column(out, "P(rain=wet)") == pytest.approx([0.8673, 0.8204, 0.3075, 0.8204, 0.8673, 0.5], abs=1e-4)
    assert rows[0]["day"] == "'=0"


def test_an_impossible_table_names_its_line(run_command):
    Path("t.csv").write_text("timer\n0\n1\n3\n")
    assert (
        "t.csv, line 4: the evidence is impossible"
        in run_command("decode", "t.csv", "-m", "examples/traffic-light").err
    )


def test_a_header_may_have_spaces_for_underscores(run_command):
    Path("t.csv").write_text("Step,Dist Water\n1,2\n3,4\n")
    assert "observed dist_water, step" in run_command("learn", "examples/elk", "t.csv", "-o", "m.safetensors").err


@pytest.mark.parametrize("first_column", ["sequence", "day"])
def test_a_row_of_totals_is_not_taken_for_a_frame(run_command, first_column):
    Path("t.csv").write_text(f"{first_column},watts\na,20\na,30\nTotal,50\n")
    assert "t.csv, line 4" in run_command("decode", "t.csv", "-m", "examples/appliances").err


def test_several_tables_continue_past_a_failure_and_keep_other_files(run_command):
    Path("out").mkdir()
    for name, text in {"bad.csv": "umbrella\nmaybe\n", "good.csv": "umbrella\nyes\n", "out/good.csv": "mine"}.items():
        Path(name).write_text(text)
    command = ("decode", "bad.csv", "good.csv", "-m", "examples/umbrella", "-o", "out")
    assert ("--overwrite" in run_command(*command).err, Path("out/good.csv").read_text()) == (True, "mine")
    status, _, err = run_command(*command, "--overwrite")
    assert (status, "failed: bad.csv" in err) == (1, True)
    assert Path("out/good.csv").read_text() == "umbrella,rain\nyes,wet\n"
    assert "also an input" in run_command(*command[:-1], ".", "--overwrite").err


def test_posteriors_are_drawn(run_command):
    Path("t.csv").write_text("umbrella\nyes\nno\nno\nyes\n")
    assert run_command("decode", "t.csv", "-m", "examples/umbrella", "--plot", "t.png").status == 0
    assert imread("t.png")[..., :3].std() > 0.05


def test_plot_of_several_sequences_names_the_drawn_one(run_command):
    Path("t.csv").write_text("sequence,umbrella\nmay,yes\nmay,no\njune,no\n")
    result = run_command("decode", "t.csv", "-m", "examples/umbrella", "--plot", "t.png")
    assert "t.png shows 'may', the first of 2 sequences" in result.err
