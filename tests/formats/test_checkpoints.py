"""Training state in a file."""

from pathlib import Path

import pytest

import gmpitch
from gmpitch.formats.checkpoints import FileCheckpoint
from gmpitch.formats.files import protect_inputs

PATH = Path("model.checkpoint")


def test_only_a_whole_checkpoint_of_the_same_run_is_resumed():
    FileCheckpoint(PATH, "run 1").save(b"step 5")
    with protect_inputs():
        checkpoint = FileCheckpoint(PATH, "run 1")
        assert checkpoint.load() == b"step 5"
        checkpoint.save(b"step 6")
    assert FileCheckpoint(PATH, "run 2").load() is None
    PATH.write_bytes(PATH.read_bytes()[:-1])
    assert FileCheckpoint(PATH, "run 1").load() is None


def test_another_file_at_the_path_is_refused():
    PATH.write_text("my notes")
    with pytest.raises(gmpitch.Error, match=r"^model\.checkpoint: .*is not one"):
        FileCheckpoint(PATH, "run 1")
