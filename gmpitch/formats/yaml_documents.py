"""YAML 1.2 to and from plain data.

libyaml parses the text into events. The data is built here, and not by PyYAML, which implements YAML 1.1 (`yes` is
true, `1e-4` a string), forgets line numbers, and applies no limits.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import yaml

from gmpitch.errors import Error, RecipeKey

MAX_DEPTH = 40
MAX_VALUES = 2_000_000  # once aliases are expanded

# The core schema of YAML 1.2, with digit separators.
_SCALAR = re.compile(
    r"(?P<int>[-+]?\d[\d_]*+\Z)"
    r"|(?P<float>[-+]?(?:\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*+)(?:[eE][-+]?\d++)?\Z)"
    r"|(?P<prefixed_int>[-+]?0(?:x[\da-fA-F]+|o[0-7]+|b[01]+)\Z)"
    r"|(?P<special_float>(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))\Z)"
    r"|(?P<bool>(?:true|True|TRUE|false|False|FALSE)\Z)"
    r"|(?P<null>(?:~|null|Null|NULL|)\Z)",
    re.ASCII,
)
_CONVERTERS: dict[str | None, Callable[[str], object]] = {
    "int": lambda text: int(text.replace("_", "")),
    "float": lambda text: float(text.replace("_", "")),
    "prefixed_int": lambda text: int(text, 0),
    "special_float": lambda text: float(text.replace(".", "")),
    "bool": lambda text: text.lower() == "true",
    "null": lambda text: None,
}
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
_CORE_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))}


class Document(NamedTuple):
    """Plain data, and the line (from 1) of each mapping key and each nested collection."""

    data: Any
    line_numbers: dict[RecipeKey, int]


class _SyntaxError(Exception):
    """A problem at an event: `args` holds the event's mark and a description."""


def parse_yaml(text: str, name: str, is_name: Callable[[RecipeKey], bool], root_key: RecipeKey = ()) -> Document:
    """Parse one YAML document. Mapping keys are always strings, as typed.

    Args:
        text: The document.
        name: Its name in messages.
        is_name: Tests whether the scalar at a key is a name. There, 010 and 1.10 stay text, as typed.
        root_key: The key at which the document will be placed.

    Raises:
        Error: With the line, for invalid YAML or a document beyond `MAX_DEPTH` or `MAX_VALUES`.
    """
    try:
        return _DocumentBuilder(text, is_name).build_document(root_key)
    except _SyntaxError as error:
        mark, problem = error.args
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = "this is not valid YAML: " + " ".join(filter(None, [error.problem, error.context]))
        if mark and re.match(r" *\t", "".join(text.splitlines()[mark.line : mark.line + 1])):
            problem = "this is not valid YAML: found a tab; indent with spaces"
        elif "\N{NO-BREAK SPACE}" in text:
            problem += "; it has no-break spaces, which YAML does not count as spaces"
        elif "nesting depth" in problem:  # libyaml looks ahead, so it may reach its own limit first.
            problem = f"it nests more than {MAX_DEPTH} levels deep"
    except (yaml.YAMLError, UnicodeError) as error:
        mark, problem = None, f"this is not valid YAML: {str(error).splitlines()[0]}"
    raise Error(f"{name}, line {mark.line + 1}: {problem}" if mark else f"{name}: {problem}")


class _Anchor(NamedTuple):
    value: Any
    value_count: int
    height: int


class _DocumentBuilder:
    """Builds plain data from the parser's events, by recursive descent."""

    def __init__(self, text: str, is_name: Callable[[RecipeKey], bool]) -> None:
        self._read_event = yaml.CBaseLoader(text).get_event
        self._is_name = is_name
        self._line_numbers: dict[RecipeKey, int] = {}
        self._anchors: dict[str, _Anchor] = {}
        self._value_count = 0
        self._deepest = 0

    def build_document(self, root_key: RecipeKey) -> Document:
        self._read_event()  # the start of the stream
        if isinstance(self._read_event(), yaml.StreamEndEvent):
            return Document(None, {})
        data = self._build_value(self._read_event(), root_key)
        self._read_event()  # the end of the document
        if not isinstance(event := self._read_event(), yaml.StreamEndEvent):
            raise _SyntaxError(event.start_mark, "found a second YAML document; expected one")
        return Document(data, self._line_numbers)

    def _build_value(self, event: Any, key: RecipeKey) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _SyntaxError(event.start_mark, f"*{event.anchor} is not defined, or the alias refers to itself")
            anchor = self._anchors[event.anchor]
            self._count_values(event, anchor.value_count, len(key) + anchor.height)
            return anchor.value
        if event.tag not in _CORE_TAGS:
            raise _SyntaxError(event.start_mark, f"this is not valid YAML: the tag {event.tag!r} is not supported")
        count_before, deepest_before, self._deepest = self._value_count, self._deepest, 0
        self._count_values(event, 1, len(key))
        if isinstance(event, yaml.ScalarEvent):
            value = self._build_scalar(event, key)
        else:
            self._line_numbers.setdefault(key, event.start_mark.line + 1)
            value = self._build_list(key) if isinstance(event, yaml.SequenceStartEvent) else self._build_mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._value_count - count_before, self._deepest - len(key))
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _count_values(self, event: Any, value_count: int, depth: int) -> None:
        self._value_count += value_count
        self._deepest = max(self._deepest, depth)
        if self._value_count > MAX_VALUES:
            problem = f"it holds more than {MAX_VALUES:,} values, once its aliases are expanded"
            raise _SyntaxError(event.start_mark, problem)
        if depth > MAX_DEPTH:
            raise _SyntaxError(event.start_mark, f"it nests more than {MAX_DEPTH} levels deep")

    def _build_scalar(self, event: Any, key: RecipeKey) -> object:
        text = event.value
        is_string = event.tag in _STRING_TAGS or (event.style and event.tag is None)
        if is_string or not (match := _SCALAR.match(text)):
            return text
        try:
            value = _CONVERTERS[match.lastgroup](text)
        except ValueError:
            raise _SyntaxError(event.start_mark, f"the number {text[:20]}... has too many digits") from None
        removes_key = value is None and key and isinstance(key[-1], str)
        is_plain_integer = type(value) is int and str(value) == text
        return text if self._is_name(key) and not removes_key and not is_plain_integer else value

    def _build_list(self, key: RecipeKey) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := self._read_event(), yaml.SequenceEndEvent):
            items.append(self._build_value(event, (*key, len(items))))
        return items

    def _build_mapping(self, key: RecipeKey) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._read_event(), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise _SyntaxError(event.start_mark, "found a list, a mapping or an alias as a key; expected a word")
            if event.value in entries:
                raise _SyntaxError(event.start_mark, f"this is not valid YAML: found duplicate key {event.value!r}")
            self._line_numbers[*key, event.value] = event.start_mark.line + 1
            value = self._build_value(self._read_event(), (*key, event.value))
            if event.value != "<<" or event.style:
                entries[event.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise _SyntaxError(event.start_mark, "expected a mapping, or a list of mappings, to merge")
                for base_key, base_value in base.items():
                    merged.setdefault(base_key, base_value)
        return merged | entries


class _Dumper(yaml.CSafeDumper):
    """Writes no aliases, and quotes each string that `parse_yaml` would read as another type."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _SCALAR, list("+-.0123456789"))


def format_yaml(data: Mapping[str, Any]) -> str:
    """Format plain `data` as YAML, with its keys in order and its innermost collections on one line."""
    return yaml.dump(data, Dumper=_Dumper, default_flow_style=None, width=110, sort_keys=False, allow_unicode=True)
