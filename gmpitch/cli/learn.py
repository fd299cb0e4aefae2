"""`gmpitch learn`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gmpitch
from gmpitch.cli import options
from gmpitch.cli.console import print_message, show_progress
from gmpitch.errors import UsageError
from gmpitch.formats.files import check_outputs


def run_learn(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A recipe file or a shipped name.")],
    data: options.Data,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    dev: Annotated[Path | None, Option(metavar="DATA", help="Data to tune on (default: a part of DATA).")] = None,
    speaker: options.Speakers = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from this model.")] = None,
    noise: Annotated[Path | None, Option(metavar="DATA", help="Recorded noises, for augmentation.")] = None,
    ambience: Annotated[Path | None, Option(metavar="DATA", help="Environmental sounds, for scenes.")] = None,
    music: Annotated[Path | None, Option(metavar="DATA", help="Accompaniment, for scenes.")] = None,
    rooms: Annotated[Path | None, Option(metavar="DATA", help="Room impulse responses, for scenes.")] = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a recipe to data. After an interruption, the same command resumes neural training."""
    from gmpitch.formats.audio import AUDIO_SUFFIXES

    if output.suffix.lower() in {*AUDIO_SUFFIXES, ".csv", ".yaml", ".yml"}:
        raise UsageError(f"{output}: expected a name for a model, such as {output.with_suffix('.safetensors')}")
    check_outputs([output], [recipe, data, dev, noise, ambience, music, rooms, init])
    with show_progress() as progress:
        model = gmpitch.learn(
            recipe,
            data,
            dev=dev,
            speakers=speaker or (),
            settings=_parse_settings(settings or ()),
            init=init,
            noise=noise,
            ambience=ambience,
            music=music,
            rooms=rooms,
            seed=seed,
            checkpoint=output.with_name(output.name + ".checkpoint"),
            scheduler=scheduler,
            progress=progress,
        )
    model.save(output)
    print_message(f"Wrote {output}")


def _parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    from gmpitch.formats.recipes import parse_setting

    settings = {}
    for key, value in map(parse_setting, assignments):
        if key in settings:
            raise UsageError(f"found --set {key} twice; expected each key once")
        settings[key] = value
    return settings
