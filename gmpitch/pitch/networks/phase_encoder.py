"""An embedding of the shape of each voice's waveform, from the phases of its harmonics.

Magnitudes do not show these phases, which depend on the talker's glottal pulse, microphone and position. A sum of them
in which the harmonic numbers cancel, such as phase[3] - phase[2] - phase[1], does not depend on where the frame falls
within the period. The network reads only magnitudes. From them it predicts the part of each sum that is due to the
speech sound, which it subtracts, and how reliable the rest is. So it has no means of memorising a speaker's phases.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.networks.voice_envelopes import compute_comb, encode_pitch_positions, split_voices

_WIDTH, _PITCH_CODE_SIZE = 128, 12
_EXTRA_HARMONIC_COUNT = 4  # The magnitudes of these higher harmonics are read too.
_LOG_POWER_GAIN = 0.25


def estimate_frequencies(pitches: torch.Tensor, frequencies: torch.Tensor) -> torch.Tensor:
    """Return the mean of `frequencies` around the mode of `pitches`, which is shaped (..., bins), as (..., 1)."""
    bins = torch.arange(len(frequencies), device=pitches.device)
    weights = (pitches + 1e-6) * ((bins - pitches.argmax(-1, keepdim=True)).abs() <= 1)
    return weights @ frequencies[:, None] / weights.sum(-1, keepdim=True)


class PhaseEncoder(nn.Module):
    """Arguments and shapes are as for `PooledEncoder`. An embedding has each sum's cosine, and then each one's sine."""

    def __init__(self, options: TwoSpeakerOptions, columns: Mapping[str, slice], frequencies: np.ndarray) -> None:
        super().__init__()
        phase = options.phase
        assert phase is not None
        self.spectrum, self.phases = columns[next(iter(options.spectra))], columns[phase.feature]
        self.anchors = slice(options.anchor_frame, None, options.stride)
        self.spectrum_fmax, self.phase_fmax = options.fmax, phase.fmax
        self.harmonic_count, magnitude_count = phase.harmonics, phase.harmonics + _EXTRA_HARMONIC_COUNT
        tables = {
            "frequencies": frequencies,
            "multiples": np.arange(1, 2 * magnitude_count + 2) / 2,  # the harmonics, and the troughs around them
            "pitch_codes": encode_pitch_positions(len(frequencies), _PITCH_CODE_SIZE),
            "phase_sums": phase.create_sums(),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)
        output = nn.Linear(_WIDTH, phase.size)
        nn.init.zeros_(output.weight)
        input_layer = nn.Linear(3 * magnitude_count + _PITCH_CODE_SIZE + 1, _WIDTH)
        self.layers = nn.Sequential(input_layer, nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), output)

    def forward(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        with torch.autocast(features.device.type, enabled=False):
            pitches, voicing = split_voices(posteriors[:, self.anchors])
            f0 = estimate_frequencies(pitches, self.frequencies)
            log_power = _LOG_POWER_GAIN * self._read_bins(
                features, self.spectrum, f0 * self.multiples / self.spectrum_fmax
            )
            peaks, troughs = log_power[..., 1::2], torch.maximum(log_power[..., :-1:2], log_power[..., 2::2])
            harmonics, other_voicing = f0 * self.multiples[1::2], voicing.flip(1)
            inputs = [
                peaks - peaks.mean(-1, keepdim=True),
                peaks - troughs,
                compute_comb(harmonics, f0.flip(1)) * other_voicing,
                pitches @ self.pitch_codes,
                other_voicing,
            ]
            corrections, reliabilities = self.layers(torch.cat(inputs, dim=-1)).chunk(2, dim=-1)
            phases = self._read_bins(features, self.phases, harmonics[..., : self.harmonic_count] / self.phase_fmax)
            angles, lengths = phases @ self.phase_sums + corrections, functional.softplus(reliabilities)
            return torch.cat([lengths * angles.cos(), lengths * angles.sin()], dim=-1)

    def _read_bins(self, features: torch.Tensor, columns: slice, positions: torch.Tensor) -> torch.Tensor:
        """Return the values of the spectrum in `columns` that are nearest to `positions`, which run from 0 to 1."""
        bins = (positions.clamp(max=1) * (columns.stop - columns.start - 1)).round().long()
        values = features[:, self.anchors, columns].gather(2, bins.transpose(1, 2).flatten(2))
        return values.unflatten(2, (2, -1)).transpose(1, 2)
