"""Import of the dependencies that an extra installs."""

import importlib
from types import ModuleType

from gmpitch.errors import Error


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise `Error` with the command that installs gmpitch's `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(
            f"this needs {module} ({error}); install it from a checkout of gmpitch with: pip install '.[{extra}]'"
        ) from None
