"""Each voice's spectral envelope, separated from the other voice's by a comb on its harmonics."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from gmpitch.pitch.networks.layers import create_triangular_bands

BAND_COUNT = 32
_MASK_FLOOR = 0.01


class Envelopes(NamedTuple):
    """Log magnitudes shaped (batch, 2 voices, steps, BAND_COUNT), and `level` with one band.

    Attributes:
        own: On the voice's own harmonics, relative to `level`.
        other: On the other voice's harmonics, relative to its own; 0 where there is no other voice.
        background: Between the harmonics of both, relative to its own.
        level: The mean over the bands, on its own harmonics.
    """

    own: torch.Tensor
    other: torch.Tensor
    background: torch.Tensor
    level: torch.Tensor


def split_voices(posteriors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split two heads' `posteriors`, shaped (batch, steps, 2 x states), by voice.

    Returns:
        The distribution over pitch bins given that the voice sounds, shaped (batch, 2, steps, bins), and the
        probability that it does, shaped (batch, 2, steps, 1).
    """
    pitches = posteriors.unflatten(2, (2, -1))[..., 1:].transpose(1, 2)
    voicing = pitches.sum(-1, keepdim=True)
    return pitches / (voicing + 1e-6), voicing


def encode_pitch_positions(bin_count: int, size: int) -> np.ndarray:
    """Return a soft thermometer code for each pitch bin, shaped (bin_count, size)."""
    return np.clip(np.linspace(0, size - 1, bin_count)[:, None] - np.arange(size) + 0.5, -1, 1)


def compute_comb(frequencies: torch.Tensor, f0: torch.Tensor) -> torch.Tensor:
    """Return 1 at the harmonics of `f0`, falling to 0 at the `frequencies` between them. Both are in Hz."""
    distances = frequencies - (frequencies / f0).round().clamp(min=1) * f0
    return (-((distances / (14 + 0.008 * frequencies)) ** 2)).exp()  # Higher harmonics are wider, as the pitch moves.


class VoiceEnvelopes(nn.Module):
    """Has no weights.

    Args:
        bin_count: The size of the spectrum.
        fmax: The frequency of its last bin, in Hz.
        frequencies: The pitch bins, in Hz.
    """

    def __init__(self, bin_count: int, fmax: float, frequencies: np.ndarray) -> None:
        super().__init__()
        combs = compute_comb(torch.linspace(0, fmax, bin_count).double(), torch.tensor(frequencies)[:, None]).numpy()
        for name, table in (("combs", combs), ("bands", create_triangular_bands(BAND_COUNT, bin_count).T)):
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)

    def forward(self, log_power: torch.Tensor, pitches: torch.Tensor, voicing: torch.Tensor) -> Envelopes:
        """`log_power` is shaped (batch, steps, bins); `pitches` and `voicing` come from `split_voices`."""
        magnitude = (0.5 * log_power[:, None]).exp()
        combs = pitches @ self.combs
        other_combs = (combs * voicing).flip(1)

        def compute_envelope(mask: torch.Tensor) -> torch.Tensor:
            mask = mask + _MASK_FLOOR
            return 0.5 * ((mask * magnitude) @ self.bands / (mask @ self.bands)).log()

        own = compute_envelope(combs * (1 - other_combs))
        other = compute_envelope(other_combs * (1 - combs))
        background = compute_envelope((1 - other_combs) * (1 - combs))
        level = own.mean(-1, keepdim=True)
        return Envelopes(own - level, (other - own) * voicing.flip(1), background - own, level)
