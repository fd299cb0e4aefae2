"""`gmpitch plot`: a figure of one recording's tracks."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import gmpitch
from gmpitch.cli import options
from gmpitch.errors import UsageError
from gmpitch.formats.files import check_outputs


class AxisUnit(StrEnum):
    hz = "hz"
    semitones = "semitones"
    notes = "notes"


def run_plot(
    context: Context,
    audio: Annotated[Path, Argument(metavar="AUDIO", help="The recording.")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="A PDF, SVG, PNG or JPEG file.")],
    track: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]FILE", help="A track to draw, instead of tracking the recording; repeatable."),
    ] = None,
    model: options.Models = None,
    reference: Annotated[Path | None, Option(metavar="FILE", help="Mark the errors against this track.")] = None,
    textgrid: Annotated[Path | None, Option(metavar="FILE", help="Draw this TextGrid's tiers beneath.")] = None,
    tier: Annotated[
        list[str] | None, Option(metavar="NAME", help="A tier to draw (default TextGrid: STEM.TextGrid); repeatable.")
    ] = None,
    start: Annotated[float | None, Option(metavar="SECONDS", help="The start of the time window.")] = None,
    end: Annotated[float | None, Option(metavar="SECONDS", help="The end of the time window.")] = None,
    fmin: Annotated[float | None, Option(metavar="HZ", help="The bottom of the frequency axis.")] = None,
    fmax: Annotated[float | None, Option(metavar="HZ", help="The top of the frequency axis.")] = None,
    unit: Annotated[AxisUnit, Option(help="The frequency axis. Semitones are relative to 100 Hz.")] = AxisUnit.hz,
    notes: Annotated[bool, Option("--notes", help="Draw the first track's notes over it.")] = False,
    spectrogram: Annotated[bool, Option(help="Whether to draw the spectrogram behind the tracks.")] = True,
    title: Annotated[str | None, Option(metavar="TEXT", help="By default, the recording's name.")] = None,
    size: Annotated[tuple[float, float] | None, Option(metavar="WIDTH HEIGHT", help="In inches.")] = None,
    channel: options.Channel = None,
    voicing_bias: options.VoicingBias = 0.0,
    enrol: options.Enrol = None,
    turns: options.Turns = None,
) -> None:
    """Draw a recording's pitch over its spectrogram, with TextGrid tiers beneath."""
    if track:
        options.reject_options(context, ["model", "voicing_bias", "enrol", "turns"], "the files of --track")
    if tier and textgrid is None:
        textgrid = audio.with_suffix(".TextGrid")
    paths = _parse_track_arguments(track or [])
    check_outputs([output], [audio, reference, textgrid, *paths.values(), *(model or ()), *(enrol or ()), turns])
    tracks = {name: gmpitch.read_track(path) for name, path in paths.items()}
    track_options = options.collect_track_options(None, None, voicing_bias, channel, enrol)
    tracks = tracks or {"": gmpitch.load(*model or ()).track(audio, turns=turns, **track_options)}
    first_columns = next(iter(tracks.values())).split_columns()
    gmpitch.plot_track(
        tracks,
        audio if spectrogram else None,
        reference=reference,
        channel=track_options["channel"],
        start=start,
        end=end,
        fmin=fmin,
        fmax=fmax,
        unit=unit.value,
        textgrid=textgrid,
        tier=tier,
        notes=[note for column in first_columns for note in column.segment_notes()] if notes else (),
        title=title,
        size=size,
        path=output,
    )


def _parse_track_arguments(arguments: list[str]) -> dict[str, Path]:
    """Return each `--track` file by its name. Without NAME=, one of several is named by its path."""
    paths: dict[str, Path] = {}
    for argument in arguments:
        name, separator, path = argument.partition("=")
        if not separator or Path(argument).is_file():
            name, path = argument if len(arguments) > 1 else "", argument
        if name in paths:
            raise UsageError(f"found two tracks named {name!r}; expected a different name for each")
        paths[name] = Path(path)
    return paths
