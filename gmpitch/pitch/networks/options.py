"""The `harmonic` network, as a recipe declares it."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, format_unknown_name
from gmpitch.network.architectures import ARCHITECTURES, Architecture
from gmpitch.network.variable import Variable
from gmpitch.pitch.grids import PitchGrid

STRIDE = 2  # frames in a step
MAX_DILATION = 1000


@ARCHITECTURES.register("harmonic")
class HarmonicOptions(Architecture):
    """A network that shares its weights across pitch.

    Attributes:
        spectra: For each spectrogram among the variable's features, the multiples of a bin's frequency to read.
        decimated: The spectrograms of which only the first frame of each step is read; by default the first.
        scores: The features that have one value for each pitch bin. Any other feature describes the whole frame.
        broadcast: The one-value features that every pitch bin reads too.
        fmax: The frequency in Hz at which every spectrogram ends.
        channels: The width of the fine path.
        fine_layers: The depth of the fine path. Each layer reads one step to each side.
        coarse_channels: The width of the coarse path.
        frame_channels: The width of the frame path.
        dilations: For each layer of the coarse and frame paths, how many steps to each side it reads.
        half_rate_dilations: The same for further layers that take two steps at a time, at half the cost.
        ahead: The lookahead in steps. A layer that would exceed it reads twice as far back, and no later step.
        separable: Whether the coarse convolutions are depthwise and then pointwise, which is about 3 times as fast.
        recurrent_units: The size of a GRU in the middle of the half-rate layers, or else of the dilated layers.
            With one, the network is stateful.
        short_blocks: Whether to export the graph that is fastest on a few frames at a time, and not on many.
    """

    spectra: dict[str, tuple[float, ...]] = Field(min_length=1)
    decimated: tuple[str, ...] | None = None
    scores: tuple[str, ...] = ()
    broadcast: tuple[str, ...] = ()
    fmax: float = Field(4000, gt=0)
    channels: int = Field(16, ge=1, le=256)
    fine_layers: int = Field(1, ge=1, le=8)
    coarse_channels: int = Field(16, ge=1, le=256)
    frame_channels: int = Field(48, ge=1, le=1024)
    dilations: tuple[int, ...] = Field((2, 4, 12), min_length=1, max_length=16)
    half_rate_dilations: tuple[int, ...] = Field((), max_length=16)
    ahead: int = Field(1000, ge=0)
    separable: bool = False
    recurrent_units: int = Field(0, ge=0, le=1024)
    short_blocks: bool = False

    has_bounded_inputs: ClassVar[bool] = True

    @property
    def decimated_features(self) -> tuple[str, ...]:
        return tuple(self.spectra)[:1] if self.decimated is None else self.decimated

    @property
    def phase_features(self) -> dict[str, float]:
        """The features that hold phases, which only a speaker encoder reads, with the frequency at which each ends."""
        return {}

    def list_frame_features(self, names: Iterable[str]) -> list[str]:
        """Return those of the features `names` that describe the whole frame."""
        return [name for name in names if name not in {*self.spectra, *self.scores, *self.phase_features}]

    @property
    def stride(self) -> int:
        return 2 * STRIDE if self.half_rate_dilations else STRIDE

    @property
    def layer_lookaheads(self) -> list[int]:
        """The later steps that each dilated layer reads, and then each half-rate layer."""
        spans = [*self.dilations, *(2 * dilation for dilation in self.half_rate_dilations)]
        totals = self.fine_layers + 2 + np.cumsum(spans)
        return [span if total <= self.ahead else 0 for span, total in zip(spans, totals, strict=True)]

    @property
    def is_stateful(self) -> bool:
        return self.recurrent_units > 0

    @property
    def has_short_blocks(self) -> bool:
        return self.short_blocks

    @property
    def output_delay(self) -> int:
        return STRIDE * (self.fine_layers + sum(self.layer_lookaheads)) if self.is_stateful else 0

    @property
    def context(self) -> tuple[int, int]:
        if self.is_stateful:
            return 0, self.output_delay + self.stride - 1
        undilated_steps, lookahead = self.fine_layers + 2, sum(self.layer_lookaheads)
        history = 2 * sum(self.dilations) - lookahead
        return STRIDE * (undilated_steps + history) + 1, STRIDE * (undilated_steps + lookahead) + 1

    def check(self, variable: Variable) -> None:
        grid = variable.parent_states[0]
        if not isinstance(grid, PitchGrid) or any(states != grid for states in variable.parent_states):
            raise Error("a harmonic network needs parents that all have the same pitch grid")
        dilations = [*self.dilations, *self.half_rate_dilations]
        if not all(1 <= dilation <= MAX_DILATION for dilation in dilations):
            raise Error(f"found the dilations {dilations}; expected each from 1 to {MAX_DILATION}")
        if self.half_rate_dilations and not self.is_stateful:
            raise Error("`half_rate_dilations` needs `recurrent_units`")
        for name in (*self.spectra, *self.decimated_features, *self.scores, *self.broadcast, *self.phase_features):
            if name not in variable.streams:
                raise Error(format_unknown_name("feature of this variable", name, variable.streams))
        expected_sizes = dict.fromkeys(self.scores, len(grid) - 1) | dict.fromkeys(self.broadcast, 1)
        for name, size in expected_sizes.items():
            if variable.streams[name] != size:
                raise Error(f"{name!r} has {variable.streams[name]} values a frame; expected {size}")

    def build(self, variable: Variable, heads: tuple[int, ...]) -> Any:
        from gmpitch.pitch.networks.harmonic import HarmonicNetwork

        return HarmonicNetwork(self, variable.streams, get_pitch_frequencies(variable), len(heads))


def get_pitch_frequencies(variable: Variable) -> np.ndarray:
    """Return the pitch bins, in Hz, of the parents of a checked `variable`."""
    grid = variable.parent_states[0]
    assert isinstance(grid, PitchGrid)
    return grid.frequencies
