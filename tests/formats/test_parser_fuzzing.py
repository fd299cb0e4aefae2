"""Damaged tables and recipes give a result or a `gmpitch.Error`, under a cap on processor time and memory.

The cases run in a child process that has the caps. `python test_parser_fuzzing.py KIND COUNT SEED` runs more of them.
"""

import random
import re
import resource
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import gmpitch
from gmpitch.formats.builtin import read_recipe_source
from gmpitch.workflows.decode_table import decode_table

MAX_ADDRESS_SPACE = 4 * 2**30
MAX_SECONDS_PER_CASE = 60  # of processor time, which may include compiling a kernel

TABLE = 'Title\nsequence,fridge,note,watts\na,off,"x, y",20.5\na,,=1,NA\nb,on,"two\nlines",1e2\nb,ON,,340\n'
TABLE_PIECES = [
    *",;\t\"\n\r \0'-.e_\ufeff\u2028\u00e9",
    "",
    '""',
    "1,234",
    "inf",
    "1e999",
    "watts",
    "9" * 5000,
    "," * 9000,
]
RECIPE_NAMES = ["umbrella", "appliances", "traffic-light", "elk", "forced-alignment", "switching-regression"]
RECIPE_PIECES = [
    *"[]{}:,&*!|>?#'\"\t\n\0%",
    *[
        "0",
        "-1",
        "2",
        "0.5",
        "1e30",
        "1e999",
        ".nan",
        ".inf",
        "x",
        "[]",
        "{}",
        "[[1]]",
        "null",
        "true",
        "auto",
        "65536",
        "99999999999",
        "010",
        "0x_",
        "*a",
        "<<:",
        "---",
    ],
    *["", "&a [*a]", "!!float x", "? [a]", "rain(-9999)", "{<<: 1}", "9" * 5000, "[" * 3000, "extends: " + "x" * 5000],
]


def damage_text(text, pieces, rng):
    """Replace a few words or characters of `text` by `pieces`."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, stop = rng.choice([match.span() for match in re.finditer(rng.choice([r"[\w.()-]+", r"(?s)."]), text)])
        text = text[:start] + rng.choice(pieces) + text[rng.choice([start, stop, stop]) :]
    return text


def run_table_case(path, rng):
    path.write_text(damage_text(TABLE, TABLE_PIECES, rng), "utf-8")
    decode_table(gmpitch.load("examples/appliances"), path, len)


def run_recipe_case(path, rng):
    text = re.sub(r"description:.*|#.*", "", read_recipe_source(f"examples/{rng.choice(RECIPE_NAMES)}"))
    path.write_text(damage_text(text, RECIPE_PIECES, rng), "utf-8")
    model = gmpitch.load(path)
    model.decode(model.sample(6, seed=0))


def run_cases(kind, case_count, seed):
    """Run the cases in the working directory, where a failure leaves its input. Return how many gave a result."""
    warnings.simplefilter("error", RuntimeWarning)
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE, MAX_ADDRESS_SPACE))
    result_count, rng = 0, random.Random(seed)
    for _ in range(case_count):
        spent_seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
        resource.setrlimit(resource.RLIMIT_CPU, (spent_seconds + MAX_SECONDS_PER_CASE, resource.RLIM_INFINITY))
        try:
            {"table": run_table_case, "recipe": run_recipe_case}[kind](Path(kind), rng)
            result_count += 1
        except gmpitch.Error as error:
            assert len(str(error)) < 20_000
    return result_count


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
@pytest.mark.parametrize("kind", ["table", "recipe"])
def test_damaged_file_gives_a_result_or_an_error(kind):
    child = subprocess.run([sys.executable, __file__, kind, "500", "0"], capture_output=True, text=True)
    assert child.returncode == 0, f"{child.stderr}\n{Path(kind).read_text()[:1000]!r}"
    assert 0 < int(child.stdout) < 500


if __name__ == "__main__":
    print(run_cases(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
