"""`gmpitch decode` for tables of evidence."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmpitch.cli.console import exit_on_failures, print_message, write_result
from gmpitch.errors import Error, UsageError
from gmpitch.formats.files import DerivedOutputs

if TYPE_CHECKING:
    from gmpitch.model.model import Model


def decode_to_file(model: "Model", path: Path, output: Path | None, table_options: dict[str, Any]) -> None:
    """Write the table at `path` with its results to `output` or stdout. `table_options` are for `decode_table`."""
    write_result(_decode_to_csv(model, path, table_options), output)


def decode_to_directory(
    model: "Model", paths: list[Path], directory: Path | None, table_options: dict[str, Any], *, overwrite: bool
) -> None:
    """Write each table of `paths` with its results to `directory`/STEM.csv, continuing past tables that fail."""
    has_distinct_stems = len({path.stem.casefold() for path in paths}) == len(paths)
    if directory is None or not has_distinct_stems or (table_options["plot"] and len(paths) > 1):
        raise UsageError("several tables need -o DIRECTORY, different stems and no --plot")
    output_paths = [directory / f"{path.stem}.csv" for path in paths]
    outputs = DerivedOutputs(output_paths, paths, overwrite=overwrite)
    failures = []
    for path, output_path in zip(paths, output_paths, strict=True):
        try:
            outputs.write(output_path, _decode_to_csv(model, path, table_options).encode())
        except UsageError:
            raise
        except Error as error:
            failures.append(str(error))
            print_message(f"failed: {error}")
    exit_on_failures(failures, f"the rest are in {directory}")


def _decode_to_csv(model: "Model", path: Path, table_options: dict[str, Any]) -> str:
    from gmpitch.workflows.decode_table import decode_table

    if table_options["posteriors"] and table_options["filter"]:
        raise UsageError("choose --posteriors or --filter, not both")
    return decode_table(model, path, print_message, **table_options)
