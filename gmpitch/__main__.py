"""The `gmpitch` process: the command, with the interpreter's start-up and shutdown cut short."""

import atexit
import gc
import os
import sys
from contextlib import suppress

# Imports create long-lived objects. At the default of 700 allocations, scanning them slows a short command by 20%.
_GARBAGE_COLLECTION_THRESHOLD = 200_000


def run_process() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    gc.set_threshold(_GARBAGE_COLLECTION_THRESHOLD)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding them reads every installed package's metadata.
    statuses: list[int] = []
    atexit.register(_skip_teardown, statuses)  # Handlers run in reverse order, so those of every import precede it.
    from gmpitch.cli.main import main

    try:
        main()
    except SystemExit as request:
        if isinstance(request.code, int):
            statuses.append(request.code)
        raise


def _skip_teardown(statuses: list[int]) -> None:
    """End the process without destroying its objects and libraries, if the command has given an exit status."""
    if statuses:
        with suppress(OSError, ValueError, AttributeError):  # The interpreter deals with a broken or closed stream.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])


if __name__ == "__main__":
    run_process()
