"""The record of which files gmpitch wrote, and from what. It is kept in the user's cache."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gmpitch.runtime.storage import get_cache_directory


def describe_file_version(path: Path) -> tuple[int, int] | None:
    """Return the size and modification time of `path`, which change when the file does; None if it is missing."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class ResumeLog:
    """One append-only log for each output directory.

    A line holds a digest of a file's name and contents, then a digest of its origin. Without a writable cache nothing
    is recorded, so no file counts as gmpitch's own.
    """

    def __init__(self) -> None:
        self._logs: dict[Path, tuple[Path, dict[str, str]]] = {}

    def is_own_output(self, path: Path) -> bool:
        """Return whether gmpitch wrote `path` with the contents that it has now."""
        return self._find_origin_digest(path) is not None

    def has_origin(self, path: Path, origin: str) -> bool:
        """Return whether gmpitch wrote `path` from `origin`, with the contents that it has now."""
        return self._find_origin_digest(path) == _compute_digest(origin)

    def add_entry(self, path: Path, data: bytes, origin: str) -> None:
        """Record that `data`, computed from `origin`, is written to `path`."""
        log_path, entries = self._load_log(path.parent)
        key, origin_digest = _compute_digest(path.name, hashlib.sha256(data).hexdigest()), _compute_digest(origin)
        if entries.get(key) != origin_digest:
            entries[key] = origin_digest
            with suppress(OSError), log_path.open("a", encoding="ascii") as log_file:
                log_file.write(f"\n{key} {origin_digest}")  # A line that was cut short does not corrupt the next one.

    def _find_origin_digest(self, path: Path) -> str | None:
        _, entries = self._load_log(path.parent)
        if entries and os.path.isfile(path):
            with suppress(OSError), path.open("rb") as file:
                return entries.get(_compute_digest(path.name, hashlib.file_digest(file, "sha256").hexdigest()))
        return None

    def _load_log(self, directory: Path) -> tuple[Path, dict[str, str]]:
        if directory not in self._logs:
            log_path = get_cache_directory() / "outputs" / _compute_digest(os.path.realpath(directory))
            lines = []
            with suppress(OSError):
                log_path.parent.mkdir(parents=True, exist_ok=True)
                lines = [line.split() for line in log_path.read_text("ascii", errors="replace").splitlines()]
            self._logs[directory] = log_path, {fields[0]: fields[1] for fields in lines if len(fields) == 2}
        return self._logs[directory]


def _compute_digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
