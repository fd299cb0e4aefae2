"""The methods of `Model` that take audio. Each imports the pitch layer when it is called, and not before."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gmpitch.errors import Error

if TYPE_CHECKING:
    from gmpitch.model.components import ModelComponents
    from gmpitch.model.known_speakers import TurnSource
    from gmpitch.pitch.track import Track
    from gmpitch.pitch.tracker import Tracker


class AudioMethods:
    """A base class of `Model`."""

    name: str
    components: ModelComponents

    def check_fitted(self) -> None:
        """Raise `Error` if a parameter has no values."""
        raise NotImplementedError

    @property
    def tracker(self) -> Tracker:
        """The feature streams and engines of a fitted model that has audio features."""
        if self.components.tracker is None:
            raise Error(f"{self.name}: it has no audio features; give it a table, or evidence")
        self.check_fitted()
        return self.components.tracker

    def track(
        self,
        samples: Any,
        rate: int | None = None,
        *,
        hop: float | str | Fraction | None = None,
        hop_length: int | None = None,
        frames: str = "centred",
        fmin: float | None = None,
        fmax: float | None = None,
        voicing_bias: float = 0.0,
        channel: int | str | None = None,
        confidence: bool = False,
        candidates: bool = False,
        enrol: Sequence[Any] | None = None,
        turns: TurnSource | None = None,
        beam: float | None = None,
        top_k: int | None = None,
    ) -> Track:
        """Track the pitch of one recording.

        Args:
            samples: The path of an audio file, or an array of any type and scale, shaped (samples,) or
                (samples, channels).
            rate: The sample rate of an array, in Hz.
            hop: The seconds between frames, 0.01 by default. A string such as "256/22050" is exact.
            hop_length: The input samples between frames, instead of `hop`.
            frames: "centred" puts frame k at k hops, and "tiled" half a hop later.
            fmin: The lowest pitch to decode, in Hz.
            fmax: The highest pitch to decode, in Hz. A range that extends beyond the model's is clamped to it.
            voicing_bias: Nats in favour of voiced, in each frame. Above 0, fewer voiced frames are missed, and more
                unvoiced ones get a pitch.
            channel: The channel to track, from 1, or "each" for one column per channel. Of two channels, each
                gives only its own talker, without what bleeds in from the other.
            confidence: Whether to compute the probability that each frame is correct.
            candidates: Whether to compute each frame's alternative pitches, which a Praat Pitch file stores.
            enrol: For `two-voices`, a recording of each talker alone, as paths or as arrays at the same sample rate.
                The columns follow this order.
            turns: For `two-voices`, who speaks when in all or part of the recording: an RTTM file, a TextGrid, or rows
                of (start, end, speaker) in seconds. The columns follow the speakers' first appearance.
            beam: Prune states that fall this many nats below the best.
            top_k: Keep only this many states in each frame.

        Returns:
            A track, with one column per talker if the model has two.
        """
        from gmpitch.model.tracking import track_recording

        return track_recording(
            self.tracker,
            samples,
            rate,
            hop=hop,
            hop_length=hop_length,
            frames=frames,
            channel=channel,
            fmin=fmin,
            fmax=fmax,
            voicing_bias=voicing_bias,
            confidence=confidence,
            candidates=candidates,
            enrol=enrol,
            turns=turns,
            beam=beam,
            top_k=top_k,
        )

    def track_batch(
        self, waveforms: Any, rate: int | None = None, lengths: Any = None, *, jobs: int | None = None, **options: Any
    ) -> list[Track]:
        """Track several recordings on all cores. Each track equals the one that `track` returns.

        Args:
            waveforms: A list of what `track` takes, or one array shaped (batch, samples) or (batch, 1, samples).
                Arrays may be NumPy's or torch's, of any real type, on any device, with or without gradients.
            rate: The sample rate of the arrays, in Hz.
            lengths: The number of samples in each waveform, if padding follows them.
            jobs: The number of threads; by default one for each core.
            **options: The options of `track`.

        Returns:
            A track for each waveform, in order.

        Raises:
            Error: If a waveform cannot be tracked. The message gives its index.
        """
        from gmpitch.model.batch_tracking import track_waveforms

        return track_waveforms(partial(self.track, rate=rate, **options), waveforms, lengths, jobs)

    def features(self, samples: Any, rate: int | None = None, *, channel: int | None = None) -> dict[str, np.ndarray]:
        """Compute a recording's evidence, for `decode`, `posteriors` and the other queries.

        Args:
            samples: The path of an audio file, or an array, as for `track`.
            rate: The sample rate of an array, in Hz.
            channel: The channel to read, from 1.

        Returns:
            For each variable that a feature fills, an array shaped (frames, size).
        """
        from gmpitch.model.tracking import compute_features

        return compute_features(self.tracker, samples, rate, channel)
