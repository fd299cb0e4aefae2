"""`gmpitch measure` and `gmpitch review`: tables of the pitch of a corpus."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import gmpitch
from gmpitch.cli import options
from gmpitch.cli.console import exit_on_failures, print_message, show_progress, write_result
from gmpitch.errors import UsageError, format_count
from gmpitch.formats.files import check_outputs

if TYPE_CHECKING:
    from gmpitch.workflows.measure_intervals import Measurements

_PRAAT_SUFFIXES = (".textgrid", ".pitch", ".pitchtier")

TrackDirectory = Annotated[
    Path | None, Option(metavar="DIRECTORY", help="Where the corrected tracks are, if not beside the audio.")
]
Retrack = Annotated[bool, Option("--retrack", help="Ignore corrected tracks.")]


class Unit(StrEnum):
    hz = "hz"
    semitones = "semitones"
    erb = "erb"
    z = "z"


def run_measure(
    inputs: options.Recordings,
    model: options.Models = None,
    output: options.Output = None,
    tier: Annotated[
        list[str] | None, Option(metavar="NAME", help="A tier to measure; repeatable, and one for each channel.")
    ] = None,
    context: Annotated[
        list[str] | None, Option(metavar="TIER", help="Add this tier's label as a column; repeatable.")
    ] = None,
    match: Annotated[str, Option(metavar="REGEX", help="Keep the intervals whose whole label matches.")] = ".+",
    points: Annotated[int, Option(min=0, metavar="N", help="Evenly spaced points to read F0 at.")] = 5,
    unit: Annotated[Unit, Option(help="Semitones and z are relative to each speaker.")] = Unit.hz,
    min_frames: Annotated[int, Option(min=1, metavar="N", help="With fewer voiced frames, statistics are NA.")] = 3,
    textgrids: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Where the TextGrids are, if not beside the audio.")
    ] = None,
    tracks: TrackDirectory = None,
    retrack: Retrack = False,
    fmin: options.Fmin = None,
    fmax: options.Fmax = None,
    voicing_bias: options.VoicingBias = 0.0,
    channel: options.Channel = None,
    enrol: options.Enrol = None,
    jobs: options.Jobs = None,
) -> None:
    """Tabulate the pitch of each labelled interval or point in the recordings' TextGrids."""
    _check_table_output(output, [*inputs, *(model or ()), *(enrol or ())])
    with show_progress() as progress:
        table = gmpitch.measure(
            gmpitch.load(*model or ()),
            inputs,
            tier=tier,
            context=context,
            match=match,
            points=points,
            unit=unit.value,
            min_frames=min_frames,
            textgrids=textgrids,
            tracks=tracks,
            retrack=retrack,
            jobs=jobs,
            progress=progress,
            **options.collect_track_options(fmin, fmax, voicing_bias, channel, enrol),
        )
    _write_table(table, output, "interval")


def run_review(
    inputs: options.Recordings,
    model: options.Models = None,
    output: options.Output = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Keep only the N most suspect spans.")] = None,
    textgrid_output: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Also write each recording's STEM.review.TextGrid here.")
    ] = None,
    overwrite: options.Overwrite = False,
    tracks: TrackDirectory = None,
    retrack: Retrack = False,
    fmin: options.Fmin = None,
    fmax: options.Fmax = None,
    voicing_bias: options.VoicingBias = 0.0,
    channel: options.Channel = None,
    enrol: options.Enrol = None,
    jobs: options.Jobs = None,
) -> None:
    """List the spans most worth checking: low confidence, octave jumps, and pitch far from the speaker's range."""
    _check_table_output(output, [*inputs, *(model or ()), *(enrol or ())])
    with show_progress() as progress:
        table = gmpitch.review(
            gmpitch.load(*model or ()),
            inputs,
            count=count,
            textgrid_output=textgrid_output,
            tracks=tracks,
            retrack=retrack,
            overwrite=overwrite,
            jobs=jobs,
            progress=progress,
            **options.collect_track_options(fmin, fmax, voicing_bias, channel, enrol),
        )
    _write_table(table, output, "suspect span")


def _check_table_output(output: Path | None, inputs: list[Path | str]) -> None:
    if output is not None and output.suffix.lower() in _PRAAT_SUFFIXES:
        raise UsageError(f"{output}: the result is a table; expected a name such as pitch.csv")
    check_outputs([output], inputs)


def _write_table(table: "Measurements", output: Path | None, row_noun: str) -> None:
    """Write the rows, unless there are none because of failures, and exit with status 1 if any recording failed."""
    from gmpitch.formats.tables import format_table

    if table.rows or not table.failures:
        write_result(format_table(table.columns, table.rows), output)
    exit_on_failures(table.failures, f"the rest gave {format_count(len(table.rows), 'row')}")
    print_message(format_count(len(table.rows), row_noun))
