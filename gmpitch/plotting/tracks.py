"""The figure of pitch tracks, with a spectrogram, a reference, notes and TextGrid tiers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.errors import UsageError, prefix_errors
from gmpitch.formats.audio import open_audio_source
from gmpitch.formats.files import PathLike, protect_inputs
from gmpitch.formats.textgrids import Tier, read_textgrid
from gmpitch.formats.tier_selection import find_tiers
from gmpitch.formats.tracks import read_track
from gmpitch.pitch.metrics import get_correct_frame_mask, match_columns, score_tracks
from gmpitch.pitch.notes import Note
from gmpitch.pitch.scales import convert_midi_to_hz
from gmpitch.pitch.track import MAX_GLIDE_RATIO, Track
from gmpitch.plotting.figures import create_figure, escape_text, save_figure
from gmpitch.plotting.pitch_axis import PitchAxis, create_pitch_axis
from gmpitch.plotting.spectrogram import draw_spectrogram
from gmpitch.plotting.tiers import TIER_HEIGHT_INCHES, draw_tiers

_DEFAULT_SIZE_INCHES = (10, 4)
_MAX_SIZE_INCHES = 50
# Distinguishable with red-green colour blindness, and by their dashes in greyscale.
_LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_NOTE_LABEL_COUNT = 60
_TITLE_METRICS = ("GPE", "VDE", "FFE", "E_total")


@protect_inputs()
def plot_track(
    track: Track | PathLike | Mapping[str, Track | PathLike],
    audio: Any = None,
    rate: int | None = None,
    *,
    reference: Track | PathLike | None = None,
    channel: int | str | None = None,
    start: float | None = None,
    end: float | None = None,
    fmin: float | None = None,
    fmax: float | None = None,
    unit: str = "hz",
    textgrid: PathLike | None = None,
    tier: str | Sequence[str] | None = None,
    notes: Sequence[Note] = (),
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: Any = None,
    path: PathLike | None = None,
) -> Any:
    """Draw one or more pitch tracks.

    Args:
        track: A track or its file, or several by the names that the legend shows.
        audio: A file, or samples at `rate`, whose spectrogram is drawn behind the tracks.
        rate: The sample rate in Hz, for samples.
        reference: The true track or its file. The first track's errors against it are marked.
        channel: The channel of `audio`, from 1, or "each" for all of them.
        start: The start of the time window in seconds; by default 0.
        end: The end of the time window; by default that of the tracks.
        fmin: The bottom of the frequency range in Hz, whatever the `unit`.
        fmax: The top of the frequency range in Hz.
        unit: The vertical axis: "hz", "semitones" relative to 100 Hz, or "notes".
        textgrid: A TextGrid whose tiers are drawn beneath.
        tier: The names of the tiers to draw; by default all.
        notes: Notes to draw over the tracks, from `Track.segment_notes`.
        title: By default, the name of the audio file and the errors against `reference`.
        size: The width and height of a new figure, in inches.
        ax: The matplotlib axes to draw on, in place of a new figure. Tiers take their space from it.
        path: A PNG, JPEG, PDF or SVG file to write.

    Returns:
        The matplotlib figure.

    Raises:
        Error: A file cannot be read or written, or a range is empty.
    """
    named_tracks = track if isinstance(track, Mapping) else {"": track}
    tracks = {name: _load_track(source) for name, source in named_tracks.items()}
    if not tracks:
        raise UsageError("found no tracks; expected at least one")
    truth = None if reference is None else _load_track(reference)
    all_tracks = [*tracks.values(), *([] if truth is None else [truth])]
    time_range = _resolve_time_range(all_tracks, start, end)
    visible_f0 = np.concatenate([_crop_track(pitch_track, time_range).f0.ravel() for pitch_track in all_tracks])
    axis = create_pitch_axis(unit, visible_f0[visible_f0 > 0], fmin, fmax)
    tiers = _read_tiers(textgrid, tier)
    source = None if audio is None else open_audio_source(audio, rate)

    if size is not None and (np.shape(size) != (2,) or not 0 < min(size) <= max(size) <= _MAX_SIZE_INCHES):
        raise UsageError(
            f"found `size=` {size}; expected a width and a height above 0 and up to {_MAX_SIZE_INCHES} inches"
        )
    if ax is None:
        width, height = size or (_DEFAULT_SIZE_INCHES[0], _DEFAULT_SIZE_INCHES[1] + TIER_HEIGHT_INCHES * len(tiers))
        ax = create_figure(width, height, layout="tight").subplots()
    title_parts = [Path(source.name).name] if source is not None and source.name else []
    if source is not None:
        with prefix_errors(source.name):
            draw_spectrogram(ax, source, channel, time_range, axis)
    if truth is not None:
        title_parts += _draw_reference(ax, axis, _crop_track(truth, time_range), next(iter(tracks.values())))
    _draw_notes(ax, axis, [note for note in notes if note.end > time_range[0] and note.start < time_range[1]])
    _draw_tracks(ax, axis, {name: _crop_track(pitch_track, time_range) for name, pitch_track in tracks.items()})
    time_axes = draw_tiers(ax, tiers, time_range) if tiers else ax
    time_axes.set(xlim=time_range, xlabel="Time (s)")
    axis.configure_axes(ax)
    if title or (title is None and title_parts):
        ax.set_title(escape_text(title or "   ".join(title_parts)))
    return save_figure(ax.figure.figure, path)


def _load_track(source: Track | PathLike) -> Track:
    return source if isinstance(source, Track) else read_track(source)


def _resolve_time_range(tracks: Sequence[Track], start: float | None, end: float | None) -> tuple[float, float]:
    start = 0.0 if start is None else start
    end = max(float(track.times.max(initial=track.hop)) for track in tracks) if end is None else end
    if not -np.inf < start < end < np.inf:
        raise UsageError(f"found `start={start:g}` and `end={end:g}`; expected seconds, start < end")
    return start, end


def _crop_track(track: Track, time_range: tuple[float, float]) -> Track:
    """Return the frames in `time_range`, and one more on each side so that lines reach the edges."""
    first, stop = np.searchsorted(track.times, time_range)
    return track[max(first - 1, 0) : stop + 1]


def _read_tiers(textgrid: PathLike | None, names: str | Sequence[str] | None) -> list[Tier]:
    if textgrid is None:
        if names:
            raise UsageError("`tier=` needs a `textgrid=`")
        return []
    grid = read_textgrid(textgrid)
    with prefix_errors(textgrid):
        return find_tiers(grid, [names] if isinstance(names, str) else names) if names else grid.tiers


def _compute_line(axis: PitchAxis, times: np.ndarray, f0: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of a line that breaks at unvoiced frames and at jumps."""
    f0 = np.where(f0 > 0, f0, np.nan)
    jumps = np.flatnonzero(abs(np.diff(np.log(f0))) > np.log(MAX_GLIDE_RATIO)) + 1
    return np.insert(times.astype(float), jumps, np.nan), axis.convert_from_hz(np.insert(f0, jumps, np.nan))


def _list_column_labels(name: str, track: Track) -> list[str]:
    column_count = track.columns.shape[1]
    if column_count == 1:
        return [name or "f0"]
    speakers = track.speakers or [f"f0_{index + 1}" for index in range(column_count)]
    return [f"{name} {speaker}".strip() for speaker in speakers]


def _draw_tracks(axes: Any, axis: PitchAxis, tracks: Mapping[str, Track]) -> None:
    """Draw each column of each track, and a legend unless there is only one line without a name."""
    handles, labels = axes.get_legend_handles_labels()
    line_count = 0
    for track_index, (name, track) in enumerate(tracks.items()):
        for label, f0 in zip(_list_column_labels(name, track), track.columns.T, strict=True):
            times, heights = _compute_line(axis, track.times, f0)
            is_drawn = np.pad(~np.isnan(heights), 1)
            is_isolated = is_drawn[1:-1] & ~is_drawn[:-2] & ~is_drawn[2:]
            style = {
                "color": _LINE_COLOURS[line_count % len(_LINE_COLOURS)],
                "linestyle": _LINE_STYLES[track_index % len(_LINE_STYLES)],
                "linewidth": 2,
                "marker": "." if is_isolated.any() else "",
            }
            handles += axes.plot(times, heights, markevery=is_isolated, markersize=3, label=escape_text(label), **style)
            labels.append(escape_text(label))
            line_count += 1
    if len(handles) > 1 or any(tracks):
        axes.legend(handles, labels, loc="upper right", ncols=4)


def _draw_reference(axes: Any, axis: PitchAxis, reference: Track, track: Track) -> list[str]:
    """Draw `reference` and, if it has as many columns as `track`, mark the errors and return their rates as text."""
    estimate, truth = track.resample(reference.times).columns, reference.columns
    for index, f0 in enumerate(truth.T):
        label = None if index else "reference"
        axes.plot(*_compute_line(axis, reference.times, f0), color="gold", linewidth=5, label=label)
    if truth.shape != estimate.shape:
        return []
    truth = match_columns(truth, estimate)
    is_error = ~get_correct_frame_mask(estimate, truth) & ~np.isnan(truth)
    heights = axis.convert_from_hz(np.where(estimate > 0, estimate, truth)[is_error])
    axes.plot(reference.times[is_error.nonzero()[0]], heights, "x", color="red", markersize=4, label="error", zorder=3)
    scores = score_tracks([estimate.reshape(reference.f0.shape)], [reference.f0])
    return [f"{name} {scores[name]:.1f}" for name in _TITLE_METRICS if name in scores]


def _draw_notes(axes: Any, axis: PitchAxis, notes: Sequence[Note]) -> None:
    """Draw each note as a box one semitone high."""
    if not notes:
        return
    starts, ends, midi = np.array([(note.start, note.end, note.midi) for note in notes]).T
    bottoms, tops = axis.convert_from_hz(convert_midi_to_hz([midi - 0.5, midi + 0.5]))
    style = {"color": "#e69f0060", "edgecolor": "#9a6a00", "linewidth": 0.8}
    axes.bar(starts, tops - bottoms, ends - starts, bottoms, align="edge", **style)
    if len(notes) <= _MAX_NOTE_LABEL_COUNT:
        for note, top in zip(notes, tops, strict=True):
            axes.text((note.start + note.end) / 2, top, note.name, ha="center", va="bottom", size="small", clip_on=True)
