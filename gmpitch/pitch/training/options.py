"""The `train` section of a recipe with audio."""

from typing import Annotated, Any, Literal

from pydantic import Field

from gmpitch.errors import prefix_recipe_key
from gmpitch.learning.options import TrainingOptions
from gmpitch.options import Options
from gmpitch.pitch.training.augmentation import parse_effects
from gmpitch.pitch.training.effects.effect import Effect, Positive, PositiveRange, Probability, Range

DEFAULT_LABEL_CONFIDENCE = 0.7


class ConversationOptions(Options):
    """The `train.mix.conversation` section. Each pair of numbers is a range to draw from.

    Attributes:
        speeds: The playback speeds. Each makes a separate speaker of every speaker in the data.
        simultaneous: The probability that both talk throughout, instead of taking turns.
        turn_seconds: The length of a turn.
        gap_seconds: The time from one turn's end to the next one's start. Below 0 they overlap.
        backchannels: The probability that the listener says something short during a turn.
        room: The probability that the talkers are in a room, each with another impulse response of it.
        generated_room: The probability that the room is generated, even if `learn` was given measured ones.
        decay: A generated room's reverberation time, in seconds.
        direct: The level of its direct sound over its reverberation, in dB.
        distance: A gain on each talker's direct sound, in dB.
        evaluation_seconds: The length of the examples for EM, tuning and calibration.
    """

    speeds: tuple[Positive, ...] = Field((1.0,), min_length=1)
    simultaneous: Probability = 0.3
    turn_seconds: PositiveRange = (0.5, 5.0)
    gap_seconds: Range = (-0.8, 0.8)
    backchannels: Probability = 0.3
    room: Probability = 0.0
    generated_room: Probability = 0.3
    decay: PositiveRange = (0.2, 0.8)
    direct: Range = (-5, 10)
    distance: Range = (-4, 6)
    evaluation_seconds: float = Field(15.0, ge=0.5, le=600)


class MixingOptions(Options):
    """The `train.mix` section.

    Attributes:
        ratio: The range of the first talker's level over the second's, in dB.
        stagger: The longest time between the two talkers' starts, in seconds.
        alone: The probability that one talker is silent.
        alike: The probability that the second talker is chosen for a mean pitch near the first's.
        impostor: The probability that the second talker is the first one's own speech, played faster or slower.
            A model for one talker then cannot recognise that talker by the microphone.
        impostor_speed: The range of that factor, which is inverted half of the time. In a conversation, the impostor
            has another of its `speeds` instead.
        conversation: Makes each example a conversation of `train.seconds`, instead of two overlapping segments.
    """

    ratio: tuple[float, float] = (0, 0)
    stagger: float = Field(1.0, ge=0)
    alone: Probability = 0.0
    alike: Probability = 0.0
    impostor: Probability = 0.0
    impostor_speed: PositiveRange = (1.15, 1.6)
    conversation: ConversationOptions | None = None


class PitchTrainingOptions(TrainingOptions):
    """The `train` section of a recipe with audio.

    Attributes:
        labels: What labels recordings without a reference: "rapt", a model, or a list of those that must agree.
        label_confidence: A labelling model's frames with no more confidence than this stay unlabelled.
        init: The model to start from by default.
        enrol: The number of speakers that the model is made for.
        least_seconds: The voiced seconds that the data, or each enrolled speaker, must have.
        seconds: The length of the segment that an example is made from.
        fill: Make every one-talker example exactly `seconds` long, by appending other clips of the same speaker.
        examples: The number of examples for EM; 0 is one for each clip.
        dev_examples: The number of examples for tuning and calibration.
        objective: The weight of each measure in a one-talker dev error; F1 counts as 100 - F1, and `missed` is
            the percentage of frames that are voiced only in the reference.
        kinds: The relative frequency of each kind of material among the examples. Unlisted kinds weigh 1.
        mix: How two talkers are mixed, if they are.
        vary: The effects on each talker before mixing.
        augment: The effects on the whole example.
    """

    labels: str | Annotated[list[str], Field(min_length=1)] = "rapt"
    label_confidence: Probability = DEFAULT_LABEL_CONFIDENCE
    init: str | None = None
    enrol: int = Field(0, ge=0, le=2)
    least_seconds: float = Field(0, ge=0)
    seconds: float = Field(5.0, ge=0.5)
    fill: bool = False
    examples: int = Field(0, ge=0, le=1_000_000)
    dev_examples: int = Field(100, ge=1, le=100_000)
    objective: dict[Literal["GPE", "VDE", "FFE", "F1", "missed"], Annotated[float, Field(ge=0)]] = Field(
        default={"FFE": 1, "F1": 1, "GPE": 1}, min_length=1
    )
    kinds: dict[str, Positive] = Field(default_factory=dict)
    mix: MixingOptions | None = None
    vary: dict[str, Any] = Field(default_factory=dict)
    augment: dict[str, Any] = Field(default_factory=dict)

    def parse_effects(self, key: Literal["vary", "augment"]) -> list[Effect]:
        """Validate the section named `key`, and return its effects in order."""
        with prefix_recipe_key(key):
            return parse_effects(getattr(self, key))
