"""The `duet` network, as a recipe declares it."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error
from gmpitch.network.architectures import ARCHITECTURES
from gmpitch.network.variable import Variable
from gmpitch.options import Options
from gmpitch.pitch.networks.options import STRIDE, HarmonicOptions, get_pitch_frequencies


class PoolingOptions(Options):
    """The encoder that pools speaker embeddings over time, in steps of four frames.

    Attributes:
        size: The values of its embedding that describe the speaker.
        dilations: For each convolution, the steps that it reaches to each side.
        channels: The width of its layers.
        channel_size: Further values of the embedding, which may describe the talker's microphone and position.
        speaker_classes: The size of the table of speakers that training classifies. Further speakers share entries.
            A model does not store the table, so a short fine-tuning is better without it: use 0.
        fixed: Whether training leaves this encoder as the starting model has it.
    """

    size: int = Field(64, ge=2, le=256)
    dilations: tuple[Annotated[int, Field(ge=1, le=64)], ...] = Field((1, 2, 3, 5), min_length=1, max_length=8)
    channels: int = Field(128, ge=8, le=1024)
    channel_size: int = Field(16, ge=0, le=64)
    speaker_classes: int = Field(4096, ge=0, le=65536)
    fixed: bool = False


class PhaseOptions(Options):
    """The encoder of the harmonics' relative phases.

    Attributes:
        feature: A `phase_spectrogram` among the variable's features.
        fmax: The frequency in Hz at which it ends.
        harmonics: The number of harmonics whose phases are read.
        fixed: Whether training leaves this encoder as the starting model has it.
    """

    feature: str
    fmax: float = Field(4000, gt=0)
    harmonics: int = Field(12, ge=4, le=32)
    fixed: bool = False

    @property
    def size(self) -> int:
        """The values of its embedding: a cosine and a sine for each of `create_sums`."""
        return 2 * (3 * self.harmonics - 7)

    def create_sums(self) -> np.ndarray:
        """Return the coefficients, shaped (harmonics, sums), of sums of phases that a time shift does not change.

        Most of them do without the fundamental, which a telephone removes.
        """
        phases = np.eye(self.harmonics)
        by_first, by_second = phases[1:] - phases[:-1] - phases[0], phases[3:] - phases[1:-2] - phases[1]
        return np.vstack([by_first, by_second, np.diff(phases[1:], 2, axis=0)]).T


@ARCHITECTURES.register("duet")
class TwoSpeakerOptions(HarmonicOptions):
    """A harmonic network whose two parents are the lower and the upper voice, with a speaker embedding for each.

    Attributes:
        voiceprint: The size of the embedding of a few frames, which separates overlapping voices best.
        fixed_voiceprint: Whether training leaves the encoder of that embedding as the starting model has it.
        enrolled: Whether its first value is instead the logit of the first of two enrolled talkers.
        pooling: Adds a second embedding, which is pooled over time.
        phase: Adds an embedding of the harmonics' relative phases.
    """

    voiceprint: int = Field(16, ge=2, le=256)
    fixed_voiceprint: bool = False
    enrolled: bool = False
    pooling: PoolingOptions | None = None
    phase: PhaseOptions | None = None

    @property
    def phase_features(self) -> dict[str, float]:
        return {self.phase.feature: self.phase.fmax} if self.phase else {}

    @property
    def stride(self) -> int:
        """The frames in one step, which has one embedding for each voice."""
        return 2 * STRIDE if self.pooling else STRIDE

    @property
    def anchor_frame(self) -> int:
        """The frame within a step whose voices the step's embeddings belong to."""
        return STRIDE if self.pooling else 0

    @property
    def embedding_columns(self) -> dict[str, slice]:
        """The parts of one voice's embedding, without the logit of an enrolled pair."""
        columns = {"voiceprint": slice(int(self.enrolled), self.voiceprint)}
        if self.pooling:
            columns["pooled"] = slice(self.voiceprint, self.voiceprint + self.pooling.size)
        if self.pooling and self.pooling.channel_size:
            columns["channel"] = slice(columns["pooled"].stop, columns["pooled"].stop + self.pooling.channel_size)
        if self.phase:
            columns["phase"] = slice(self.embedding_size - self.phase.size, self.embedding_size)
        return columns

    @property
    def embedding_size(self) -> int:
        pooled_size = self.pooling.size + self.pooling.channel_size if self.pooling else 0
        return self.voiceprint + pooled_size + (self.phase.size if self.phase else 0)

    @property
    def extra_outputs(self) -> int:
        return 2 * self.embedding_size

    @property
    def context(self) -> tuple[int, int]:
        before, after = super().context
        steps = sum(self.pooling.dilations) + 1 if self.pooling else 1
        return before + steps * self.stride, after + steps * self.stride

    def check(self, variable: Variable) -> None:
        super().check(variable)
        if self.is_stateful:
            raise Error("a duet network cannot have `recurrent_units`")
        if len(variable.parents) != 2:
            raise Error("a duet network needs two parents: the lower voice and the upper")

    def build(self, variable: Variable, heads: tuple[int, ...]) -> Any:
        from gmpitch.pitch.networks.two_speaker import TwoSpeakerNetwork

        return TwoSpeakerNetwork(self, variable.streams, get_pitch_frequencies(variable))
