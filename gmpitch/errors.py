"""Exception types, and the context and wording that their messages share.

A message names an option as its Python keyword in backticks, with an equals sign: `channel=N`. The command prints that
as its own flag.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

RecipeKey = tuple[str | int, ...]

_MAX_LISTED_NAMES = 24


class Error(ValueError):
    """Invalid input. The message says what was found and what was expected."""


class UsageError(Error):
    """Options that are invalid whatever the input. The command exits with status 2."""


class FrameError(Error):
    """Invalid evidence in one frame. The code that read the evidence replaces `frame` with a line or a sequence."""

    def __init__(self, frame: int, problem: str) -> None:
        super().__init__(frame, problem)
        self.frame, self.problem = frame, problem

    def __str__(self) -> str:
        return f"frame {self.frame}: {self.problem}"


class RecipeError(Error):
    """An invalid value at `key` of a recipe. The code that read the recipe adds the file and the line."""

    def __init__(self, key: RecipeKey, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.problem}" if self.key else self.problem


class prefix_recipe_key:
    """Re-raises any `Error` from inside this context as a `RecipeError` at or below `key`.

    A recipe enters dozens of these, and `contextmanager` would make that a tenth of the time of loading it.
    """

    def __init__(self, *key: str | int) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RecipeError):
            raise RecipeError((*self._key, *error.key), error.problem) from None
        if isinstance(error, Error):
            raise RecipeError(self._key, str(error)) from None


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Re-raise any `Error` or `OSError` from inside this context as an `Error` that starts with `subject`, if any."""
    try:
        yield
    except Error as error:
        if subject is None or str(error).startswith(str(subject)):
            raise
        error_class = UsageError if isinstance(error, UsageError) else Error
        raise error_class(f"{subject}: {error}") from None
    except OSError as error:
        raise Error(f"{subject}: {error.strerror or error}") from None


def format_unknown_name(kind: str, found: object, valid: Iterable[str]) -> str:
    """Return a message that `found` is not among the `valid` names of a `kind` of thing, with the closest match."""
    from difflib import get_close_matches

    names = list(valid)
    listed = ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")
    expected = f"expected one of: {listed}" if names else "there are none"
    matches = get_close_matches(str(found), names, n=1, cutoff=0.5)
    suggestion = f" (did you mean {matches[0]!r}?)" if matches else ""
    return f"unknown {kind} {found!r}; {expected}{suggestion}"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless the count is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def add_article(noun: str) -> str:
    """Return `noun` after its indefinite article."""
    return f"{'an' if noun.lower().startswith(tuple('aeio')) else 'a'} {noun}"
