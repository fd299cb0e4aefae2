"""Speaker embeddings for the lower and the upper voice, from about a second of context.

Dilated convolutions run once, on the mixture's spectrum, which includes the consonants. A small head then combines
their output with each voice's own envelope and pitch, which distinguish the two voices where they overlap.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gmpitch.pitch.networks.layers import create_triangular_bands
from gmpitch.pitch.networks.options import STRIDE
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.networks.voice_envelopes import BAND_COUNT, VoiceEnvelopes, split_voices

_NARROWBAND_COUNT, _WIDEBAND_COUNT = 80, 48
_LOG_POWER_MEAN, _LOG_POWER_SCALE = -3.0, 2.5
_PITCH_CODE_SIZE = 16


class _Convolution(nn.Module):
    """A residual layer over three steps that are `dilation` apart, on tensors shaped (batch, steps, width)."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation, self.norm, self.linear = dilation, nn.LayerNorm(width), nn.Linear(3 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        centre = self.norm(x).to(x.dtype)
        padded = functional.pad(centre, (0, 0, self.dilation, self.dilation))
        taps = torch.cat([padded[:, : -2 * self.dilation], centre, padded[:, 2 * self.dilation :]], dim=-1)
        return x + self.linear(taps).relu()


class PooledEncoder(nn.Module):
    """From features and the two heads' posteriors to an embedding for each voice at each step.

    Args:
        options: The network's section of the recipe.
        columns: Each feature's columns in the input.
        frequencies: The pitch bins, in Hz.
    """

    def __init__(self, options: TwoSpeakerOptions, columns: Mapping[str, slice], frequencies: np.ndarray) -> None:
        super().__init__()
        pooling = options.pooling
        assert pooling is not None
        spectra = [columns[name] for name in options.spectra]
        self.narrowband, self.wideband = spectra[0], spectra[-1]
        self.stride, self.anchor_frame = options.stride, options.anchor_frame
        self.scalars = [columns[name] for name in options.list_frame_features(columns)]
        narrowband_size, wideband_size = (span.stop - span.start for span in (self.narrowband, self.wideband))
        self.envelopes = VoiceEnvelopes(narrowband_size, options.fmax, frequencies)
        tables = {
            "narrow_bands": create_triangular_bands(_NARROWBAND_COUNT, narrowband_size).T,
            "wide_bands": create_triangular_bands(_WIDEBAND_COUNT, wideband_size).T,
            "positions": np.linspace(0, _PITCH_CODE_SIZE - 1, len(frequencies))[:, None],
            "thresholds": np.arange(_PITCH_CODE_SIZE) - 0.5,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)
        width, scalar_count = pooling.channels, sum(span.stop - span.start for span in self.scalars)
        mixture_size = _NARROWBAND_COUNT + self.stride // STRIDE * _WIDEBAND_COUNT + self.stride * scalar_count
        self.trunk = nn.Sequential(
            nn.Linear(mixture_size, width),
            nn.ReLU(),
            *(_Convolution(width, dilation) for dilation in pooling.dilations),
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
        )
        self.voice_stem = nn.Linear(3 * BAND_COUNT + 2 * _PITCH_CODE_SIZE + 3, 2 * width, bias=False)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, pooling.size + pooling.channel_size)
        )

    def forward(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        """`features` and `posteriors` are shaped (batch, frames, size); the result is (batch, 2, steps, size)."""
        with torch.autocast(features.device.type, enabled=False):
            voices, mixture = self._describe_voices(features, posteriors), self._describe_mixture(features)
        return self.head(self.voice_stem(voices) + self.trunk(mixture)[:, None])

    def _describe_voices(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        anchors = slice(self.anchor_frame, None, self.stride)
        pitches, voicing = split_voices(posteriors[:, anchors])
        envelopes = self.envelopes(features[:, anchors, self.narrowband], pitches, voicing)
        code = (pitches @ self.positions - self.thresholds).clamp(-1, 1) * voicing
        return torch.cat([*envelopes, code, code.flip(1), voicing, voicing.flip(1)], dim=-1)

    def _describe_mixture(self, features: torch.Tensor) -> torch.Tensor:
        """Return each step's log band powers and scalar features, shaped (batch, steps, size)."""

        def compute_log_bands(log_power: torch.Tensor, bands: torch.Tensor, frame_count: int) -> torch.Tensor:
            power = (log_power.exp() @ bands).unflatten(1, (-1, frame_count)).mean(2)
            return (power.log() - _LOG_POWER_MEAN) / _LOG_POWER_SCALE

        narrowband = compute_log_bands(features[:, ::STRIDE, self.narrowband], self.narrow_bands, self.stride // STRIDE)
        wideband = compute_log_bands(features[..., self.wideband], self.wide_bands, STRIDE)
        scalars = [features[..., span].unflatten(1, (-1, self.stride)).flatten(2) for span in self.scalars]
        return torch.cat([narrowband, wideband.unflatten(1, (-1, self.stride // STRIDE)).flatten(2), *scalars], dim=-1)
