"""The `speakers` section of a recipe."""

from typing import Any

from pydantic import Field, field_validator

from gmpitch.options import Options

TALKER_VARIABLE = "talker"


def _create_default_variables() -> dict[str, Any]:
    """The network for embeddings that are not pooled."""
    return {
        TALKER_VARIABLE: {"states": 2, "cpd": {"type": "table", "probs": [0.5, 0.5], "fixed": ["probs"]}},
        "contour": {"feature": "contour", "parents": ["talker(-1)", "talker"], "cpd": {"type": "virtual"}},
        "turns": {"feature": "turns", "parents": ["talker"], "cpd": {"type": "virtual", "weight": 5}},
        "enrolled": {"feature": "classifier", "parents": ["talker"], "cpd": {"type": "virtual", "weight": 0.15}},
        "voiceprint": {
            "feature": "voiceprint",
            "parents": ["talker"],
            "cpd": {"type": "speaker", "max_similarity": 0.66},
        },
    }


class ContourOptions(Options):
    """The constants of the `contour` feature. Costs are in nats, and times in seconds.

    Attributes:
        edge_cost: For a talker's onset or offset of voicing while a voice continues.
        drift: The usual change of log pitch in a second.
        jump_cost: The most that a change of pitch between two frames costs.
        switch_cost: For a change of talker across a short gap, at the same pitch.
        switch_slope: How fast that cost falls with the change of log pitch.
        min_switch_cost: Its lower limit. Below 0, a large change of pitch suggests another talker.
        pause: The shortest gap that counts as a pause.
        pause_cost: For a change of talker across a pause, at any pitch.
    """

    edge_cost: float = 4.0
    drift: float = Field(2.5, gt=0)
    jump_cost: float = Field(6.0, ge=0)
    switch_cost: float = 5.0
    switch_slope: float = Field(5.0, ge=0)
    min_switch_cost: float = -1.0
    pause: float = Field(0.6, ge=0)
    pause_cost: float = 0.0


class FaintVoiceOptions(Options):
    """Lowers the weight of faint voices, so that background speech is not clustered as one of the two talkers.

    Attributes:
        power: The feature that holds each frame's power.
        levels: In dB below the recording's loud speech, where the weight starts to fall and where it reaches 0.
        min_weight: Its lower limit, which leaves enough evidence for a talker who is far from the microphone.
    """

    power: str
    levels: tuple[float, float] = (10.0, 25.0)
    min_weight: float = Field(0.25, gt=0, le=1)

    @field_validator("levels")
    @classmethod
    def _validate_levels(cls, levels: tuple[float, float]) -> tuple[float, float]:
        if levels[0] >= levels[1]:
            raise ValueError("expected the first level to be less than the second")
        return levels


class SpeakerOptions(Options):
    """Times are in seconds.

    Attributes:
        variables: The network. Its sequence has one element for each voice of each frame.
        contour: See `ContourOptions`.
        faint_voices: See `FaintVoiceOptions`. Without it, every voice has the same weight.
        solo_weight: The weight of the voiceprint where talkers take turns, relative to where they overlap.
        overlap_weight: The weight of the pooled embedding where they overlap, relative to where they take turns.
        overlap_context: The voiced time on each side of a frame that is searched for overlaps.
        min_overlap: Talkers take turns unless more overlap than this is found.
        count_contour_weight: Scales the weight of the contour in the evidence for a second talker, if unenrolled.
        second_talker_cost: The nats by which two talkers must explain a recording better than one.
        second_talker_growth: The nats that are added to that, times the square root of the voiced time.
        second_talker_rate: The nats that are added for each second in which the lesser talker speaks alone.
        overlap_bonus: The nats that are subtracted for each second with two voices.
        enrolled_talker_cost: Replaces `second_talker_cost` if both talkers are enrolled.
        max_spurious_overlap: The largest share of the voiced frames that can have two voices if there is one talker.
        enrolment_seconds: The voiced time of the recording that a talker's enrolment counts as.
        min_enrolment_seconds: The least voiced time in an enrolment recording.
        adaptation_seconds: The most voiced time that the network is adapted on, sampled from the whole recording.
        repeat_similarity: The cosine between pooled embeddings from which audio is a repeat, and is not adapted on.
        iterations: The most EM iterations from each start.
        tolerance: EM stops when an iteration gains fewer nats than this for each element.
        context: The evidence on each side of a block that its posteriors are computed from.
        lag: In live decoding, how long a frame waits for later evidence of its talker.
        live_block: The least live input that is processed at once, since each block recomputes its context.
        live_interval: The least live input between two adaptations.
        live_history: The most recent live input that each adaptation sees.
        calibration: The slope and offset from log(1 + posterior logit) to the logit of a correct assignment.
    """

    variables: dict[str, Any] = Field(default_factory=_create_default_variables)
    contour: ContourOptions = Field(default_factory=ContourOptions)
    faint_voices: FaintVoiceOptions | None = None
    solo_weight: float = Field(0.33, gt=0)
    overlap_weight: float = Field(1.0, gt=0)
    overlap_context: float = Field(1.0, ge=0, le=60)
    min_overlap: float = Field(0.04, ge=0)
    count_contour_weight: float = Field(1.0, gt=0)
    second_talker_cost: float = 16.0
    second_talker_growth: float = Field(0.0, ge=0)
    second_talker_rate: float = Field(6.0, ge=0)
    overlap_bonus: float = Field(100.0, ge=0)
    enrolled_talker_cost: float = -25.0
    max_spurious_overlap: float = Field(0.25, ge=0, le=1)
    enrolment_seconds: float = Field(3.0, ge=0)
    min_enrolment_seconds: float = Field(0.5, gt=0)
    adaptation_seconds: float = Field(300.0, ge=10, le=3600)
    repeat_similarity: float | None = Field(0.9, gt=0, le=1)
    iterations: int = Field(8, ge=1, le=1000)
    tolerance: float = Field(1e-3, ge=0)
    context: float = Field(5.0, ge=0, le=60)
    lag: float = Field(0.3, ge=0, le=60)
    live_block: float = Field(0.2, ge=0, le=60)
    live_interval: float = Field(2.0, ge=0.1, le=3600)
    live_history: float = Field(120.0, ge=1, le=3600)
    calibration: tuple[float, float] = (1.5, 0.0)
