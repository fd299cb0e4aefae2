"""Results go to stdout or a file; progress and messages go to stderr."""

import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from gmpitch.formats.files import write_bytes
from gmpitch.progress import Progress

_FIRST_LINE_DELAY_SECONDS = 2
_LINE_INTERVAL_SECONDS = 15
_BAR_INTERVAL_SECONDS = 0.1
_IRREGULAR_FLAGS = {"speakers": "--speaker", "levels": "--level", "settings": "--set", "hop": "--reference-hop"}

_command_flags: list[str] = []


def set_command_flags(flags: Iterable[str]) -> None:
    """Set the `flags` of the running command, which messages then name instead of the Python keywords."""
    _command_flags[:] = flags


def print_message(message: str) -> None:
    """Print one line to stderr."""
    print(_format_message(message), file=sys.stderr, flush=True)


def _format_message(message: str) -> str:
    """Name flags instead of keywords, and escape the bytes of a file name that is not UTF-8."""
    return replace_keywords_with_flags(message, _command_flags).encode(errors="backslashreplace").decode()


def replace_keywords_with_flags(message: str, flags: Collection[str]) -> str:
    """Rewrite each `name=value` in backticks as `--name value`, if that flag is among `flags`.

    `name=True` and `name=` become the bare flag.
    """

    def replace_keyword(match: re.Match[str]) -> str:
        flag = "--" + match["name"].replace("_", "-")
        value = match["value"].strip('"')
        for candidate in (flag, _IRREGULAR_FLAGS.get(match["name"], flag)):
            if candidate in flags:
                return candidate if value in ("", "True") else f"{candidate} {value}"
        return match[0]

    return re.sub(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`", replace_keyword, message)


class _LineProgress(Progress):
    """For a log or a pipe: a plain line at intervals."""

    def __init__(self) -> None:
        self._next_line_time = time.monotonic() + _FIRST_LINE_DELAY_SECONDS

    def update(self, task: str, done: float, total: float | None, status: str = "") -> None:
        if time.monotonic() > self._next_line_time:
            amount = f"{done / total:.0%}" if total else f"{done:g}"
            self.note(f"{task}: {amount} {status}".rstrip())

    def note(self, message: str) -> None:
        print_message(message)
        self._next_line_time = time.monotonic() + _LINE_INTERVAL_SECONDS


class _BarProgress(Progress):
    """For a terminal: one bar, for the current task. It has no refresh thread, since workers are forked."""

    def __init__(self) -> None:
        from rich import console, progress

        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._task = ""
        self._task_id = self.display.add_task("", total=None, status="")
        self._next_refresh_time = 0.0

    def update(self, task: str, done: float, total: float | None, status: str = "") -> None:
        if task != self._task:
            self.display.remove_task(self._task_id)
            self._task = task
            self._task_id = self.display.add_task(task, total=total, status=status)
        if time.monotonic() > self._next_refresh_time:
            self.display.update(self._task_id, completed=done, total=total, status=status, refresh=True)
            self._next_refresh_time = time.monotonic() + _BAR_INTERVAL_SECONDS

    def note(self, message: str) -> None:
        self.display.console.print(_format_message(message), markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar if stderr is a terminal, and prints lines otherwise."""
    if not sys.stderr.isatty():
        yield _LineProgress()
        return
    progress = _BarProgress()
    with progress.display:
        yield progress


def write_result(result: str | bytes, output: Path | None = None) -> None:
    """Write `result` to the file `output`, or to stdout if that is None."""
    data = result.encode(errors="surrogateescape") if isinstance(result, str) else result
    if output is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        write_bytes(output, data)


def write_rows(
    rows: Sequence[Mapping[str, Any]], output: Path | None, *, significant_digits: int | None = None
) -> None:
    """Write `rows` as aligned columns if they go to a terminal, and as CSV to `output` or a pipe.

    Floats keep a fixed number of decimals, or `significant_digits`.
    """
    if output is None and sys.stdout.isatty():
        _print_aligned_rows(rows, f".{significant_digits}g" if significant_digits else ".2f")
        return
    from gmpitch.formats.tables import format_table

    spec = f".{significant_digits}g" if significant_digits else ".4f"
    cells = [
        [float(format(value, spec)) if isinstance(value, float) else value for value in row.values()] for row in rows
    ]
    write_result(format_table(list(rows[0]), cells), output)


def _print_aligned_rows(rows: Sequence[Mapping[str, Any]], float_format: str) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name, value in rows[0].items():
        table.add_column(name, justify="left" if isinstance(value, str) else "right", overflow="fold")
    for row in rows:
        table.add_row(
            *(format(value, float_format) if isinstance(value, float) else str(value) for value in row.values())
        )
    Console(markup=False, emoji=False, highlight=False).print(table)


def exit_on_failures(failures: Sequence[str], summary: str) -> None:
    """If there are `failures`, print their count and the `summary` of the other inputs, and exit with status 1."""
    if failures:
        print_message(f"gmpitch: {len(failures)} of the inputs failed, as listed above; {summary}")
        raise typer.Exit(1)
