"""Damaged track files and TextGrids give a result or a `gmpitch.Error`, within limits on memory and CPU time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from praat_oracle import create_textgrid, read_with_praat, save_with_praat

import gmpitch

TRACK = gmpitch.Track(np.arange(6) / 100, np.array([0, 100, 101.5, 0, 0, 200]), confidence=np.full(6, 0.9))
PAIR = gmpitch.Track(TRACK.times, np.column_stack([TRACK.f0, TRACK.f0[::-1]]))
MUTATION_COUNT = 200  # for each valid file
INSERTIONS = [b"", b" ", b"\n", b'"', b"!", b",", b"-", b"0", b"nan", b"inf", b"1e308", b"1e-320", b"400000"]
INSERTIONS += [b"2147483647", b"--undefined--", b"\x7f\xff\xff\xff", b"\xff\xff", b"\0\0\0\0", b"\xd8\0", b"\xff\xfe"]

READER_SCRIPT = """
import resource, sys, warnings
from pathlib import Path
import numpy as np
import gmpitch
from gmpitch.formats.textgrids import read_textgrid

warnings.simplefilter("error")
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sorted(Path("damaged").iterdir()):
    print(path, file=sys.stderr)
    try:
        if path.suffix == ".TextGrid":
            intervals = [entry for tier in read_textgrid(path).tiers for entry in tier.intervals]
            assert all(entry.start <= entry.end for entry in intervals)
        else:
            track = gmpitch.read_track(path, hop=0.01)
            assert len(track.times) == len(track.f0) and (track.times[1:] > track.times[:-1]).all()
        print("read")
    except gmpitch.Error as error:
        assert str(error).startswith(str(path))
        print("refused")
"""


def write_valid_files(directory):
    for suffix in (".csv", ".txt", ".esps", ".f0", ".lf0", ".npy", ".PitchTier", ".Pitch"):
        gmpitch.write_track(TRACK, directory / f"track{suffix}")
    gmpitch.write_track(PAIR, directory / "pair.txt")
    for suffix in (".Pitch", ".PitchTier"):
        for form in ("text", "binary"):
            save_with_praat(read_with_praat(directory / f"track{suffix}"), directory / f"{form}{suffix}", form)
    for form in ("text", "short text", "chronological text", "binary"):
        label = "ʃ" if form in ("text", "binary") else "a"
        grid = create_textgrid(1, {"phones": [(0.2, 0.5, label)], "tones": [(0.3, "H*")]})
        save_with_praat(grid, directory / f"{form}.TextGrid", form)
    return sorted(directory.iterdir())


def mutate_bytes(data, rng):
    for _ in range(rng.integers(1, 3)):
        start = rng.integers(len(data) + 1)
        insertion = INSERTIONS[rng.integers(len(INSERTIONS))] if rng.random() < 0.8 else rng.bytes(2)
        removed_count = rng.choice([0, 1, len(insertion), len(insertion), 8, len(data)])
        data = data[:start] + insertion + data[start + removed_count :]
    return data


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_damaged_files_give_a_result_or_an_error():
    rng = np.random.default_rng(0)
    Path("damaged").mkdir()
    for path in write_valid_files(Path("valid")):
        for index in range(MUTATION_COUNT):
            Path("damaged", f"{index}-{path.name}").write_bytes(mutate_bytes(path.read_bytes(), rng))
    process = subprocess.run([sys.executable, "-c", READER_SCRIPT], capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stderr[-2500:]
    assert min(process.stdout.count("read"), process.stdout.count("refused")) > MUTATION_COUNT


def test_small_pitch_tier_with_a_huge_time_domain_is_refused():
    Path("a.PitchTier").write_text('"ooTextFile"\n"PitchTier"\n0 400000 1\n1 100\n')
    with pytest.raises(gmpitch.Error, match="more than 2,001,000 frames"):
        gmpitch.read_track("a.PitchTier")
