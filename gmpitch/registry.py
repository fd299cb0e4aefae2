"""Registries, in which the names that a recipe uses are looked up."""

import pkgutil
from collections.abc import Callable
from typing import Generic, TypeVar

from gmpitch.errors import RecipeError, format_unknown_name
from gmpitch.options import validate_mapping

Entry = TypeVar("Entry")
Decorated = TypeVar("Decorated")


class Registry(Generic[Entry]):
    """The names that one key of a recipe accepts. Installed plug-ins are loaded when a name is not found.

    Args:
        kind: What an entry is called in error messages, such as "feature".
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.entries: dict[str, Entry] = {}
        self._default_locations: dict[str, str] = {}

    def register(self, name: str) -> Callable[[Decorated], Decorated]:
        """Return a decorator that makes a class or function available to recipes under `name`."""

        def add_entry(entry: Decorated) -> Decorated:
            self.entries[name] = entry  # type: ignore[assignment]
            return entry

        return add_entry

    def register_default(self, name: str, location: str) -> None:
        """Import `location`, as `module:attribute`, when a recipe first uses `name` and no plug-in registers it."""
        self._default_locations[name] = location

    def resolve_entry(self, section: object, key: str = "type") -> Entry:
        """Return the entry that `section[key]` names, or raise `RecipeError` with the valid names."""
        values, names = validate_mapping(section), self.entries | self._default_locations
        if key not in values:
            raise RecipeError((), f"the key {key!r} is required; expected one of: {', '.join(names)}")
        name = str(values[key])
        if name not in self.entries:
            _load_plugins()
        if name not in self.entries and name in self._default_locations:
            self.entries[name] = pkgutil.resolve_name(self._default_locations[name])
        if name not in self.entries:
            raise RecipeError((key,), format_unknown_name(self.kind, name, self.entries | self._default_locations))
        return self.entries[name]


def _load_plugins() -> None:
    from importlib.metadata import entry_points

    for plugin in entry_points(group="gmpitch.plugins"):
        plugin.load()
