"""What every command shares: exit status, messages, repeated options and protection of inputs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from gmpitch.cli.main import create_app

COMMANDS = typer.main.get_command(create_app()).commands
SLOW_IMPORTS = {"numba", "scipy", "torch", "matplotlib", "av", "rich", "pandas"}


def list_imported_packages(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gmpitch", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}


@pytest.mark.parametrize("arguments", ["--help", "show nccf", "export examples/umbrella -o umbrella.yaml"])
def test_a_command_that_runs_no_kernel_imports_no_compiler(arguments):
    assert not list_imported_packages(*arguments.split()) & {"numba", "llvmlite"}


@pytest.mark.parametrize("model", ["voice", "nccf"])
def test_decode_with_cached_kernels_imports_nothing_slow(run_command, wav, model):
    assert run_command("decode", wav, "-m", model).status == 0
    assert not list_imported_packages("decode", wav, "-m", model) & SLOW_IMPORTS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_refuses_a_repeated_single_option(run_command, name):
    assert run_command(name, "--help").out.startswith(f"Usage: gmpitch {name}")
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not option.multiple and not option.is_flag:
            values = ["1"] * option.nargs
            status, _, message = run_command(name, option.opts[0], *values, option.opts[-1], *values)
            assert (status, message) == (2, f"gmpitch: found {option.opts[-1]} 2 times; expected it once\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("decode missing.wav", 1, "missing.wav: No such file"),
        ("decode speech.wav -m ncf", 1, "did you mean 'nccf'"),
        ("decode speech.wav -m yin", 1, "fit it with `gmpitch learn`"),
        ("decode speech.wav -m speech.wav", 1, "speech.wav"),
        ("decode speech.wav -o speech.wav", 2, "also an input"),
        ("decode speech.wav -o a.png --plot a.png", 2, "two outputs"),
        ("decode speech.wav --fmin 400 --fmax 100", 2, "Hz"),
        ("decode speech.wav --hop fast", 2, "256/22050"),
        ("decode speech.wav -o a.docx", 2, "name one with --format"),
        ("decode speech.wav -m two-voices --format lf0", 2, "give -o"),
        ("decode speech.wav --encoding int16", 2, "--encoding does not apply to one recording"),
        ("decode - --rate 8000 -m two-voices", 2, "--enrol"),
        ("learn nccf . -o m.safetensors --set train.iteration=3", 2, "did you mean 'iterations'"),
        ("learn nccf . -o m.safetensors --set train.iterations=3 --set train.iterations=4", 2, "twice"),
        ("evaluate speech.wav", 1, "it has no reference"),
        ("evaluate . -o speech.wav", 2, "also an input"),
        ("measure . -o speech.wav", 2, "also an input"),
        ("example speech.wav", 2, "--overwrite"),
    ],
)
def test_an_error_gives_one_line_and_changes_no_file(run_command, wav, tmp_path, arguments, status, message):
    contents, result = wav.read_bytes(), run_command(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert message in result.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [contents]


def test_a_recipe_that_is_read_through_extends_is_not_replaced(run_command):
    Path("base.yaml").write_text("extends: examples/umbrella\n")
    Path("child.yaml").write_text("extends: base.yaml\n")
    assert "also an input" in run_command("export", "child.yaml", "-o", "base.yaml").err
    assert Path("base.yaml").read_text() == "extends: examples/umbrella\n"


def test_a_file_name_that_is_not_utf_8_is_escaped_in_messages(run_command):
    assert run_command("decode", os.fsdecode(b"caf\xe9.wav")).err.startswith("gmpitch: caf\\udce9.wav: No such file")
