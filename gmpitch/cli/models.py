"""The commands that show and convert models: `show`, `export` and `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gmpitch
from gmpitch.cli.console import print_message, write_result
from gmpitch.formats.files import check_outputs

OutputFile = Annotated[Path, Option("-o", "--output", metavar="FILE", help="Its extension chooses the format.")]


def run_show(
    names: Annotated[
        list[str] | None, Argument(metavar="[MODEL]...", help="Files or shipped names; none lists those.")
    ] = None,
    model: Annotated[
        list[str] | None, Option("-m", "--model", metavar="MODEL", help="The same, as decode takes them.")
    ] = None,
    recipe: Annotated[bool, Option("--recipe", help="Print the recipe, to copy and edit.")] = False,
) -> None:
    """Print a model's graph, its plan and cost for each frame, and its parameters."""
    from gmpitch.formats.builtin import format_builtin_recipes, read_recipe_source

    names = [*(names or ()), *(model or ())]
    if not names:
        write_result(format_builtin_recipes())
    elif recipe:
        write_result("---\n".join(map(read_recipe_source, names)))
    else:
        write_result(gmpitch.load(*names).describe() + "\n")


def run_export(
    model: Annotated[str, Argument(metavar="MODEL", help="A file or a shipped name.")], output: OutputFile
) -> None:
    """Write a model as BIF or XMLBIF (.bif, .xml), a pomegranate HMM (.pt), a recipe with its values (.yaml),
    or a drawing of its graph (.dot, .png, .svg, .pdf)."""
    check_outputs([output], [model])
    gmpitch.export_model(gmpitch.load(model), output)
    print_message(f"Wrote {output}")


def run_import(
    source: Annotated[Path, Argument(metavar="FILE", help="A .bif, .xml or .pt file.")],
    output: OutputFile,
    ignore_ends: Annotated[bool, Option("--ignore-ends", help="Drop a pomegranate HMM's end probabilities.")] = False,
) -> None:
    """Read a BIF or XMLBIF network, or a pomegranate HMM, and write a recipe (.yaml) or a model (.safetensors)."""
    check_outputs([output], [source])
    gmpitch.export_model(gmpitch.import_model(source, ignore_ends=ignore_ends), output)
    print_message(f"Wrote {output}")
