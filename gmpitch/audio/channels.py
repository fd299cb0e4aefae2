"""Selection of the channel that holds a recording's one voice, and detection of a second voice."""

from collections.abc import Iterable

import numpy as np

from gmpitch.errors import Error

_FRAMES_PER_SECOND = 20
_BINS = slice(3, 200)  # 60 to 4000 Hz, since the bins are 20 Hz apart
_LOW_BIN_COUNT = 45  # Up to 960 Hz, the bins resolve a voice's harmonics.
_MAX_FRAME_COUNT = 4096
_MIN_FRAME_COUNT = 5  # Fewer frames cannot show a second voice.

_MIN_MODULATION_DEPTH = 0.4  # of the mean power
_QUIET_POWER_RATIO = 10**-2.5  # A channel this far below the voice counts only if it is periodic.
_NEGLIGIBLE_POWER_RATIO = 1e-5
_MIN_PERIODICITY = 0.4
_MIN_CHANNEL_SIMILARITY = 0.45
_MIN_BALANCE_SHIFT_DB = 5.0
_BALANCE_MARGIN_DEVIATIONS = 0.35
_MAX_DECAY_RATIO = 2.0
_MIN_BIMODALITY = 0.08
_WEIGHT_EXPONENT = 0.15  # Flattens the bins' weights, so that one strong harmonic does not decide.


def select_voice_channel(blocks: Iterable[np.ndarray], sample_rate: int, channel_count: int) -> int:
    """Return the index of the channel with the loudest voice.

    Args:
        blocks: The recording, as float32 arrays shaped (samples, channels).
        sample_rate: In Hz.
        channel_count: The number of channels.

    Raises:
        Error: If another channel holds a different sound. Steady noise and faint aperiodic noise are ignored.
    """
    powers, spectra = _analyse_frames(blocks, sample_rate, channel_count)
    if not powers.any():
        return 0
    mean_powers = powers.mean(axis=1)
    modulations = mean_powers - np.quantile(powers, 0.1, axis=1)
    is_active = modulations > _MIN_MODULATION_DEPTH * mean_powers
    # Modulation sets a voice apart from louder noise. A held note has none, and is then the loudest channel.
    voice_scores = modulations * (is_active & (modulations > 1e-3 * mean_powers.max()))
    best = int((voice_scores if voice_scores.any() else mean_powers).argmax())
    if powers.shape[1] < _MIN_FRAME_COUNT:
        return best
    for other in np.flatnonzero(is_active).tolist():
        power_ratio = modulations[other] / mean_powers[best]
        if other == best or power_ratio < _NEGLIGIBLE_POWER_RATIO:
            continue
        if (
            power_ratio < _QUIET_POWER_RATIO
            and _compute_periodicity(spectra[other, :, :_LOW_BIN_COUNT]) < _MIN_PERIODICITY
        ):
            continue
        if _has_multiple_sources(spectra[[best, other]].astype(float) + 1e-30):
            raise Error(
                f"channels {min(best, other) + 1} and {max(best, other) + 1} hold different sounds; choose one with "
                '`channel=N`, or track them all with `channel="each"`'
            )
    return best


def _analyse_frames(
    blocks: Iterable[np.ndarray], sample_rate: int, channel_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the power, (channels, frames), and the power spectra, (channels, frames, bins), of evenly spaced frames.

    Whenever there are too many, every other one is dropped, so memory does not grow with the recording.
    """
    frame_length = sample_rate // _FRAMES_PER_SECOND
    window = np.hanning(frame_length).astype(np.float32)
    powers = np.zeros((channel_count, 0), np.float32)
    spectra = np.zeros((channel_count, 0, len(range(frame_length // 2 + 1)[_BINS])), np.float32)
    stride, frame_index = 1, 0
    for block in blocks:
        frames = block[: len(block) // frame_length * frame_length].reshape(-1, frame_length, channel_count)
        selected = np.ascontiguousarray(frames[-frame_index % stride :: stride].transpose(2, 0, 1))
        frame_index += len(frames)
        powers = np.concatenate([powers, selected.var(axis=2)], axis=1)
        spectra = np.concatenate([spectra, abs(np.fft.rfft(selected * window)[:, :, _BINS]) ** 2], axis=1)
        if powers.shape[1] > _MAX_FRAME_COUNT:
            powers, spectra, stride = powers[:, ::2], spectra[:, ::2], 2 * stride
    return powers.astype(float), spectra


def _compute_periodicity(spectra: np.ndarray) -> float:
    """Return the mean, by frame energy, of the peak autocorrelation at periods of 2.5 to 14 ms."""
    frequencies = (_BINS.start + np.arange(spectra.shape[1])) * _FRAMES_PER_SECOND
    magnitudes = np.sqrt(spectra.astype(float)) + 1e-15  # Whitening keeps one resonance from seeming periodic.
    correlations = magnitudes @ np.cos(2 * np.pi * np.outer(frequencies, np.arange(0.0025, 0.014, 1e-4)))
    return np.average(correlations.max(axis=1) / magnitudes.sum(axis=1), weights=(magnitudes**2).sum(axis=1))


def _has_multiple_sources(pair: np.ndarray) -> bool:
    """Return whether two channels' power spectra, shaped (2, frames, bins), come from more than one source."""
    return (
        _compute_similarity(pair[:, :, :_LOW_BIN_COUNT]) < _MIN_CHANNEL_SIMILARITY
        or _compute_balance_shift(pair) > _MIN_BALANCE_SHIFT_DB
        or _compute_bimodality(pair[:, :, :_LOW_BIN_COUNT]) > _MIN_BIMODALITY
    )


def _compute_similarity(pair: np.ndarray) -> float:
    """Return the mean cosine between the two channels' magnitudes over time, in each bin.

    On two microphones, one voice's harmonics rise and fall together, whatever their phase and gain.
    """
    norms = np.sqrt(pair.sum(axis=1)).prod(axis=0)
    return np.average(np.sqrt(pair[0] * pair[1]).sum(axis=0) / norms, weights=np.sqrt(norms))


def _compute_balance_shift(pair: np.ndarray) -> float:
    """Return how far the level difference between two channels moves over time, in dB.

    With a microphone for each talker, it moves by twice the bleed's attenuation when the other talker speaks.
    Reverberation moves it too, but differently in each bin and not for long. So a frame's difference is discounted by
    its deviation across bins, and must last for two frames. Decaying frames are left out, since there a distant
    microphone holds only reverberation.
    """
    energies = pair[:, :, :_LOW_BIN_COUNT].sum(axis=2)
    noise_floors, peaks = np.quantile(energies, [0.1, 0.95], axis=1, keepdims=True)
    levels = energies / peaks
    is_loud = (levels.max(axis=0) > 0.03) & (levels.min(axis=0) > 0.01) & (energies > 4 * noise_floors).all(axis=0)
    recent_energies = np.maximum(np.roll(energies, 1, axis=1), np.roll(energies, 2, axis=1))
    is_loud &= (_MAX_DECAY_RATIO * energies > recent_energies).all(axis=0)
    if is_loud.sum() <= _MIN_FRAME_COUNT:
        return 0.0
    first, second = pair[:, is_loud]
    differences, weights = 10 * np.log10(first / second), (first * second) ** _WEIGHT_EXPONENT
    means = np.average(differences, axis=1, weights=weights)
    margins = _BALANCE_MARGIN_DEVIATIONS * np.sqrt(
        np.average((differences - means[:, None]) ** 2, axis=1, weights=weights)
    )
    lower, upper = means - margins, means + margins
    rank = max(2, len(means) // 50)
    return np.sort(np.minimum(lower[1:], lower[:-1]))[-rank] - np.sort(np.maximum(upper[1:], upper[:-1]))[rank - 1]


def _compute_bimodality(pair: np.ndarray) -> float:
    """Return the share of bins in the smaller of two modes of the level difference, less the share midway.

    Simultaneous talkers share every frame, but most bins hold only one of them. The modes are 1 dB wide, and at least
    8 dB apart.
    """
    differences, weights = 10 * np.log10(pair[0] / pair[1]), (pair[0] * pair[1]) ** _WEIGHT_EXPONENT
    histogram, _ = np.histogram(differences - np.median(differences), bins=120, range=(-30, 30), weights=weights)
    shares = (histogram[1:] + histogram[:-1]) / weights.sum()
    peaks_below, peaks_above = np.maximum.accumulate(shares), np.maximum.accumulate(shares[::-1])[::-1]
    return (np.minimum(peaks_below[:-16], peaks_above[16:]) - shares[8:-8]).max()
