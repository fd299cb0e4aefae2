"""The serialisation that all Praat objects share: a class name, then a flat sequence of values, as text or binary."""

import codecs
import io
import re
import struct
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.byte_spans import parse_plain_decimals

CHRONOLOGICAL_TEXTGRID = "Praat chronological TextGrid text file"

_BINARY_SIGNATURE = b"ooBinaryFile"
_TEXT_SIGNATURE = "ooTextFile"
_HEADER_BYTES = 100
_UTF16_MARKER = 0xFFFF  # In place of a binary string's length, it announces a length and UTF-16 code units.

# Praat skips `!` comments, and every word that does not start like a value. That is how the long form's labels vanish.
_SKIPPED_TEXT = r'(?:\s++|![^\n]*+|[^\s"<0-9+-]\S*+)*+'
_STRING = re.compile(r'"(?:[^"]++|"")*+"')
_TOKEN = re.compile(rf"{_SKIPPED_TEXT}({_STRING.pattern}(?!\S)|\S*+)")
_COMMENT = re.compile(r"(?<!\S)!.*")
_INTEGER = re.compile(r"[-+]?[0-9]{1,10}(?:\.0*)?")
_FLAG = re.compile("<exists>|<absent>", re.IGNORECASE)
_IS_NUMBER_START = np.isin(np.arange(256), list(b"+-0123456789"))  # by character code
_MAX_NUMBER_LENGTH = 40


class ValueReader(ABC):
    """Reads the values of a Praat object in order. Each method raises `Error` if the next value has another type."""

    @abstractmethod
    def read_real(self) -> float:
        """Return the next value as a float."""

    @abstractmethod
    def read_integer(self, byte_count: int = 4) -> int:
        """Return the next value as an integer, which has `byte_count` bytes in the binary form."""

    @abstractmethod
    def read_string(self, length_byte_count: int = 2) -> str:
        """Return the next value as a string, whose length has `length_byte_count` bytes in the binary form."""

    @abstractmethod
    def read_flag(self) -> bool:
        """Return whether the optional member that follows exists."""

    def read_time_domain(self) -> tuple[float, float]:
        """Return the start and end, in seconds, with which every time-based object begins."""
        start, end = self.read_real(), self.read_real()
        if not -np.inf < start <= end < np.inf:
            raise Error(f"found a start of {start:g} s and an end of {end:g} s; expected finite times, start <= end")
        return start, end


class TextReader(ValueReader):
    """The long, short and chronological text forms."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = _TOKEN.finditer(text)
        self._match = next(self._matches)  # the next token, which is empty at the end of the text

    @property
    def is_exhausted(self) -> bool:
        return not self._match[1]

    def read_real(self) -> float:
        try:
            value = _parse_real(self._match[1])
        except ValueError:
            raise self._create_token_error("a number") from None
        self._match = next(self._matches)
        return value

    def read_integer(self, byte_count: int = 4) -> int:
        return int(float(self._read_token(_INTEGER, "an integer")))

    def read_string(self, length_byte_count: int = 2) -> str:
        return self._read_token(_STRING, "a quoted string, with each inner quote doubled")[1:-1].replace('""', '"')

    def read_flag(self) -> bool:
        return self._read_token(_FLAG, "<exists> or <absent>").lower() == "<exists>"

    def read_remaining_numbers(self) -> np.ndarray:
        """Return all the remaining values, which must be numbers."""
        text = self._text[self._match.start(1) :]
        data = f" {_COMMENT.sub('', text) if '!' in text else text} ".encode("ascii", errors="replace")
        characters = np.frombuffer(data, np.uint8)
        is_space = characters <= ord(" ")
        words = np.flatnonzero(is_space[:-1] != is_space[1:]).reshape(-1, 2)
        starts, ends = words[_IS_NUMBER_START[characters[1:][words[:, 0]]]].T + 1
        numbers = parse_plain_decimals(characters, starts, ends)
        for index in np.flatnonzero(np.isnan(numbers)).tolist():
            token = data[starts[index] : ends[index]].decode()
            try:
                numbers[index] = np.nan if token == "--undefined--" else _parse_real(token)
            except ValueError:
                raise Error(f"found {token[:_MAX_NUMBER_LENGTH]!r}; expected a number") from None
        return numbers

    def _read_token(self, pattern: re.Pattern[str], expected: str) -> str:
        token = self._match[1]
        if not pattern.fullmatch(token):
            raise self._create_token_error(expected)
        self._match = next(self._matches)
        return token

    def _create_token_error(self, expected: str) -> Error:
        if self.is_exhausted:
            return Error(f"the file is truncated: found its end; expected {expected}")
        line_number = self._text.count("\n", 0, self._match.start(1)) + 1
        return Error(f"line {line_number}: found {self._match[1][:_MAX_NUMBER_LENGTH]!r}; expected {expected}")


def _parse_real(token: str) -> float:
    """Parse a decimal number, a fraction or a percentage, or raise `ValueError`."""
    try:
        return float(token)
    except ValueError:
        numerator, denominator = map(float, token.replace("%", "/100").split("/"))
        return numerator / denominator if denominator else np.nan


class BinaryReader(ValueReader):
    """The big-endian binary form."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data, self._offset = data, offset

    def read_bytes(self, byte_count: int) -> bytes:
        """Return the next `byte_count` bytes."""
        start, end = self._offset, self._offset + byte_count
        if not start <= end <= len(self._data):
            raise Error(f"the file is truncated or damaged: {byte_count} bytes are expected at offset {start}")
        self._offset = end
        return self._data[start:end]

    def read_remaining_bytes(self) -> bytes:
        """Return all the bytes that have not been read."""
        return self.read_bytes(len(self._data) - self._offset)

    def read_real(self) -> float:
        return struct.unpack(">d", self.read_bytes(8))[0]

    def read_integer(self, byte_count: int = 4) -> int:
        return int.from_bytes(self.read_bytes(byte_count), "big")

    def read_string(self, length_byte_count: int = 2) -> str:
        length = self.read_integer(length_byte_count)
        if length != _UTF16_MARKER:
            return self.read_bytes(length).decode("latin-1")
        code_units = bytearray()
        for _ in range(self.read_integer(length_byte_count)):  # The length counts characters, not code units.
            code_units += self.read_bytes(2)
            is_high_surrogate = 0xD8 <= code_units[-2] <= 0xDB
            if is_high_surrogate:
                code_units += self.read_bytes(2)
        return code_units.decode("utf-16-be", errors="replace")

    def read_flag(self) -> bool:
        return bool(self.read_integer(1))


class PraatObject(NamedTuple):
    """An object's class and format version, and a reader positioned at its first value."""

    class_name: str
    version: str
    reader: TextReader | BinaryReader


def is_praat_file(data: bytes) -> bool:
    """Return whether `data` starts with the signature of one of Praat's forms, in any encoding."""
    header = data[:_HEADER_BYTES].replace(b"\0", b"").decode("latin-1")
    return data.startswith(_BINARY_SIGNATURE) or _TEXT_SIGNATURE in header or CHRONOLOGICAL_TEXTGRID in header


def open_praat_object(data: bytes) -> PraatObject:
    """Parse the header of a Praat file.

    Args:
        data: The file's contents. Text is UTF-16 if it has that byte-order mark, as Praat writes it, or else UTF-8.

    Raises:
        Error: `data` is in none of Praat's forms.
    """
    if not is_praat_file(data):
        raise Error("this is not a Praat file; expected the text, short text, chronological or binary form")
    reader: TextReader | BinaryReader
    if data.startswith(_BINARY_SIGNATURE):
        reader = BinaryReader(data, len(_BINARY_SIGNATURE))
    else:
        reader = TextReader(_decode_text(data))
        if reader.read_string() == CHRONOLOGICAL_TEXTGRID:
            return PraatObject(CHRONOLOGICAL_TEXTGRID, "", reader)
    class_name, _, version = reader.read_string(1).partition(" ")
    return PraatObject(class_name, version, reader)


def format_text_header(class_name: str) -> str:
    """Return the lines that start the long and short text forms of an object of class `class_name`."""
    return f'File type = "{_TEXT_SIGNATURE}"\nObject class = "{class_name}"\n\n'


def _decode_text(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) else "utf-8-sig"
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise Error(f"line {line_number}: this is not {error.encoding.upper()} text; save it as UTF-8") from None
