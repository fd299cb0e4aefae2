"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from gmpitch.errors import UsageError

Models = Annotated[
    list[str] | None,
    Option(
        "-m",
        "--model",
        metavar="MODEL",
        help="A model file, recipe or shipped name (default: voice). Two enrol a pair.",
    ),
]
Output = Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Write to this file instead of stdout.")]
OutputDirectory = Annotated[
    Path, Option("-o", "--output", metavar="DIRECTORY", help="Where the files and their manifest go.")
]
Speakers = Annotated[
    list[str] | None, Option("--speaker", metavar="NAME", help="A speaker of the manifest; repeatable.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Let output names that gmpitch derives replace files that it did not write.")
]
Recordings = Annotated[list[Path], Argument(metavar="INPUT...", help="Recordings, directories or manifests.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A manifest, a directory of recordings, or a table.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Processes to use (default: every core).")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
Fmin = Annotated[float | None, Option(metavar="HZ", help="The lowest pitch to consider.")]
Fmax = Annotated[float | None, Option(metavar="HZ", help="The highest pitch to consider.")]
VoicingBias = Annotated[
    float, Option(metavar="NATS", help="In favour of voiced: fewer missed frames, more false ones.")
]
Enrol = Annotated[
    list[Path] | None, Option(metavar="FILE", help="two-voices: ten seconds of one talker; give it for each.")
]
Turns = Annotated[Path | None, Option(metavar="FILE", help="two-voices: who speaks when, as RTTM or a TextGrid.")]
Channel = Annotated[str | None, Option(metavar="N|each", help="The channel to track, from 1, or each of them.")]
Beam = Annotated[float | None, Option(min=0, metavar="NATS", help="Prune states this far below the best.")]
TopK = Annotated[int | None, Option(min=1, metavar="K", help="Keep only this many states in each frame.")]
By = Annotated[str, Option(metavar="rapt|MODEL", help="What labels recordings that have no reference or laryngograph.")]


def parse_channel(text: str | None) -> int | str | None:
    """Convert the value of `--channel` to the `channel` argument of `Model.track`."""
    if text is None or text == "each":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise UsageError(f"found --channel {text}; expected a number from 1 up, or `each`")
    return int(text)


def collect_track_options(
    fmin: float | None, fmax: float | None, voicing_bias: float, channel: str | None, enrol: list[Path] | None
) -> dict[str, Any]:
    """Return the options of these names as keyword arguments of `Model.track`."""
    pitch_options = {"fmin": fmin, "fmax": fmax, "voicing_bias": voicing_bias}
    return {**pitch_options, "channel": parse_channel(channel), "enrol": enrol or None}


def reject_options(context: Context, names: Iterable[str], input_kind: str) -> None:
    """Raise `UsageError` if the command line gives one of the parameters `names`, which `input_kind` cannot use."""
    for name in names:
        source = context.get_parameter_source(name)
        if source is not None and source.name == "COMMANDLINE":
            raise UsageError(f"--{name.replace('_', '-')} does not apply to {input_kind}")
