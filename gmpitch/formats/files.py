"""Reading users' files, and the one policy under which every command and Python call writes them.

- An input is never replaced, nor is a read-only file or a directory.
- A path that the user names replaces any other file.
- A path that gmpitch derives replaces only gmpitch's own unchanged output, unless `overwrite` is set.
- A file is written whole or not at all, and a replaced file keeps its mode.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from gmpitch.errors import Error, UsageError, prefix_errors
from gmpitch.formats.resume_log import ResumeLog, describe_file_version
from gmpitch.runtime.storage import write_atomically

PathLike = str | os.PathLike[str]
FileIdentity = tuple[int, int]  # device and inode, which are the same through any link or spelling of a path


@dataclass
class _FileUsage:
    """The existing files that one command or call reads, and those that it is going to replace."""

    inputs: set[FileIdentity] = field(default_factory=set)
    outputs: dict[FileIdentity, PathLike] = field(default_factory=dict)


_current_usage: ContextVar[_FileUsage | None] = ContextVar("file_usage", default=None)


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Refuse to replace any file that is read inside this context. A nested context joins the outer one."""
    token = _current_usage.set(_current_usage.get() or _FileUsage())
    try:
        yield
    finally:
        _current_usage.reset(token)


def register_inputs(paths: Iterable[PathLike | None]) -> None:
    """Declare that the enclosing `protect_inputs` context reads `paths`. None and missing files are ignored.

    `read_bytes` and `read_text` call this. A workflow calls it for the files that its worker processes will read.

    Raises:
        UsageError: If one of the files has been declared as an output.
    """
    usage = _current_usage.get()
    if usage is None:
        return
    for path in paths:
        identity = _get_file_identity(path)
        if identity in usage.outputs:
            raise _create_input_error(usage.outputs[identity])
        if identity is not None:
            usage.inputs.add(identity)


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the contents of `path`, or raise `Error` if it has more than `limit` bytes."""
    register_inputs([path])
    with prefix_errors(path), path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size <= limit:
            # A pipe or a device reports no size.
            data = file.read() if stat.S_ISREG(status.st_mode) else file.read(limit + 1)
            if len(data) <= limit:
                return data
        raise Error(f"the file is larger than the limit of {limit / 2**20:g} MiB")


def read_text(path: Path, limit: int) -> str:
    """Return the UTF-8 text of `path`, without any byte-order mark. `limit` is as for `read_bytes`."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise Error(f"{path}, line {line_number}: this is not UTF-8 text; save it as UTF-8") from None


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Check, before any work is done, that every output may be written. None entries are ignored.

    Args:
        outputs: The paths that will be written.
        inputs: The files that will be read, besides those already registered with `protect_inputs`.

    Raises:
        UsageError: If an output is an input or a directory, or two outputs are the same file.
        Error: If an output is read-only, or its directory is not writable.
    """
    with protect_inputs():
        register_inputs(inputs)
        usage = _current_usage.get()
        assert usage is not None
        targets: set[str] = set()
        writable_directories: set[str] = set()
        for output in outputs:
            if output is None or _is_stream(output):
                continue
            if os.path.isdir(output):
                raise UsageError(f"{output}: this is a directory; expected the name of a file to write")
            target = os.path.realpath(output)
            if target in targets:
                raise UsageError(f"{output}: two outputs would be written to this file; choose another name")
            targets.add(target)
            if (identity := _get_file_identity(output)) is not None:
                if identity in usage.inputs:
                    raise _create_input_error(output)
                if not os.stat(output).st_mode & 0o222 or not os.access(output, os.W_OK):
                    raise Error(f"{output}: the file is read-only; make it writable, or choose another name")
                usage.outputs[identity] = output
            if os.path.dirname(target) not in writable_directories:
                _check_parent_directory(output, Path(target))
                writable_directories.add(os.path.dirname(target))


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write `data` to a `path` that the user named, whole or not at all. It raises as `check_outputs` does."""
    with prefix_errors(path):
        check_outputs([path])
        if _is_stream(path):
            Path(path).write_bytes(data)
        else:
            write_atomically(Path(path), data)


class DerivedOutputs:
    """Files whose names gmpitch chose. Constructing this checks them all, so do that before any work.

    Args:
        paths: Every path that may be written.
        inputs: The files that will be read, as for `check_outputs`.
        overwrite: Whether to replace files that gmpitch did not write, or that have changed since.

    Raises:
        UsageError: If a path is such a file and `overwrite` is false; and as `check_outputs` does.
    """

    def __init__(
        self, paths: Sequence[Path], inputs: Iterable[PathLike | None] = (), *, overwrite: bool = False
    ) -> None:
        self._overwrite = overwrite
        self._log = ResumeLog()
        check_outputs(paths, inputs)
        self._checked_versions = {path: describe_file_version(path) for path in paths}
        if not overwrite:
            self._reject_foreign_files(self._checked_versions)

    def is_finished(self, path: Path, origin: str) -> bool:
        """Return whether `path` is unchanged since `write` wrote it with the same `origin`."""
        return self._log.has_origin(path, origin)

    def write(self, path: Path, data: bytes, origin: str = "") -> None:
        """Write `data` to `path`, and record it as gmpitch's output. `origin` identifies what it was computed from."""
        if not self._overwrite and describe_file_version(path) != self._checked_versions.get(path):
            self._reject_foreign_files([path])  # It was created or edited during the run.
        self._log.add_entry(path, data, origin)
        write_bytes(path, data)

    def _reject_foreign_files(self, paths: Iterable[Path]) -> None:
        foreign = [path for path in paths if os.path.isfile(path) and not self._log.is_own_output(path)]
        if foreign:
            others = f" (and {len(foreign) - 1} more)" if len(foreign) > 1 else ""
            raise UsageError(
                f"{foreign[0]}{others}: this file exists, and is not an unchanged output of gmpitch; "
                "choose another output, or pass `overwrite=True` to replace it"
            )


def is_own_output(path: Path) -> bool:
    """Return whether gmpitch wrote `path` as a derived output, and it is unchanged since."""
    return ResumeLog().is_own_output(path)


def write_related_files(named_path: Path, contents: Mapping[Path, bytes], *, overwrite: bool = False) -> None:
    """Write the files of one result, after checking them all.

    Args:
        named_path: The path that the user named. Every other path in `contents` was derived from it.
        contents: The data for each path.
        overwrite: As for `DerivedOutputs`.
    """
    derived_paths = [path for path in contents if path != named_path]
    derived_outputs = DerivedOutputs(derived_paths, overwrite=overwrite)
    if named_path in contents:
        write_bytes(named_path, contents[named_path])
    for path in derived_paths:
        derived_outputs.write(path, contents[path])


def _get_file_identity(path: PathLike | None) -> FileIdentity | None:
    """Return the identity of a regular file, and None for anything else."""
    if path is None or not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _is_stream(path: PathLike) -> bool:
    """Return whether `path` is a pipe or a device, which is written to and not replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _check_parent_directory(output: PathLike, target: Path) -> None:
    directory = next(parent for parent in target.parents if os.path.exists(parent))
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise Error(f"{output}: it cannot be written, since {directory} is not a writable directory")


def _create_input_error(output: PathLike) -> UsageError:
    return UsageError(f"{output}: this output is also an input; choose another name")


def list_builtin_resources(kind: str) -> dict[str, Path]:
    """Return the paths of the shipped "recipes" or "models", according to `kind`, by name."""
    package_directory = Path(__file__).parents[1]
    is_checkout = (package_directory.parent / "setup.cfg").exists() and not (package_directory / kind).exists()
    directory = (package_directory.parent if is_checkout else package_directory) / kind
    paths = directory.rglob("*.yaml" if kind == "recipes" else "*.safetensors")
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in sorted(paths)}
