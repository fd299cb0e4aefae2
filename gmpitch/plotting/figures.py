"""Creating and saving matplotlib figures, without pyplot and without a window."""

import io
from functools import cache
from pathlib import Path
from typing import Any

from gmpitch.errors import UsageError, format_unknown_name
from gmpitch.formats.files import PathLike, write_bytes
from gmpitch.runtime.optional_imports import import_optional

FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
MAX_COLUMN_COUNT = 3000  # Longer sequences are subsampled, since an image has no more pixels across.
_SCREEN_DPI, _PRINT_DPI = 110, 300
# Journals reject the Type 3 fonts that matplotlib embeds by default, and editors need an SVG's text as text.
_VECTOR_SETTINGS = {"pdf.fonttype": 42, "svg.fonttype": "none"}


@cache
def _create_figure_class() -> Any:
    class Figure(import_optional("matplotlib.figure", "plot").Figure):  # type: ignore[misc]
        def _repr_png_(self) -> bytes:
            """Let a notebook display the figure even if pyplot was never imported."""
            buffer = io.BytesIO()
            self.savefig(buffer, format="png")
            return buffer.getvalue()

    return Figure


def create_figure(width: float, height: float, layout: str = "constrained") -> Any:
    """Return an empty figure of `width` by `height` inches, with matplotlib's `layout` engine."""
    return _create_figure_class()(figsize=(width, height), dpi=_SCREEN_DPI, layout=layout)


def escape_text(text: object) -> str:
    """Return `text` as a string that matplotlib does not parse as mathematics."""
    return str(text).encode(errors="replace").decode().replace("$", r"\$")


def save_figure(figure: Any, path: PathLike | None) -> Any:
    """Write `figure` to `path`, unless that is None, and return `figure`.

    Raises:
        UsageError: The extension of `path` is not in `FIGURE_SUFFIXES`.
    """
    if path is None:
        return figure
    suffix = Path(path).suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise UsageError(f"{path}: {format_unknown_name('picture format', suffix, FIGURE_SUFFIXES)}")
    buffer = io.BytesIO()
    with import_optional("matplotlib", "plot").rc_context(_VECTOR_SETTINGS):
        figure.savefig(buffer, format=suffix[1:], dpi=_PRINT_DPI if suffix in (".svg", ".pdf") else "figure")
    write_bytes(path, buffer.getvalue())
    return figure
