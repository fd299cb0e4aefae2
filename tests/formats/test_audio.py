"""Every documented container and codec: whole, cut in half, and written to a pipe."""

import io
import os
import struct
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
from containers import encode_audio
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate
from signals import generate_speech

import gmpitch
from gmpitch.formats.audio import open_audio_file

SAMPLE_RATE = 48000
SAMPLES = generate_speech(seconds=2, rate=SAMPLE_RATE)[0]
SAMPLES *= 0.8 / abs(SAMPLES).max()
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}

# The container, the audio codec, the video codec and the muxer's options.
ENCODINGS = {
    "wav": ("wav", "pcm_s16le", None, None),
    "float.wav": ("wav", "pcm_f32le", None, None),
    "mp3.wav": ("wav", "libmp3lame", None, None),
    "rf64": ("wav", "pcm_s24le", None, {"rf64": "always"}),
    "w64": ("w64", "pcm_s16le", None, None),
    "aiff": ("aiff", "pcm_s16be", None, None),
    "au": ("au", "pcm_s16be", None, None),
    "caf": ("caf", "pcm_s16le", None, None),
    "flac": ("flac", "flac", None, None),
    "opus": ("ogg", "libopus", None, None),
    "flac.oga": ("ogg", "flac", None, None),
    "mp2": ("mp2", "mp2", None, None),
    "mp3": ("mp3", "libmp3lame", None, None),
    "aac": ("adts", "aac", None, None),
    "m4a": ("ipod", "aac", None, None),
    "alac.m4a": ("ipod", "alac", None, None),
    "wma": ("asf", "wmav2", None, None),
    "mp4": ("mp4", "aac", "mpeg4", None),
    "fragmented.mp4": ("mp4", "aac", "mpeg4", FRAGMENTED),
    "mov": ("mov", "pcm_s16le", "mpeg4", None),
    "mkv": ("matroska", "aac", "mpeg4", None),
    "webm": ("webm", "libopus", "libvpx", None),
    "avi": ("avi", "libmp3lame", "mpeg4", None),
    "mpg": ("mpeg", "mp2", "mpeg1video", None),
    "mts": ("mpegts", "ac3", "mpeg2video", None),
}
NEEDS_SEEKING = ("m4a", "alac.m4a", "mp4", "mov")
PIPED = [name for name in ENCODINGS if name not in NEEDS_SEEKING]
LIBSNDFILE_FORMATS = ["wav", "wavex", "rf64", "w64", "aiff", "au", "caf", "nist", "flac", "ogg", "mp3"]


@cache
def encode(name, to_pipe=False, quality=None):
    container, codec, video_codec, options = ENCODINGS[name]
    return encode_audio(
        SAMPLES,
        SAMPLE_RATE,
        container,
        codec,
        video_codec=video_codec,
        options=options,
        to_pipe=to_pipe,
        quality=quality,
    )


@cache
def encode_with_libsndfile(name, sample_rate=SAMPLE_RATE):
    soundfile.write(file := io.BytesIO(), SAMPLES, sample_rate, format=name)
    return file.getvalue()


def read_samples(data, name="audio.bin"):
    Path(name).write_bytes(data)
    return open_audio_file(name).read_all_samples()


def assert_holds_speech(samples, copy_count=1):
    """A lossy codec may add its delay and padding, of up to 50 ms."""
    assert len(samples) / SAMPLE_RATE == pytest.approx(2 * copy_count, abs=0.05 * copy_count)
    last_copy = samples[-len(SAMPLES) - 2400 :]
    assert correlate(last_copy, SAMPLES).max() / np.linalg.norm(last_copy) / np.linalg.norm(SAMPLES) > 0.95


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_whole_file_is_read_and_half_of_it_is_refused(name, capfd):
    data = encode(name)
    assert_holds_speech(read_samples(data, f"whole.{name}"))
    # Some containers declare no length, so a cut exactly between two frames would leave a valid file.
    with pytest.raises(gmpitch.Error, match=f"^cut.{name}: .*truncated"):
        read_samples(data[: len(data) // 2 + 7], f"cut.{name}")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", LIBSNDFILE_FORMATS)
def test_a_file_from_libsndfile_is_read_and_half_of_it_is_refused(name):
    data = encode_with_libsndfile(name)
    assert_holds_speech(read_samples(data))
    with pytest.raises(gmpitch.Error, match=r"^audio.bin: .*truncated"):
        read_samples(data[: len(data) // 2])


@pytest.mark.parametrize("name", PIPED)
def test_a_file_written_to_a_pipe_is_read(name):
    assert_holds_speech(read_samples(encode(name, to_pipe=True)))


@pytest.mark.parametrize("name", ["flac", "opus", "mp2", "mp3", "aac", "mkv", "webm", "fragmented.mp4", "mts"])
def test_a_piped_file_that_ends_inside_a_frame_is_refused(name):
    data = encode(name, to_pipe=True)
    with pytest.raises(gmpitch.Error, match="truncated"):
        read_samples(data[: len(data) // 2 + 7])


def test_an_amr_file_is_read_unless_it_ends_inside_a_frame():
    data = b"#!AMR\n" + 100 * (b"\x3c" + bytes(range(31)))  # 20 ms frames at 12.2 kbit/s (RFC 4867)
    assert len(read_samples(data)) == 2 * 8000
    with pytest.raises(gmpitch.Error, match="truncated"):
        read_samples(data[: len(data) // 2])


def create_id3_tag(picture_size):
    body = b"\0image/jpeg\0\3\0" + np.random.default_rng(0).bytes(picture_size)
    frame = b"APIC" + struct.pack(">IH", len(body), 0) + body
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 0x7F for shift in (21, 14, 7, 0)) + frame


@pytest.mark.parametrize("prefix", [b"", create_id3_tag(200_000)], ids=["bare", "cover art"])
@pytest.mark.parametrize("suffix", [b"", b"TAGcaf\xe9".ljust(128, b"\0"), bytes(3000)], ids=["bare", "ID3v1", "zeros"])
def test_a_variable_bit_rate_mp3_without_a_length_header_is_read(prefix, suffix):
    data = encode("mp3", to_pipe=True, quality=2)
    assert b"Xing" not in data
    assert_holds_speech(read_samples(prefix + data[data.index(b"\xff\xfb") :] + suffix))


def test_an_mp3_cut_between_frames_is_refused_by_its_length_header():
    with pytest.raises(gmpitch.Error, match="truncated"):
        read_samples(encode("mp3")[: -20 * 192])  # the size of a frame at 64 kbit/s


def test_a_long_mp3_prints_nothing(capfd):
    data = encode_audio(np.tile(SAMPLES[::3], 12), 16000, "mp3", "libmp3lame", quality=4)
    assert len(read_samples(data, "long.mp3")) / 16000 == pytest.approx(24, abs=0.05)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["mp3", "opus", "aac"])
@pytest.mark.parametrize("to_pipe", [False, True])
def test_joined_streams_are_read_in_full(name, to_pipe):
    assert_holds_speech(read_samples(2 * encode(name, to_pipe)), copy_count=2)


def test_a_chained_ogg_file_is_read_unless_a_link_is_cut_or_has_another_rate():
    vorbis = encode_with_libsndfile("ogg")
    assert len(read_samples(vorbis + encode("opus"))) == 2 * len(SAMPLES)
    with pytest.raises(gmpitch.Error, match=r"truncated|damaged"):
        read_samples(vorbis[: len(vorbis) // 2] + encode("opus"))
    with pytest.raises(gmpitch.Error, match="sample rate or channel count changes"):
        read_samples(vorbis + encode_with_libsndfile("ogg", 16000))


@pytest.mark.parametrize("name", ["wav", "aiff", "flac", "nist"])
def test_joined_files_with_a_declared_length_are_refused(name):
    with pytest.raises(gmpitch.Error, match="joined end to end"):
        read_samples(2 * encode_with_libsndfile(name))


@pytest.mark.parametrize("declared_size", [0, 1000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_file_with_an_unfinished_header_is_read_to_its_end(declared_size):
    data = encode_with_libsndfile("wav")
    np.testing.assert_array_equal(
        read_samples(data[:40] + struct.pack("<I", declared_size) + data[44:]), read_samples(data)
    )


def test_tags_in_a_wav_file_are_not_audio_and_do_not_hide_a_cut():
    data = encode_with_libsndfile("wav")
    comment = b"INFOICMT" + struct.pack("<I", 20_000) + 20_000 * b"\xe9"
    tags = b"LIST" + struct.pack("<I", len(comment)) + comment
    tagged = data[:36] + tags + data[36:] + tags
    assert len(read_samples(tagged)) == len(SAMPLES)
    assert len(read_samples(data[:36] + tags + b"data" + bytes(4) + data[44:])) == len(SAMPLES)
    with pytest.raises(gmpitch.Error, match="truncated"):
        read_samples(tagged[: len(tagged) // 2])


def test_channels_keep_their_order_through_ffmpeg():
    Path("stereo.m4a").write_bytes(encode_audio(np.column_stack([0 * SAMPLES, SAMPLES]), SAMPLE_RATE, "ipod", "alac"))
    source = open_audio_file("stereo.m4a")
    assert not source.read_all_samples(1).any()
    np.testing.assert_allclose(source.read_all_samples(2), SAMPLES, atol=1e-4)


def test_a_video_gives_the_same_track_as_its_samples(nccf):
    Path("talk.mov").write_bytes(encode("mov"))
    np.testing.assert_allclose(nccf.track("talk.mov").f0, nccf.track(SAMPLES, SAMPLE_RATE).f0, rtol=1e-3)


@pytest.mark.parametrize(
    "playlist",
    [
        b"ffconcat version 1.0\nfile other.wav\n",
        b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_does_not_open_another_file(playlist):
    Path("other.wav").write_bytes(encode("wav"))
    with pytest.raises(gmpitch.Error, match="not audio"):
        read_samples(playlist, "list.m4a")


def test_wav_and_flac_need_no_pyav(monkeypatch):
    wav, flac, m4a = encode("wav"), encode("flac"), encode("m4a")
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(read_samples(wav)) == len(read_samples(flac)) == len(SAMPLES)
    with pytest.raises(gmpitch.Error, match="pip install av"):
        read_samples(m4a)


@pytest.mark.parametrize("name", ["wav", "m4a"])
def test_a_file_name_need_not_be_utf_8(name):
    assert_holds_speech(read_samples(encode(name), os.fsdecode(b"caf\xe9.") + name))


@pytest.mark.parametrize(
    ("data", "message"), [(b"Dear diary", "not audio"), (b"", "empty"), (None, "No such file")], ids=str
)
def test_what_is_not_audio_is_refused(nccf, data, message):
    if data is not None:
        Path("a.wav").write_bytes(data)
    with pytest.raises(gmpitch.Error, match=f"^a.wav: .*{message}"):
        nccf.track("a.wav")


@settings(max_examples=60)
@given(
    name=st.sampled_from(sorted(ENCODINGS)),
    offset=st.integers(0, 120) | st.integers(0, 8000),
    replacement=st.binary(min_size=1, max_size=4),
)
def test_a_damaged_file_gives_samples_or_an_error(tmp_path_factory, name, offset, replacement):
    data = encode(name)
    path = tmp_path_factory.getbasetemp() / "damaged"
    try:
        samples = read_samples(data[:offset] + replacement + data[offset + len(replacement) :], path)
    except gmpitch.Error as error:
        assert str(error).startswith(str(path))
    else:
        assert np.isfinite(samples).all()
