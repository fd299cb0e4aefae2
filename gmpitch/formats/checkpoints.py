"""The state of neural training, kept in a file so that an interrupted run can resume."""

import hashlib
from contextlib import suppress
from pathlib import Path

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.files import write_bytes
from gmpitch.learning.batches import Checkpoint

_MAGIC = b"gmpitch checkpoint\n"
_HEADER_LENGTH = len(_MAGIC) + hashlib.sha256().digest_size


class FileCheckpoint(Checkpoint):
    """Training state in a file, after a magic string and a checksum of the state and of the run's fingerprint.

    Args:
        path: The file.
        fingerprint: Identifies the recipe, data and seed. A run with another fingerprint does not resume.

    Raises:
        Error: If `path` is some other file, which training would replace and then delete.
    """

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path = path
        self._fingerprint = fingerprint.encode()
        if path.is_file():
            with prefix_errors(path), path.open("rb") as file:
                if not _MAGIC.startswith(file.read(len(_MAGIC))):
                    raise Error("training keeps its checkpoint at this path, and this file is not one; move it away")

    def load(self) -> bytes | None:
        """Return the saved state, or None if it is absent, damaged, or from another run."""
        if not self.path.is_file():
            return None
        with prefix_errors(self.path):  # `read_bytes` would make it an input, which `save` may not replace.
            data = self.path.read_bytes()
        header, state = data[:_HEADER_LENGTH], data[_HEADER_LENGTH:]
        return state if header == self._compute_header(state) else None

    def save(self, state: bytes) -> None:
        """Replace the file with `state`, atomically."""
        write_bytes(self.path, self._compute_header(state) + state)

    def discard(self) -> None:
        """Delete the file, once training has finished."""
        with suppress(OSError):
            self.path.unlink()

    def _compute_header(self, state: bytes) -> bytes:
        return _MAGIC + hashlib.sha256(self._fingerprint + state).digest()
