"""The record of gmpitch's own outputs."""

from pathlib import Path

from gmpitch.formats.resume_log import ResumeLog


def test_an_entry_matches_one_name_contents_and_origin():
    path, copy = Path("a.csv"), Path("b.csv")
    ResumeLog().add_entry(path, b"track", "first model")
    assert not ResumeLog().is_own_output(path)
    path.write_bytes(b"track")
    copy.write_bytes(b"track")
    log = ResumeLog()
    assert (log.has_origin(path, "first model"), log.has_origin(path, "second model")) == (True, False)
    assert (log.is_own_output(path), log.is_own_output(copy)) == (True, False)


def test_a_torn_line_does_not_affect_later_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = Path("a.csv")
    path.write_bytes(b"track")
    ResumeLog().add_entry(path, b"track", "")
    [log_path] = Path("cache/gmpitch/outputs").iterdir()
    log_path.write_bytes(log_path.read_bytes()[:9] + b"\xff")
    assert not ResumeLog().is_own_output(path)
    ResumeLog().add_entry(path, b"track", "")
    assert ResumeLog().is_own_output(path)


def test_without_a_writable_cache_no_file_is_own_output(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_bytes(b"track")
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    ResumeLog().add_entry(path, b"track", "")
    assert not ResumeLog().is_own_output(path)
