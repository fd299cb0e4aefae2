"""Structural checks of audio containers, for the damage that neither libsndfile nor FFmpeg reports.

Both libraries decode a truncated WAV, AIFF, SPHERE, Ogg or Matroska file up to the cut, without an error.
"""

import os
import re
import struct
from typing import Any, BinaryIO, NamedTuple

from gmpitch.errors import Error

_SEARCH_BLOCK_BYTES = 2**18
_MAX_CHUNK_COUNT = 10_000
_MAX_UNDECLARED_BYTES = 2**14  # More than this after the audio, unless it is a chunk or a tag, is more audio.
_MEDIA_BOXES = (b"mdat", b"moof", b"moov")
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
_PACK_START_CODE = b"\0\0\x01\xba"
_TRANSPORT_STREAM_LAYOUTS = ((0, 188), (4, 192))  # the offset of the sync byte "G" in a packet, and its size
_OGG_HEADER_LENGTH = 27
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = 0x02, 0x04


class FileContents:
    """Slicing and searching of an open binary `file`. Unlike a memory map, it keeps no pages resident."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, byte_range: slice) -> bytes:
        start, stop, step = byte_range.indices(self._size)
        self._file.seek(start)
        return self._file.read(max(stop - start, 0))[::step]

    def find(self, pattern: bytes, start: int) -> int:
        """Return the offset of the first `pattern` from `start` on, or -1."""
        if self[start : start + len(pattern)] == pattern:
            return start
        for block_start in range(start, self._size, _SEARCH_BLOCK_BYTES):
            index = self[block_start : block_start + _SEARCH_BLOCK_BYTES + len(pattern)].find(pattern)
            if index >= 0:
                return block_start + index
        return -1

    def unpack(self, struct_format: str, offset: int) -> tuple[Any, ...]:
        """Return the fields of `struct_format` at `offset`, or raise `Error` if the file ends before them."""
        length = struct.calcsize(struct_format)
        if offset + length > self._size:
            raise create_truncation_error("it ends inside a header")
        return struct.unpack(struct_format, self[offset : offset + length])


class _ChunkLayout(NamedTuple):
    first_offset: int
    header_format: str  # for `struct`: the chunk's identifier and size
    audio_id: bytes
    alignment: int
    size_includes_header: bool = False


_CHUNK_LAYOUTS = {
    b"RIFF": _ChunkLayout(12, "<4sI", b"data", 2),
    b"RF64": _ChunkLayout(12, "<4sI", b"data", 2),
    b"RIFX": _ChunkLayout(12, ">4sI", b"data", 2),
    b"FORM": _ChunkLayout(12, ">4sI", b"SSND", 2),
    b"riff": _ChunkLayout(40, "<4s12xQ", b"data", 8, size_includes_header=True),  # Wave64
    b"caff": _ChunkLayout(8, ">4sQ", b"data", 1),
}


def create_truncation_error(detail: str = "it ends before the audio that it declares") -> Error:
    """Return the error for a file that was cut short, with the `detail` that shows it."""
    return Error(f"the file is truncated: {detail}")


def check_declared_size(contents: FileContents) -> bool:
    """Compare the sizes that the container in `contents` declares with the size of the file.

    Returns:
        Whether audio continues past the declared size, as it does when the writer could not finish the header.

    Raises:
        Error: If the file is truncated, or is several files joined end to end.
    """
    if contents[:4] == b"fLaC" and contents.find(b"fLaC\0\0\0\x22", 4) >= 0:
        raise _create_concatenation_error()
    if _find_container_end(contents) > len(contents):
        raise create_truncation_error()
    extent = _find_audio_extent(contents)
    if extent is None:
        return False
    start, size = extent
    end = start + size
    if size == 0 or _is_placeholder_size(size):
        is_aiff = contents[:4] == b"FORM"  # libsndfile reads it to the end.
        return end < len(contents) and not is_aiff and not _starts_with_metadata(contents, end)
    if end > len(contents) + 1:  # Some writers count a padding byte that they do not write.
        raise create_truncation_error()
    if contents[end : end + 5].lstrip(b"\0")[:4] == contents[:4] and contents[8:12] != b"AVI ":
        raise _create_concatenation_error()
    has_long_tail = len(contents) - end > _MAX_UNDECLARED_BYTES and any(contents[end : end + _MAX_UNDECLARED_BYTES])
    return has_long_tail and contents[8:12] == b"WAVE" and not _starts_with_metadata(contents, end)


def find_ogg_links(contents: FileContents) -> list[slice]:
    """Return the byte range of each link of the chained Ogg `contents` (RFC 3533). An ordinary file has one link.

    Raises:
        Error: If a stream lacks its last page.
    """
    links = []
    open_streams: set[bytes] = set()
    link_start = offset = 0
    while 0 <= offset <= len(contents) - _OGG_HEADER_LENGTH:
        header = contents[offset : offset + _OGG_HEADER_LENGTH]
        flags, serial_number, segment_count = header[5], header[14:18], header[26]
        body_start = offset + _OGG_HEADER_LENGTH + segment_count
        page_end = body_start + sum(contents[body_start - segment_count : body_start])
        if page_end > len(contents) or (flags & _OGG_FIRST_PAGE and serial_number in open_streams):
            raise create_truncation_error("an Ogg page or stream is incomplete")
        if flags & _OGG_FIRST_PAGE:
            link_start = link_start if open_streams else offset
            open_streams.add(serial_number)
        if flags & _OGG_LAST_PAGE and serial_number in open_streams:
            open_streams.remove(serial_number)
            if not open_streams:
                links.append(slice(link_start, page_end))
        offset = contents.find(b"OggS\0", page_end)
        if open_streams and offset > page_end:
            raise Error(f"the file is damaged: there is no Ogg page at byte {page_end}")
    if open_streams or not links:
        raise create_truncation_error("its Ogg stream has no last page")
    return links


def _find_container_end(contents: FileContents) -> int:
    """Return the offset at which the last element of an MP4, Matroska or MPEG file should end; otherwise 0."""
    if contents[4:8] == b"ftyp":
        return _find_last_box_end(contents)
    if contents[:4] == b"\x1a\x45\xdf\xa3":
        return _find_last_element_end(contents)
    if contents[:4] == _PACK_START_CODE:
        return _find_last_pack_end(contents)
    for sync_offset, packet_size in _TRANSPORT_STREAM_LAYOUTS:
        if contents[sync_offset : 8 * packet_size : packet_size] == b"G" * 8:
            return len(contents) + -len(contents) % packet_size
    return 0


def _find_last_box_end(contents: FileContents) -> int:
    """Walk the top-level boxes of ISO/IEC 14496-12, up to any trailer that a phone has appended."""
    offset = 0
    while re.fullmatch(rb"[ -~]{4}", contents[offset + 4 : offset + 8]):
        size = int.from_bytes(contents[offset : offset + 4], "big")
        if size == 1:
            size = int.from_bytes(contents[offset + 8 : offset + 16], "big")
        if size < 8 or (offset + size > len(contents) and contents[offset + 4 : offset + 8] not in _MEDIA_BOXES):
            break
        offset += size
    return offset


def _find_last_element_end(contents: FileContents) -> int:
    """Walk the EBML elements of RFC 8794. One of unknown size, as a live recorder writes, is entered."""
    offset = 0
    while (element_id := contents[offset : offset + 4]) >= b"\x10":
        offset += 9 - element_id[0].bit_length()  # The leading zero bits give the length of an identifier or a size.
        size_length = 9 - contents.unpack("B", offset)[0].bit_length()
        unknown_size = 2 ** (7 * size_length) - 1
        size = int.from_bytes(contents[offset : offset + size_length], "big") & unknown_size
        offset += size_length
        if size != unknown_size:
            offset += size
            if element_id == _MATROSKA_SEGMENT_ID:
                break
    return offset


def _find_last_pack_end(contents: FileContents) -> int:
    """Walk the packets of the last pack of an MPEG program stream (ISO/IEC 13818-1)."""
    tail_start = max(len(contents) - _SEARCH_BLOCK_BYTES, 0)
    offset = tail_start + contents[tail_start:].rfind(_PACK_START_CODE)
    is_mpeg_2 = contents.unpack("B", offset + 4)[0] >> 6 == 1
    offset += 14 + (contents.unpack("B", offset + 13)[0] & 7) if is_mpeg_2 else 12
    while re.fullmatch(rb"\0\0\x01[\xbb-\xff]", contents[offset : offset + 4]):
        offset += 6 + contents.unpack(">H", offset + 4)[0]
    return offset


def _find_audio_extent(contents: FileContents) -> tuple[int, int] | None:
    """Return the offset and the declared size of the audio, in bytes; None if the header gives none."""
    magic = contents[:4]
    if contents[8:12] == b"AVI ":
        return 8, contents.unpack("<I", 4)[0]
    if magic in _CHUNK_LAYOUTS:
        return _find_audio_chunk(contents, _CHUNK_LAYOUTS[magic])
    if magic == b".snd":
        return contents.unpack(">II", 4)
    if magic == b"\x30\x26\xb2\x75":  # ASF: the data object follows the header object.
        start = contents.unpack("<Q", 16)[0]
        return start, contents.unpack("<Q", start + 16)[0]
    return _find_sphere_extent(contents[:4096]) if magic == b"NIST" else None


def _find_audio_chunk(contents: FileContents, layout: _ChunkLayout) -> tuple[int, int] | None:
    header_length = struct.calcsize(layout.header_format)
    offset = layout.first_offset
    for _ in range(_MAX_CHUNK_COUNT):
        if offset + header_length > len(contents):
            break
        chunk_id, size = contents.unpack(layout.header_format, offset)
        offset += header_length
        if layout.size_includes_header:
            size = max(size - header_length, 0)
        if chunk_id == layout.audio_id:
            if contents[:4] == b"RF64":  # The 64-bit size is in the first chunk.
                size = contents.unpack("<Q", 28)[0]
            return offset, size
        offset += size + -size % layout.alignment
    return None


def _find_sphere_extent(header: bytes) -> tuple[int, int] | None:
    """Compressed SPHERE has no extent: its header gives the size after decoding."""
    header_length = re.match(rb"NIST_1A\s+(\d{1,9})\s", header)
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -(?:i|s1) (\d{1,18})\s", header)}
    if not header_length or b"embedded-" in header or b"sample_count" not in fields:
        return None
    size = fields[b"sample_count"] * fields.get(b"channel_count", 1) * fields.get(b"sample_n_bytes", 1)
    return int(header_length[1]), size


def _is_placeholder_size(size: int) -> bool:
    """A program that writes to a pipe cannot return to the header, and leaves a value near a limit of its field."""
    return size >= 2**62 or any(abs(size - limit) <= 2**16 for limit in (0x7F000000, 2**31, 2**32))


def _starts_with_metadata(contents: FileContents, offset: int) -> bool:
    """Return whether an ID3 or APE tag, or a chunk that fits in the file, starts at `offset` or after a pad byte."""
    match = re.match(rb"(?s)\0?(?:ID3|TAG|APETAGEX|[ -~]{4}(....))", contents[offset : offset + 9])
    if match is None:
        return False
    return match[1] is None or int.from_bytes(match[1], "little") <= len(contents) - offset


def _create_concatenation_error() -> Error:
    return Error("it holds several audio files joined end to end, of which only the first is declared; split it")
