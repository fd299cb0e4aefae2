"""`gmpitch decode`: its options, and which kind of input each applies to."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import gmpitch
from gmpitch.cli import decode_audio, decode_tables, options
from gmpitch.errors import UsageError
from gmpitch.formats.files import check_outputs


class Frames(StrEnum):
    centred = "centred"
    centered = "centered"
    tiled = "tiled"


class Encoding(StrEnum):
    int16 = "int16"
    int32 = "int32"
    float32 = "float32"


class InputKind(StrEnum):
    RECORDING = "one recording"
    RECORDINGS = "a directory of tracks"
    RAW_SAMPLES = "raw samples"
    TABLES = "a table"


_AUDIO_FILES = (InputKind.RECORDING, InputKind.RECORDINGS)
_AUDIO = (*_AUDIO_FILES, InputKind.RAW_SAMPLES)

# The options that apply to only some kinds of input. With any other kind they are refused, not ignored.
_INPUT_KINDS_BY_OPTION: dict[str, tuple[InputKind, ...]] = {
    "output": (*_AUDIO_FILES, InputKind.TABLES),
    "format": _AUDIO_FILES,
    "hop": _AUDIO_FILES,
    "frames": _AUDIO_FILES,
    "fmin": _AUDIO,
    "fmax": _AUDIO,
    "voicing_bias": _AUDIO,
    "channel": _AUDIO_FILES,
    "enrol": _AUDIO,
    "turns": _AUDIO_FILES,
    "interpolate": _AUDIO_FILES,
    "plot": (InputKind.RECORDING, InputKind.TABLES),
    "reference": (InputKind.RECORDING,),
    "resume": _AUDIO_FILES,
    "scheduler": _AUDIO_FILES,
    "posteriors": (InputKind.TABLES,),
    "filter": (InputKind.TABLES,),
    "best": (InputKind.TABLES,),
    "draws": (InputKind.TABLES,),
    "seed": (InputKind.TABLES,),
    "rate": (InputKind.RAW_SAMPLES,),
    "encoding": (InputKind.RAW_SAMPLES,),
    "lag": (InputKind.RAW_SAMPLES,),
}


def run_decode(
    context: Context,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Audio, directories, manifests, a table, or - for raw samples.")
    ],
    model: options.Models = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE|DIRECTORY", help="Write here instead of to stdout.")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="A track format, such as csv, mirex, pitchtier or npy.")
    ] = None,
    overwrite: options.Overwrite = False,
    hop: Annotated[
        str | None, Option(metavar="SECONDS", help="Between frames, such as 0.01 (the default) or 256/22050.")
    ] = None,
    frames: Annotated[Frames, Option(help="Centred on each hop, or tiled: half a hop later.")] = Frames.centred,
    fmin: options.Fmin = None,
    fmax: options.Fmax = None,
    voicing_bias: options.VoicingBias = 0.0,
    channel: options.Channel = None,
    enrol: options.Enrol = None,
    turns: options.Turns = None,
    confidence: Annotated[bool, Option("--confidence", help="Add the probability that each frame is right.")] = False,
    interpolate: Annotated[
        bool, Option("--interpolate", help="Fill unvoiced gaps, and keep the voicing flags.")
    ] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the track, or a table's posteriors.")] = None,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="A track to draw against (default: STEM.csv).")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Skip files finished with the same model and options.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    beam: options.Beam = None,
    top_k: options.TopK = None,
    posteriors: Annotated[bool, Option("--posteriors", help="Tables: add each state's probability.")] = False,
    filter: Annotated[bool, Option("--filter", help="Tables: the same, given only the frames so far.")] = False,
    best: Annotated[int | None, Option(min=1, metavar="K", help="Tables: give the K best paths.")] = None,
    draws: Annotated[int | None, Option(min=1, metavar="N", help="Tables: add N draws from the posterior.")] = None,
    seed: options.Seed = 0,
    rate: Annotated[int | None, Option(metavar="HZ", help="Raw samples: their rate.")] = None,
    encoding: Annotated[Encoding, Option(help="Raw samples: their type; mono and little-endian.")] = Encoding.int16,
    lag: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Raw samples: the longest that a frame stays undecided.")
    ] = None,
) -> None:
    """Find the likeliest pitch track of recordings, or the likeliest states of a table."""
    is_directory_output = output is not None and (output.endswith(("/", "\\")) or Path(output).is_dir())
    output_path = None if output is None else Path(output)
    check_outputs(
        [plot, None if is_directory_output else output], [*inputs, *(model or ()), *(enrol or ()), turns, reference]
    )
    loaded_model = gmpitch.load(*model or ())
    if loaded_model.components.tracker is None:
        kind = InputKind.TABLES
    else:
        kind = _classify_audio_inputs(inputs, is_directory_output)
    options.reject_options(context, [name for name, kinds in _INPUT_KINDS_BY_OPTION.items() if kind not in kinds], kind)

    search_options: dict[str, Any] = {"confidence": confidence, "beam": beam, "top_k": top_k}
    table_options = {**search_options, "posteriors": posteriors, "filter": filter, "best": best, "plot": plot}
    table_options |= {"draws": draws, "seed": seed}
    track_options = search_options | options.collect_track_options(fmin, fmax, voicing_bias, channel, enrol)
    live_options = {name: value for name, value in track_options.items() if name != "channel"}
    track_options |= {"hop": hop, "frames": frames.value, "turns": turns}
    file_options: dict[str, Any] = {"format": format, "interpolate": interpolate, "overwrite": overwrite}

    if kind is InputKind.TABLES:
        if is_directory_output or len(inputs) > 1:
            decode_tables.decode_to_directory(loaded_model, inputs, output_path, table_options, overwrite=overwrite)
        else:
            decode_tables.decode_to_file(loaded_model, inputs[0], output_path, table_options)
    elif kind is InputKind.RAW_SAMPLES:
        if rate is None or len(inputs) > 1:
            raise UsageError("raw samples on standard input need their --rate, and no other input")
        decode_audio.decode_standard_input(loaded_model.live(rate, lag=lag, **live_options), encoding.value)
    elif kind is InputKind.RECORDING:
        decode_audio.decode_to_file(
            loaded_model, inputs[0], output_path, track_options, plot=plot, reference=reference, **file_options
        )
    else:
        batch_options = {**file_options, "resume": resume, "jobs": jobs, "scheduler": scheduler}
        decode_audio.decode_to_directory(loaded_model, inputs, output_path, track_options | batch_options)


def _classify_audio_inputs(inputs: list[Path], is_directory_output: bool) -> InputKind:
    from gmpitch.formats.manifests import is_recording_list

    if Path("-") in inputs:
        return InputKind.RAW_SAMPLES
    if is_directory_output or len(inputs) > 1 or is_recording_list(inputs[0]):
        return InputKind.RECORDINGS
    return InputKind.RECORDING
