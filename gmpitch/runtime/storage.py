"""Atomic file replacement, and the location of the user's cache."""

import os
import stat
from pathlib import Path


def get_cache_directory() -> Path:
    """Return gmpitch's directory in the user's cache. It need not exist."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gmpitch")


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path` through a temporary name, so that an interrupted write leaves the old file or none.

    Missing parent directories are created. A replaced file keeps its mode, and a symbolic link keeps its target.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        if target.exists():
            temporary.touch(0o600)
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        temporary.write_bytes(data)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
