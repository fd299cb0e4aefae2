"""Audio decoded by FFmpeg, through PyAV: MP3, AAC, video, and any file whose header gives no usable length."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.audio import source
from gmpitch.audio.source import AudioSource
from gmpitch.errors import Error
from gmpitch.formats.audio_headers import create_truncation_error

# FFmpeg's names. None of these demuxers opens another file or a URL, as those of playlists do.
_ALLOWED_CONTAINERS = "aac,aiff,amr,asf,au,avi,caf,flac,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav"
# These are read in packets of a fixed size, so the last packet of a complete file is flagged as incomplete too.
_UNFRAMED_CONTAINERS = ("aiff", "au", "caf", "nistsphere", "w64", "wav")
# In a Xing header, bit 0 of the flags says that the count is present.
_MP3_FRAME_COUNT = re.compile(rb"(?s)\0(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f]|VBRI\0\x01.{8})(.{4})")
_MP3_MAX_FRAME_BYTES = 2**11
_MP3_TAG = re.compile(rb"ID3|TAG|APETAGEX")


def open_with_ffmpeg(path: Path, *, ignore_declared_size: bool = False) -> AudioSource:
    """Open the first audio stream of `path`. With `ignore_declared_size`, a WAV file is read to its end."""
    with _open_container(path, ignore_declared_size) as container:
        first_frame = next(_decode_frames(container, path), None)
        if first_frame is None:
            raise Error("its audio stream is empty")
        sample_rate, channel_count = first_frame.sample_rate, len(first_frame.layout.channels)

    def iterate_blocks() -> Iterator[np.ndarray]:
        import av

        resampler = av.AudioResampler(format="flt", frame_size=source.BLOCK_SECONDS * sample_rate)
        with _open_container(path, ignore_declared_size) as container:
            for frame in chain(_decode_frames(container, path), [None]):
                if frame and (frame.sample_rate, len(frame.layout.channels)) != (sample_rate, channel_count):
                    raise Error("its sample rate or channel count changes part-way; split it")
                for block in resampler.resample(frame):
                    yield block.to_ndarray().reshape(-1, channel_count)

    return AudioSource(iterate_blocks, sample_rate, channel_count)


@contextmanager
def _open_container(path: Path, ignore_declared_size: bool) -> Iterator[Any]:
    try:
        import av
    except ImportError as error:
        raise Error(f"reading this file needs PyAV ({error}); install it with: pip install av") from None
    options = {"format_whitelist": _ALLOWED_CONTAINERS, "protocol_whitelist": "none"}
    if ignore_declared_size:
        options["ignore_length"] = "1"
    # Opened by descriptor, the file has no name for FFmpeg to guess a format from, or to encode.
    with open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as file:
        try:
            container = av.open(file, "r", container_options=options)
        except (av.FFmpegError, OSError, UnicodeError):
            raise Error("this is not audio in a supported format, or it is truncated or damaged") from None
        with container:
            if not container.streams.audio:
                raise Error("it has no audio stream")
            if container.streams.audio[0].codec_context is None:
                raise Error("its audio codec is not supported")
            try:
                yield container
            except av.FFmpegError as error:
                raise Error(f"the file is truncated or damaged ({error.strerror})") from None


def _decode_frames(container: Any, path: Path) -> Iterator[Any]:
    """Yield every frame of the first audio stream, raising `Error` where the file is incomplete."""
    stream = container.streams.audio[0]
    if container.format.name == "mp3":
        yield from _decode_mp3_frames(container, stream, path)
        return
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    sample_count = 0
    for packet in container.demux():
        if packet.is_corrupt and container.format.name not in _UNFRAMED_CONTAINERS:
            raise create_truncation_error("a packet is incomplete")
        if packet.stream.index == stream.index:
            for frame in packet.decode():
                sample_count += frame.samples
                yield frame
    if container.format.name == "flac" and sample_count < (stream.duration or 0):
        raise create_truncation_error()


def _decode_mp3_frames(container: Any, stream: Any, path: Path) -> Iterator[Any]:
    """MP3 has no container, so tags reach the decoder, and a cut shows only in the frames' count and size."""
    import av

    sizes_by_header: dict[bytes, int] = {}  # The first three bytes of a frame determine its size.
    frame_count = declared_frame_count = 0
    sync_bytes = b""
    is_last_frame_short = False
    invalid_offset = None
    for packet in container.demux(stream):
        data = bytes(packet)
        if sync_bytes and _MP3_TAG.match(data) and (frame_start := data.find(sync_bytes)) > 0:
            data = data[frame_start:]  # The tags between two joined files come in one packet with the next frame.
            packet = av.Packet(data)
        try:
            frames = stream.codec_context.decode(packet)
        except av.InvalidDataError:
            if frame_count:
                invalid_offset = invalid_offset or packet.pos  # It is only a trailing tag unless audio follows.
            frames = []
        if frames and invalid_offset is not None:
            raise Error(f"the file is damaged: there is no MP3 frame at byte {invalid_offset}")
        if data[:1] == b"\xff" and invalid_offset is None:
            if not frame_count:
                sync_bytes = data[:2]
                declared_frame_count = _read_mp3_frame_count(path, packet.pos or 0)
            frame_count += 1
            is_last_frame_short = len(data) < sizes_by_header.setdefault(data[:3], len(data))
        yield from frames
    if is_last_frame_short or frame_count < declared_frame_count - 1:  # Some encoders count the header's own frame.
        raise create_truncation_error()


def _read_mp3_frame_count(path: Path, first_frame_offset: int) -> int:
    """Return the frame count in the Xing or VBRI header before the first audio frame; 0 if there is none."""
    with path.open("rb") as file:
        start = file.seek(max(first_frame_offset - _MP3_MAX_FRAME_BYTES, 0))
        match = _MP3_FRAME_COUNT.search(file.read(first_frame_offset - start))
    return int.from_bytes(match[1], "big") if match else 0
