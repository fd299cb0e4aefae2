"""The commands that make data: `label`, `mix`, `sample` and `example`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gmpitch
from gmpitch.cli import options
from gmpitch.cli.console import print_message, show_progress, write_result
from gmpitch.errors import UsageError
from gmpitch.formats.files import check_outputs


def run_label(
    inputs: options.Recordings,
    output: options.OutputDirectory,
    by: options.By = "rapt",
    overwrite: options.Overwrite = False,
) -> None:
    """Write the labels that learn would use: from a reference, a laryngograph, or else the audio."""
    with show_progress() as progress:
        manifest = gmpitch.label(inputs, output, by=by, overwrite=overwrite, progress=progress)
    print_message(f"Wrote {manifest}")


def run_mix(
    data: Annotated[
        Path, Argument(metavar="DATA", help="A manifest with a speaker column, or a directory for each speaker.")
    ],
    output: options.OutputDirectory,
    speaker: options.Speakers = None,
    ratio: Annotated[float, Option(metavar="DB", help="The first speaker's level above the second's.")] = 0.0,
    count: Annotated[int, Option(min=1, metavar="N", help="How many mixtures to make.")] = 20,
    by: options.By = "rapt",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write mixtures of two speakers, with a reference for each talker."""
    speakers = speaker or ()
    with show_progress() as progress:
        manifest = gmpitch.mix(
            data, output, speakers, ratio=ratio, count=count, by=by, seed=seed, overwrite=overwrite, progress=progress
        )
    print_message(f"Wrote {manifest}")


def run_sample(
    model: Annotated[str, Argument(metavar="MODEL", help="A model, or a recipe that gives every parameter.")],
    output: options.Output = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The length of each sequence: 100, or that of the inputs.")
    ] = None,
    sequences: Annotated[int, Option(min=1, metavar="N", help="The number of sequences.")] = 1,
    inputs: Annotated[
        Path | None, Option(metavar="TABLE", help="The values of the model's inputs; each of its sequences is used.")
    ] = None,
    hide: Annotated[list[str] | None, Option(metavar="VARIABLE", help="Leave this variable out; repeatable.")] = None,
    seed: options.Seed = 0,
) -> None:
    """Draw a table of evidence from a model."""
    from gmpitch.workflows.sample_table import sample_table

    check_outputs([output], [model, inputs])
    write_result(sample_table(gmpitch.load(model), frames, sequences, inputs, hide or (), seed), output)


def run_example(
    output: Annotated[Path, Argument(metavar="FILE", help="The WAV file to write.")] = Path("example.wav"),
    talkers: Annotated[int, Option(min=1, max=2, metavar="N", help="One voice, or two at once.")] = 1,
    melody: Annotated[bool, Option("--melody", help="A sung phrase instead of speech.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE even if gmpitch did not write it.")] = False,
) -> None:
    """Generate a short recording to try the other commands on."""
    from gmpitch.formats.audio import serialise_wav
    from gmpitch.formats.files import DerivedOutputs

    if output.suffix.lower() != ".wav":
        raise UsageError(f"{output}: expected the name of a .wav file")
    if melody and talkers > 1:
        raise UsageError(f"found --melody with --talkers {talkers}; expected one talker for a melody")
    # FILE is easily mistaken for an input, so it is protected as a derived path is.
    outputs = DerivedOutputs([output], overwrite=overwrite)
    samples, sample_rate, _ = gmpitch.example_melody() if melody else gmpitch.example_voice(talkers=talkers)
    outputs.write(output, serialise_wav(samples, sample_rate))
    print_message(f"Wrote {output}")
