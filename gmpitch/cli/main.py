"""The command group and its exit status: 0 if all is done, 1 if an input failed, 2 for wrong usage."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import gmpitch
from gmpitch.cli import analyse, data, decode, evaluate, learn, measure, models, plot
from gmpitch.cli.console import print_message, set_command_flags
from gmpitch.errors import Error, UsageError
from gmpitch.formats.files import protect_inputs

_COMMANDS: dict[str, Any] = {
    "decode": decode.run_decode,
    "learn": learn.run_learn,
    "evaluate": evaluate.run_evaluate,
    "estimates": analyse.run_estimates,
    "forecast": analyse.run_forecast,
    "residuals": analyse.run_residuals,
    "measure": measure.run_measure,
    "review": measure.run_review,
    "plot": plot.run_plot,
    "label": data.run_label,
    "mix": data.run_mix,
    "sample": data.run_sample,
    "example": data.run_example,
    "show": models.run_show,
    "export": models.run_export,
    "import": models.run_import,
}


class _StrictCommand(TyperCommand):
    """Refuses a repeated option that takes one value, of which the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [parameter for parameter in self.params if parameter.param_type_name == "option"]
        set_command_flags(flag for option in options for flag in option.opts)
        _, _, given_parameters = self.make_parser(ctx).parse_args(list(args))
        counts = Counter(parameter.name for parameter in given_parameters)
        for option in options:
            if counts[option.name] > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise UsageError(f"found {max(option.opts, key=len)} {counts[option.name]} times; expected it once")
        return super().parse_args(ctx, args)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gmpitch {gmpitch.__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Track pitch, and learn and query dynamic Bayesian networks that are declared in YAML recipes."""


def create_app(command_names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """Build the `gmpitch` command with the subcommands in `command_names`."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_declare_global_options)
    for name in command_names:
        function = _COMMANDS[name]
        # By default the list of commands would cut each summary off at the end of one line.
        app.command(name, cls=_StrictCommand, short_help=(function.__doc__ or "").partition("\n\n")[0])(function)
    return app


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if sys.stderr.isatty():
        logging.getLogger("gmpitch").addHandler(logging.StreamHandler())
        logging.getLogger("gmpitch").setLevel(logging.INFO)
    try:
        with protect_inputs():
            create_app(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)(prog_name="gmpitch")
    except (Error, OSError, MemoryError) as error:
        message = "there is not enough memory for this" if isinstance(error, MemoryError) else str(error)
        print_message(f"gmpitch: {' '.join(message.splitlines())}")
        if isinstance(error, OSError):  # Flushing stdout at exit would fail again, with a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2 if isinstance(error, UsageError) else 1)
