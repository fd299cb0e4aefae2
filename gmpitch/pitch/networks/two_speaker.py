"""The `duet` network in torch: which pitches sound in a frame, and a speaker embedding for each.

A network with a head for each talker must identify the talkers before it can report any pitch, and where it cannot,
each head gets half of a voice. So these heads are the lower voice (or the only one) and the upper voice. Speaker
assignment follows, from the embeddings of the whole recording.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import accumulate
from typing import ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gmpitch.pitch.networks.frame_encoder import FrameEncoder
from gmpitch.pitch.networks.harmonic import HarmonicNetwork
from gmpitch.pitch.networks.options import STRIDE
from gmpitch.pitch.networks.phase_encoder import PhaseEncoder, estimate_frequencies
from gmpitch.pitch.networks.pooled_encoder import PooledEncoder
from gmpitch.pitch.networks.speaker_losses import (
    compute_classification_loss,
    compute_enrolment_loss,
    compute_partner_loss,
    compute_pitch_matched_loss,
)
from gmpitch.pitch.networks.two_speaker_options import TwoSpeakerOptions
from gmpitch.pitch.networks.voice_envelopes import split_voices

_UNISON_BINS = 2  # Two pitches fewer bins apart than this are in unison.
_CLASSIFICATION_WEIGHT = 0.06


def _add_log_values(*terms: torch.Tensor) -> torch.Tensor:
    """Return the log of the sum of the exponentials. onnxruntime's `ReduceLogSumExp` is far slower on a first axis."""
    peak = reduce(torch.maximum, terms).detach()
    return peak + reduce(torch.add, [(term - peak).exp() for term in terms]).log()


class TwoSpeakerNetwork(nn.Module):
    """From features shaped (batch, frames, size) to the logits of the lower and the upper voice.

    Args:
        options: The network's section of the recipe.
        streams: The size of each feature, in the order of the input's columns.
        frequencies: The pitch bins, in Hz.
    """

    # A starting model may lack these.
    optional_weights = ("encoder.classifier.", "pooled_encoder.", "phase_encoder.", "prototypes")
    version_1_names: ClassVar[dict[str, str]] = {"voiceprints": "encoder"}

    def __init__(self, options: TwoSpeakerOptions, streams: Mapping[str, int], frequencies: np.ndarray) -> None:
        super().__init__()
        self.options, self.state_count = options, len(frequencies) + 1
        stops = accumulate(streams.values())
        columns = {name: slice(stop - size, stop) for (name, size), stop in zip(streams.items(), stops, strict=True)}
        self.maps = HarmonicNetwork(options, streams, frequencies, 3)
        self.encoder = FrameEncoder(options, columns, frequencies).requires_grad_(not options.fixed_voiceprint)
        self.pooled_encoder = PooledEncoder(options, columns, frequencies) if options.pooling else None
        self.trains_pooled_encoder = bool(options.pooling and not (options.pooling.fixed or options.enrolled))
        if self.pooled_encoder:
            self.pooled_encoder.requires_grad_(self.trains_pooled_encoder)
        self.phase_encoder = PhaseEncoder(options, columns, frequencies) if options.phase else None
        self.trains_phase_encoder = bool(options.phase and not (options.phase.fixed or options.enrolled))
        if self.phase_encoder:
            self.phase_encoder.requires_grad_(self.trains_phase_encoder)
        self.prototypes = None
        if options.pooling and options.pooling.speaker_classes and self.trains_pooled_encoder:
            self.prototypes = nn.Parameter(0.1 * torch.randn(options.pooling.speaker_classes, options.pooling.size))
        pairs = torch.ones(len(frequencies), len(frequencies))
        self.register_buffer("is_above", pairs.tril(-_UNISON_BINS), persistent=False)
        self.register_buffer("is_near", pairs.tril(1).triu(-1), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Three maps score each bin as the only pitch, as one of a pair, and as both. These are their marginals."""
        single, pair, unison = self.maps(features).float().split(self.state_count, dim=-1)
        with torch.autocast(features.device.type, enabled=False):
            peak = pair[..., 1:].amax(-1, keepdim=True).detach()
            odds, own = (pair[..., 1:] - peak).exp(), pair[..., 1:] + peak - pair[..., :1]
            as_lower = own + (odds @ self.is_above + 1e-20).log()
            as_upper = own + (odds @ self.is_above.T + 1e-20).log()
        as_both = unison[..., 1:] - unison[..., :1]
        lower = _add_log_values(as_lower, as_both, single[..., 1:])
        upper = _add_log_values(as_upper, as_both)
        return torch.cat([single[..., :1], lower, single.logsumexp(-1, keepdim=True), upper], dim=-1)

    def compute_extras(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        """Return both voices' embeddings end to end, repeated for each frame of a step."""
        parts = [self._compute_voiceprints(features, posteriors)]
        parts += [encoder(features, posteriors) for encoder in (self.pooled_encoder, self.phase_encoder) if encoder]
        embeddings = torch.cat(parts, dim=-1).transpose(1, 2).flatten(2)
        return embeddings[:, :, None].expand(-1, -1, self.options.stride, -1).flatten(1, 2)

    def compute_extra_loss(
        self, features: torch.Tensor, logits: torch.Tensor | None, soft_targets: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        """Return the embeddings' loss, at the pitches that the network itself reports.

        Args:
            features: The inputs, shaped (batch, frames, size).
            logits: The output of `forward`, or None if only the embeddings are trained, at the true pitches.
            soft_targets: The true states' weights, shaped like the logits.
            labels: Shaped (batch, frames, 3): the index of the talker who is lower, and each talker's speaker class.
        """
        options = self.options
        posteriors = soft_targets if logits is None else logits.detach().unflatten(2, (2, -1)).softmax(-1).flatten(2)
        with torch.autocast(features.device.type, enabled=False):
            weights = self._match_talkers(posteriors, soft_targets, labels[..., 0] == 1)
        if options.enrolled:  # A pair trains only its classifier: its few recordings would degrade the embeddings.
            return compute_enrolment_loss(self._compute_voiceprints(features, posteriors)[..., 0].float(), weights)
        loss = weights.new_zeros(())
        if not options.fixed_voiceprint:
            loss = loss + self._compute_partner_loss([self._compute_voiceprints(features, posteriors)], weights)
        if self.pooled_encoder and options.pooling and self.trains_pooled_encoder:
            sizes = [options.pooling.size, options.pooling.channel_size]
            blocks = [block for block in self.pooled_encoder(features, posteriors).split(sizes, -1) if block.numel()]
            loss = loss + self._compute_partner_loss(blocks, weights)
            if self.prototypes is not None and self.training:  # Dev speakers have no prototypes.
                with torch.autocast(features.device.type, enabled=False):
                    class_loss = compute_classification_loss(
                        blocks[0].float(), weights, labels[:, 0, 1:].long(), self.prototypes
                    )
                loss = loss + _CLASSIFICATION_WEIGHT * class_loss
        if self.phase_encoder and self.trains_phase_encoder:
            with torch.autocast(features.device.type, enabled=False):
                pitches = split_voices(posteriors[:, self.phase_encoder.anchors])[0]
                f0 = estimate_frequencies(pitches, self.phase_encoder.frequencies)
                embeddings = self.phase_encoder(features, posteriors)
                loss = loss + compute_pitch_matched_loss(embeddings, weights, f0, options.stride)
        return loss

    def _compute_partner_loss(self, blocks: list[torch.Tensor], weights: torch.Tensor) -> torch.Tensor:
        with torch.autocast(weights.device.type, enabled=False):
            return compute_partner_loss([block.float() for block in blocks], weights, self.options.stride)

    def _compute_voiceprints(self, features: torch.Tensor, posteriors: torch.Tensor) -> torch.Tensor:
        """Return the voiceprint at each step's anchor frame, shaped (batch, 2 voices, steps, size)."""
        voiceprints = self.encoder(features, posteriors).unflatten(2, (-1, self.options.stride // STRIDE))
        return voiceprints[:, :, :, self.options.anchor_frame // STRIDE]

    def _match_talkers(
        self, posteriors: torch.Tensor, soft_targets: torch.Tensor, is_swapped: torch.Tensor
    ) -> torch.Tensor:
        """Return (batch, 2 voices, steps, 2 talkers): how much nearer a voice is to one talker than to the other."""
        anchors = slice(self.options.anchor_frame, None, self.options.stride)
        estimates, targets = (each[:, anchors].unflatten(2, (2, -1))[..., 1:] for each in (posteriors, soft_targets))
        agreement = estimates @ (targets @ self.is_near).mT
        agreement = torch.where(is_swapped[:, anchors, None, None], agreement.flip(-1), agreement).transpose(1, 2)
        return functional.relu(agreement - agreement.flip(-1))
