"""The output policy."""

import errno
import os
import stat
from pathlib import Path

import pytest

import gmpitch
from gmpitch.formats.files import (
    DerivedOutputs,
    check_outputs,
    protect_inputs,
    read_bytes,
    write_bytes,
    write_related_files,
)

PATH = Path("a.csv")


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def write_part(path, data):
        with path.open("wb") as file:
            file.write(data[:2])
        raise OSError(errno.ENOSPC, "No space left on device")

    PATH.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_part)
    with pytest.raises(gmpitch.Error, match=r"a\.csv: No space left"):
        write_bytes(PATH, b"new contents")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_replaced_file_keeps_its_mode_and_a_link_keeps_its_target():
    PATH.write_text("old")
    PATH.chmod(0o640)
    Path("link.csv").symlink_to(PATH)
    write_bytes("link.csv", b"new")
    assert (PATH.read_text(), stat.S_IMODE(PATH.stat().st_mode), Path("link.csv").is_symlink()) == ("new", 0o640, True)


def test_a_read_only_file_is_refused_even_with_overwrite():
    PATH.write_text("old")
    PATH.chmod(0o400)
    with pytest.raises(gmpitch.Error, match="read-only"):
        write_bytes(PATH, b"new")
    with pytest.raises(gmpitch.Error, match="read-only"):
        DerivedOutputs([PATH], overwrite=True)
    assert PATH.read_text() == "old"


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_an_input_is_not_replaced_under_another_name(create_link):
    PATH.write_text("input")
    create_link(PATH, "b.csv")
    with protect_inputs():
        read_bytes(PATH, 100)
        with pytest.raises(gmpitch.Error, match=r"b\.csv: this output is also an input"):
            write_bytes("b.csv", b"new")
    write_bytes(PATH, b"by a later call")
    assert PATH.read_text() == "by a later call"


def test_reading_a_declared_output_is_refused_at_once():
    PATH.write_text("input")
    with protect_inputs():
        check_outputs([PATH])
        with pytest.raises(gmpitch.Error, match="also an input"):
            read_bytes(PATH, 100)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [(["."], "is a directory"), (["b.png", "./b.png"], "two outputs"), (["a.csv/b.csv"], "not a writable directory")],
)
def test_impossible_outputs_are_refused(outputs, message):
    PATH.touch()
    with pytest.raises(gmpitch.Error, match=message):
        check_outputs(outputs)


def test_a_device_is_written_to_and_not_replaced():
    write_bytes(os.devnull, b"discarded")
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_a_derived_path_replaces_only_unchanged_own_output():
    DerivedOutputs([PATH]).write(PATH, b"one")
    DerivedOutputs([PATH]).write(PATH, b"two")
    status = PATH.stat()
    PATH.write_text("TWO")
    os.utime(PATH, ns=(status.st_atime_ns, status.st_mtime_ns))  # Only the contents show the edit.
    with pytest.raises(gmpitch.Error, match=r"^a\.csv: .*`overwrite=True`"):
        DerivedOutputs([PATH])
    DerivedOutputs([PATH], overwrite=True).write(PATH, b"three")
    assert PATH.read_text() == "three"


def test_a_file_that_appears_during_the_run_is_kept():
    outputs = DerivedOutputs([PATH])
    PATH.write_text("the user's")
    with pytest.raises(gmpitch.Error, match="overwrite"):
        outputs.write(PATH, b"new")
    assert PATH.read_text() == "the user's"


def test_related_files_are_all_checked_before_one_is_written():
    Path("a.voiced.npy").write_text("the user's")
    with pytest.raises(gmpitch.Error, match=r"a\.voiced\.npy"):
        write_related_files(Path("a.npy"), {Path("a.npy"): b"f0", Path("a.voiced.npy"): b"flags"})
    assert os.listdir() == ["a.voiced.npy"]


def test_a_file_or_device_over_the_limit_is_refused():
    PATH.write_text("12345")
    assert read_bytes(PATH, 5) == b"12345"
    for path in (PATH, Path("/dev/zero")):
        with pytest.raises(gmpitch.Error, match="larger than the limit"):
            read_bytes(path, 4)
