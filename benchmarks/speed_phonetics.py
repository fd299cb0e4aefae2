"""Track files, Praat's files, `measure` and note segmentation, each beside a peer."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import note_scenes
import numpy as np
import parselmouth
import soundfile
import swift_f0
from parselmouth.praat import call
from praatio import textgrid
from report import measure_best_seconds, print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.formats.textgrids import Interval, TextGrid, Tier, read_textgrid, serialise_textgrid

HOUR_FRAME_COUNT = 360_000
PHONE_SECONDS = 0.08


def repeat_track(track, frame_count):
    return gmpitch.Track(np.arange(frame_count) / 100, track.f0[np.arange(frame_count) % len(track)])


def write_phone_textgrid(path, seconds):
    boundaries = np.arange(0, seconds, PHONE_SECONDS).round(3).tolist()
    phones = [Interval(start, end, "a") for start, end in pairwise(boundaries)]
    path.write_bytes(serialise_textgrid(TextGrid(0, seconds, [Tier("phones", phones)])))


def compare_calls(label, peer_name, run_gmpitch, run_peer):
    seconds = measure_best_seconds({"gmpitch": run_gmpitch, "peer": run_peer})
    return [label, 1000 * seconds["gmpitch"], peer_name, 1000 * seconds["peer"], seconds["peer"] / seconds["gmpitch"]]


def print_comparisons(rows):
    print_table(["Job", "gmpitch, ms", "Peer", "Peer, ms", "Times as fast"], rows)


def time_track_files(manifest):
    """An hour's track. The baseline is NumPy's text writer and reader."""
    track = repeat_track(gmpitch.load().track(read_recordings(manifest)[0].audio), HOUR_FRAME_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "plain.txt")
        write_plain = partial(np.savetxt, path, np.column_stack([track.times, track.f0]), "%.3f")
        calls = {"NumPy's savetxt and loadtxt": (write_plain, partial(np.loadtxt, path))}
        for suffix in (".csv", ".txt", ".PitchTier", ".Pitch", ".esps", ".f0", ".lf0", ".npy"):
            path = Path(directory, f"track{suffix}")
            calls[suffix] = partial(gmpitch.write_track, track, path), partial(gmpitch.read_track, path, hop=0.01)
        rows = [
            [name, *(1000 * seconds for seconds in measure_best_seconds(dict(enumerate(pair)), 0.2).values())]
            for name, pair in calls.items()
        ]
    print_table(["An hour's track, ms", "write", "read"], rows)


def time_praat_files(manifest):
    """Reading Praat's files into Python values."""
    samples, rate = read_recordings(manifest)[0].read_samples()
    pitch = parselmouth.Sound(np.resize(samples, 120 * rate).astype(float), rate).to_pitch()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "a.TextGrid")
        write_phone_textgrid(path, 3600)
        open_textgrid = partial(textgrid.openTextgrid, str(path), True)
        rows = [compare_calls("An hour's TextGrid", "praatio", partial(read_textgrid, path), open_textgrid)]
        for form in ("text", "short text", "binary"):
            path = str(Path(directory, "a.Pitch"))
            call(pitch, f"Save as {form} file", path)
            calls = partial(gmpitch.read_track, path), lambda path=path: parselmouth.read(path).selected_array
            rows.append(compare_calls(f"Two minutes of Pitch, {form}", "parselmouth", *calls))
    print_comparisons(rows)


def measure_with_praat(paths):
    """Compute the statistics of `measure` as a parselmouth script does."""
    rows = []
    for path in paths:
        pitch = parselmouth.Sound(str(path)).to_pitch(0.01, 60, 500)
        times, f0 = pitch.xs(), pitch.selected_array["frequency"]
        for start, end, label in textgrid.openTextgrid(str(path.with_suffix(".TextGrid")), False).tiers[0].entries:
            voiced_f0 = f0[(times >= start) & (times < end) & (f0 > 0)]
            contour = [pitch.get_value_at_time(start + (end - start) * (index + 0.5) / 5) for index in range(5)]
            summaries = [summarise(voiced_f0) for summarise in (np.median, np.mean, min, max) if len(voiced_f0)]
            rows.append((path.name, label, *contour, *summaries))
    return rows


def time_measure(manifest):
    """Thirty utterances, with an interval every 80 ms."""
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for index, recording in enumerate(read_recordings(manifest)[:30]):
            samples, rate = recording.read_samples()
            paths.append(Path(directory, f"{index}.wav"))
            soundfile.write(paths[-1], samples, rate)
            write_phone_textgrid(paths[-1].with_suffix(".TextGrid"), len(samples) / rate)
        run_peer = partial(measure_with_praat, paths)
        rows = [
            compare_calls(
                f"{run.__name__}, {name}", "parselmouth", partial(run, gmpitch.load(name), directory), run_peer
            )
            for run in (gmpitch.measure, gmpitch.review)
            for name in ("voice", "nccf")
        ]
    print_comparisons(rows)


def time_notes(manifest):
    """Generated songs. The manifest is not used."""
    rng, rate = np.random.default_rng(0), note_scenes.RATE
    songs = [0.1 * note_scenes.generate_song(rng).samples.astype(np.float32) for _ in range(12)]
    model, swift, rows = gmpitch.load(), swift_f0.SwiftF0(threads=1), []
    for label, samples in (("10 s", songs[0]), ("2 minutes", np.concatenate(songs))):
        track, result = model.track(samples, rate), swift.detect(samples, rate)
        run_peer = partial(swift_f0.segment_notes, result)
        rows.append(compare_calls(f"Notes of {label}, from the track", "SwiftF0", track.segment_notes, run_peer))
        calls = (
            lambda samples=samples: model.track(samples, rate).segment_notes(),
            lambda samples=samples: swift_f0.segment_notes(swift.detect(samples, rate)),
        )
        rows.append(compare_calls(f"Notes of {label}, from the audio", "SwiftF0", *calls))
    print_comparisons(rows)


SECTIONS = {"formats": time_track_files, "praat": time_praat_files, "measure": time_measure, "notes": time_notes}
