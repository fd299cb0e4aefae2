"""`gmpitch evaluate`."""

from typing import Annotated

from typer import Context, Option

import gmpitch
from gmpitch.cli import options
from gmpitch.cli.console import show_progress, write_rows
from gmpitch.formats.files import check_outputs

_TRACKER_OPTIONS = ("rapt", "fmin", "fmax", "beam", "top_k", "reference_hop", "reference_offset")


def run_evaluate(
    context: Context,
    data: options.Data,
    model: Annotated[
        list[str] | None, Option("-m", "--model", metavar="MODEL", help="Repeat it to compare models.")
    ] = None,
    output: options.Output = None,
    rapt: Annotated[bool, Option("--rapt", help="Score RAPT beside them.")] = False,
    fmin: options.Fmin = None,
    fmax: options.Fmax = None,
    beam: options.Beam = None,
    top_k: options.TopK = None,
    reference_hop: Annotated[
        float | None, Option(min=1e-4, metavar="SECONDS", help="The hop of references that have no times.")
    ] = None,
    reference_offset: Annotated[float, Option(metavar="SECONDS", help="The time of their first frame.")] = 0.0,
    jobs: options.Jobs = None,
) -> None:
    """Score trackers against references, or networks by their likelihood on a table.

    On mixtures, two models that each enrol one talker are scored together.
    """
    from gmpitch.model.model import DEFAULT_MODEL_NAME

    check_outputs([output], [data, *(model or ())])
    models = {name: gmpitch.load(name) for name in model or [DEFAULT_MODEL_NAME]}
    with show_progress() as progress:
        if all(loaded_model.components.tracker is None for loaded_model in models.values()):
            options.reject_options(context, _TRACKER_OPTIONS, "a table")
            rows = gmpitch.compare(models, data, progress=progress)
        else:
            rows = gmpitch.evaluate(
                models,
                data,
                rapt=rapt,
                reference_hop=reference_hop,
                reference_offset=reference_offset,
                jobs=jobs,
                progress=progress,
                fmin=fmin,
                fmax=fmax,
                beam=beam,
                top_k=top_k,
            )
    write_rows(rows, output)
