import os
import sys
from collections import namedtuple

import pytest
import soundfile
from hypothesis import settings
from signals import generate_speech, write_corpus

import gmpitch
from gmpitch.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests run side by side.

Result = namedtuple("Result", "status out err")


@pytest.fixture(autouse=True)
def _isolate_directories(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def _limit_torch_threads():
    """Another library may raise OpenMP's thread count, and torch's threads then spin against the other test process."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), {"al": 105, "bea": 220, "cy": 150}, 10)


@pytest.fixture(scope="session", params=["nccf", "voice", "two-voices"])
def shipped(request):
    return gmpitch.load(request.param)


@pytest.fixture(scope="session")
def nccf():
    return gmpitch.load("nccf")


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "speech.wav", generate_speech()[0], 16000)
    return tmp_path / "speech.wav"


@pytest.fixture
def run_command(monkeypatch, capfd):
    """The `gmpitch` command, in this process. An exception other than its exit fails the test."""

    def run_command(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["gmpitch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Result(exit.value.code, *capfd.readouterr())

    return run_command
