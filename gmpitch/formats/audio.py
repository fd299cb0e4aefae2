"""Audio files, read in blocks: the whole recording or an error, never a part of it.

libsndfile decodes what has an exact length in its header, and FFmpeg decodes the rest.
"""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from gmpitch.audio import source
from gmpitch.audio.source import (
    MAX_CHANNELS,
    AudioSource,
    convert_to_float32,
    create_array_source,
    validate_sample_rate,
)
from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.audio_ffmpeg import open_with_ffmpeg
from gmpitch.formats.audio_headers import FileContents, check_declared_size, create_truncation_error, find_ogg_links
from gmpitch.formats.files import PathLike, register_inputs

# The files of a directory that are taken as recordings. A file's format is identified from its contents.
AUDIO_SUFFIXES = {
    *(".wav", ".wave", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".nist", ".flac"),
    *(".ogg", ".oga", ".opus", ".mp2", ".mp3", ".aac", ".m4a", ".m4b", ".mka", ".wma", ".amr"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".ogv", ".mpg", ".mpeg", ".mts", ".m2ts"),
}
MAX_HOURS = 100

_UNKNOWN_LENGTH = 2**62  # libsndfile reports at least this many frames if the header gives no length.
_MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")

SoundFileOpener = Callable[[], soundfile.SoundFile]


def open_audio_source(samples: Any, rate: int | None) -> AudioSource:
    """Return the recording at the path `samples`; or, if `samples` is an array, its samples at `rate` Hz."""
    if isinstance(samples, str | os.PathLike):
        return open_audio_file(samples)
    if rate is None:
        raise Error("samples need their sampling rate, as in model.track(samples, 16000)")
    return create_array_source(samples, rate)


def open_audio_file(path: PathLike) -> AudioSource:
    """Open the audio or video at `path`, and check its header. Later damage raises `Error` as blocks are read."""
    register_inputs([path])
    with prefix_errors(path):
        decoded = _select_decoder(Path(path))
        sample_rate = validate_sample_rate(decoded.rate)
        if decoded.channels > MAX_CHANNELS:
            raise Error(f"it has {decoded.channels} channels; expected at most {MAX_CHANNELS}")

    def iterate_blocks() -> Iterator[np.ndarray]:
        with prefix_errors(path):
            frame_count = 0
            for block in decoded.blocks():
                frame_count += len(block)
                _check_duration(frame_count, sample_rate)
                yield convert_to_float32(block)

    return AudioSource(iterate_blocks, sample_rate, decoded.channels, str(path))


def serialise_wav(samples: np.ndarray, sample_rate: int) -> bytes:
    """Return `samples` as a 16-bit WAV file at `sample_rate` Hz, scaled to peak just below full scale."""
    data = io.BytesIO()
    soundfile.write(data, samples * (0.9 / (abs(samples).max(initial=0) or 1)), sample_rate, format="WAV")
    return data.getvalue()


def _select_decoder(path: Path) -> AudioSource:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Error("this is not a regular file")
    if status.st_size == 0:
        raise Error("the file is empty")
    with path.open("rb") as file:
        contents = FileContents(file)
        has_undeclared_audio = check_declared_size(contents)
        ogg_links = find_ogg_links(contents) if contents[:4] == b"OggS" else []
        # libsndfile only estimates an MP3's length, and its decoder prints warnings even while opening one.
        may_be_mpeg = _MPEG_START.match(contents[:3]) or path.suffix.lower() == ".mp3"
    if not has_undeclared_audio and not may_be_mpeg:
        openers: list[SoundFileOpener] = [partial(_open_ogg_link, path, link) for link in ogg_links]
        if len(openers) <= 1:  # As bytes, a name that is not UTF-8 reaches libsndfile unchanged.
            openers = [partial(soundfile.SoundFile, path if os.name == "nt" else os.fsencode(path))]
        if (decoded := _open_with_libsndfile(openers)) is not None:
            return decoded
    if len(ogg_links) > 1:
        raise Error("it is a chain of Ogg streams that are not all Vorbis or Opus; split it")
    return open_with_ffmpeg(path, ignore_declared_size=has_undeclared_audio)


def _open_ogg_link(path: Path, link: slice) -> soundfile.SoundFile:
    with path.open("rb") as file:
        file.seek(link.start)
        return soundfile.SoundFile(io.BytesIO(file.read(link.stop - link.start)))


def _open_with_libsndfile(openers: Sequence[SoundFileOpener]) -> AudioSource | None:
    """Return the concatenation of the parts that `openers` open, or None unless libsndfile knows their lengths."""
    layouts = set()
    for open_part in openers:
        try:
            part = open_part()
        except (soundfile.SoundFileError, TypeError):  # TypeError: the suffix .raw asks for a sample rate.
            return None
        with part:
            if part.frames >= _UNKNOWN_LENGTH or part.subtype.startswith(("MPEG", "ALAC")):
                return None
            _check_duration(part.frames, part.samplerate)
            layouts.add((part.samplerate, part.channels))
    if len(layouts) > 1:
        raise Error("its sample rate or channel count changes part-way; split it")

    def iterate_blocks() -> Iterator[np.ndarray]:
        for open_part in openers:
            yield from _read_blocks(open_part)

    return AudioSource(iterate_blocks, *layouts.pop())


def _read_blocks(open_part: SoundFileOpener) -> Iterator[np.ndarray]:
    try:
        with open_part() as file:
            frame_count = 0
            while len(block := file.read(source.BLOCK_SECONDS * file.samplerate, "float32", always_2d=True)):
                frame_count += len(block)
                yield block
            if frame_count < file.frames:
                seconds, declared_seconds = frame_count / file.samplerate, file.frames / file.samplerate
                raise create_truncation_error(f"it ends at {seconds:.2f} s of {declared_seconds:.2f} s")
    except soundfile.SoundFileError as error:
        raise Error(f"the file is truncated or damaged ({getattr(error, 'error_string', error)})") from None


def _check_duration(frame_count: int, sample_rate: int) -> None:
    if frame_count > MAX_HOURS * 3600 * sample_rate:
        raise Error(f"it is longer than the limit of {MAX_HOURS} hours")
