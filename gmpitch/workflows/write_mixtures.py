"""The `mix` workflow: two-talker test mixtures with references."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import numpy as np

from gmpitch.audio.options import AudioOptions
from gmpitch.errors import UsageError
from gmpitch.formats.audio import serialise_wav
from gmpitch.formats.files import DerivedOutputs, PathLike, protect_inputs
from gmpitch.formats.manifests import Recording, read_recordings
from gmpitch.formats.tables import format_table
from gmpitch.formats.tracks import serialise_track
from gmpitch.pitch.track import Track
from gmpitch.pitch.training.clips import mix_clips
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.training.clip_loading import group_by_speaker, load_clip
from gmpitch.training.labellers import Labeller

_MANIFEST_COLUMNS = ["audio", "reference_1", "reference_2", "speaker", "source_1", "source_2"]
_MAX_RATIO_DB = 100
_MAX_MIXTURE_COUNT = 1_000_000


def mix(
    data: PathLike | Sequence[Recording],
    folder: PathLike,
    speakers: Sequence[str],
    *,
    ratio: float = 0.0,
    count: int = 20,
    by: str = "rapt",
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = NO_PROGRESS,
) -> Path:
    """Write mixtures of two speakers at 16 kHz, a reference for each talker, and a manifest.

    Args:
        data: A manifest with a speaker column, or a directory with a subdirectory for each speaker.
        folder: The output directory.
        speakers: The names of the two speakers.
        ratio: The first speaker's level above the second's, in dB.
        count: The number of mixtures. Each pairs two recordings at random.
        by: "rapt" or a model, which labels the recordings that have no reference and no laryngograph.
        seed: The seed of the pairing.
        overwrite: Whether to replace files other than gmpitch's own unchanged output. Inputs are never replaced.
        progress: Receives the progress.

    Returns:
        The path of the manifest.
    """
    _validate_options(speakers, ratio, count, seed)
    labeller = Labeller(by)
    with protect_inputs():
        groups = group_by_speaker(read_recordings(data), speakers)
        manifest_path = Path(folder, "manifest.csv")
        names = [[f"mix{index + 1:04d}{ending}" for ending in (".wav", "_1.csv", "_2.csv")] for index in range(count)]
        outputs = DerivedOutputs(
            [manifest_path, *(Path(folder, name) for mixture_names in names for name in mixture_names)],
            [path for group in groups for recording in group for path in recording.references],
            overwrite=overwrite,
        )
        rng = np.random.default_rng(seed)
        pairs = list(zip(*(_draw_recordings(group, count, rng) for group in groups), strict=True))
        rows = []
        for pair, (audio_name, *reference_names) in zip(progress.iterate("Mixing", pairs), names, strict=True):
            first, second = (load_clip(recording, AudioOptions(), labeller) for recording in pair)
            mixture = mix_clips(first, second, ratio)
            outputs.write(Path(folder, audio_name), serialise_wav(mixture.samples, mixture.rate))
            for name, f0 in zip(reference_names, mixture.f0.T, strict=True):
                outputs.write(Path(folder, name), serialise_track(Track(mixture.track.times, f0)))
            source_names = [recording.name.as_posix() for recording in pair]
            rows.append((audio_name, *reference_names, "+".join(speakers), *source_names))
        outputs.write(manifest_path, format_table(_MANIFEST_COLUMNS, rows).encode(errors="backslashreplace"))
    return manifest_path


def _validate_options(speakers: Sequence[str], ratio: float, count: int, seed: int) -> None:
    if len(speakers) != 2 or speakers[0] == speakers[1]:
        raise UsageError(f"found the speakers {list(speakers)}; mixing needs two different speakers")
    if not abs(ratio) <= _MAX_RATIO_DB:
        raise UsageError(f"found `ratio={ratio}`; expected -{_MAX_RATIO_DB} to {_MAX_RATIO_DB} dB")
    if not isinstance(count, int | np.integer) or not 1 <= count <= _MAX_MIXTURE_COUNT:
        raise UsageError(f"found `count={count}`; expected an integer from 1 to {_MAX_MIXTURE_COUNT:,}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise UsageError(f"found `seed={seed}`; expected an integer from 0 up")


def _draw_recordings(recordings: Sequence[Recording], count: int, rng: np.random.Generator) -> list[Recording]:
    """Draw `count` recordings, using all of them before any is repeated."""
    permutations = [rng.permutation(len(recordings)) for _ in range(ceil(count / len(recordings)))]
    return [recordings[index] for index in np.concatenate(permutations)[:count]]
