"""Manifests and directories of recordings."""

import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gmpitch
from gmpitch.formats.manifests import derive_output_paths, read_recordings


def create_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_a_manifest_from_a_spreadsheet():
    text = '\ufeffMy recordings;;\r\nAudio;Speaker;fmin\r\n;;\r\nday 1\\a.wav;"=Ann; [2]";62,5\r\n\r\nb.wav;007;\r\n'
    Path("m.csv").write_bytes(text.encode())
    rows = [(recording.audio, recording.speaker, recording.fmin) for recording in read_recordings("m.csv")]
    assert rows == [(Path("day 1/a.wav"), "=Ann; [2]", 62.5), (Path("b.wav"), "007", None)]


def test_a_laryngograph_is_a_channel_or_a_file():
    Path("m.csv").write_text("audio,egg\na.wav,1\nb.wav,2.0\nc.wav,c.egg\nd.wav,NA\n")
    rows = [(recording.egg, recording.channel) for recording in read_recordings("m.csv")]
    assert rows == [(1, 2), (2, 1), (Path("c.egg"), None), (None, None)]


def test_composed_and_decomposed_names_are_one_speaker():
    composed, decomposed = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
    create_files(f"corpus/{decomposed}/a.wav")
    Path("m.csv").write_text(f"audio,speaker\na.wav,{composed}\nb.wav,{decomposed}\n", encoding="utf-8")
    assert [recording.speaker for recording in read_recordings(["corpus", "m.csv"])] == 3 * [composed]


def test_a_directory_lists_video_and_finds_references():
    create_files("c/ann/a.WAV", "c/ann/a.PitchTier", "c/b.mkv", "c/b.txt", "c/c.avi", "c/d.m4v", "c/._d.wav")
    rows = [(recording.name.as_posix(), recording.speaker, recording.references) for recording in read_recordings("c")]
    assert rows == [
        ("b.mkv", "", ()),
        ("c.avi", "", ()),
        ("d.m4v", "", ()),
        ("ann/a.WAV", "ann", (Path("c/ann/a.PitchTier"),)),
    ]


def test_linked_directories_are_followed_once(tmp_path):
    create_files("c/real/a.wav", "elsewhere/b.wav", "unrelated.wav")
    Path("c/alias").symlink_to("real")
    Path("c/linked").symlink_to(tmp_path / "elsewhere")
    Path("c/real/parent").symlink_to(tmp_path)
    Path("c/self").symlink_to("self")
    Path("elsewhere/cycle").symlink_to(tmp_path / "elsewhere")
    assert [recording.name.as_posix() for recording in read_recordings("c")] == ["linked/b.wav", "real/a.wav"]


def test_outputs_stay_inside_their_directory_and_do_not_collide():
    create_files("lists/m.csv")
    Path("lists/m.csv").write_text("audio\n../x/a.1.wav\n../y/a.wav\n")
    recordings = read_recordings("lists/m.csv")
    assert derive_output_paths(recordings, Path("out"), ".csv") == [Path("out/x/a.1.csv"), Path("out/y/a.csv")]
    with pytest.raises(gmpitch.Error, match="would both be written"):
        derive_output_paths(read_recordings(["a.wav", "A.flac"]), Path("out"), ".csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("audio,channel\na.wav,1.5\n", "line 2.*whole number"),
        ("audio,fmin\na.wav,-3\n", "line 2.*above 0"),
        ("audio,speaker\n,ann\n", "line 2.*path of a file"),
        ("file\na.wav\n", "`audio` column"),
        ("audio\n", "no recordings"),
    ],
)
def test_an_invalid_manifest_is_refused(text, message):
    Path("m.csv").write_text(text)
    with pytest.raises(gmpitch.Error, match=f"^m.csv.*{message}"):
        read_recordings("m.csv")


COLUMNS = ["audio", "reference", "reference_2", "egg", "speaker", "channel", "fmin", "hop", "offset"]
CELLS = st.sampled_from(["", "a.wav", "/", ".", "..", "~", "~x", "\0", "²", "1", "0", "1e999", "-inf", '"', 5000 * "9"])


@settings(max_examples=60)
@given(
    columns=st.lists(st.sampled_from(COLUMNS), max_size=4),
    rows=st.lists(st.lists(CELLS | st.text(max_size=4), min_size=1, max_size=5), max_size=4),
    delimiter=st.sampled_from(",;\t"),
)
def test_any_manifest_gives_recordings_or_an_error(tmp_path_factory, columns, rows, delimiter):
    path, directory = tmp_path_factory.getbasetemp() / "fuzzed.csv", tmp_path_factory.getbasetemp() / "tracks"
    path.write_text("\n".join(map(delimiter.join, [["audio", *columns], *rows])), encoding="utf-8")
    try:
        outputs = derive_output_paths(read_recordings(path), directory, ".csv")
    except gmpitch.Error as error:
        assert str(path) in str(error) or "would both be written" in str(error)
    else:
        assert all(output.is_relative_to(directory) and ".." not in output.parts for output in outputs)
