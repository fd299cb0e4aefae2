"""A picklable task that tracks one recording."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gmpitch.errors import prefix_errors
from gmpitch.formats.manifests import Recording
from gmpitch.model.model import Model
from gmpitch.pitch.speakers.turns import Turn
from gmpitch.pitch.track import Track
from gmpitch.workflows.model_names import validate_model


class TrackingTask:
    """A model with the options of `Model.track`. A manifest's channel and range apply where the options give none.

    Constructing it tracks a moment of silence. That refuses invalid options once, instead of for each file, and loads
    the kernels before any worker is forked.

    Attributes:
        empty_track: The track of that silence, which has the columns and speakers of every other one-channel track,
            except for the names that `turns` gives.
    """

    def __init__(self, model: Model, options: Mapping[str, Any] | None = None) -> None:
        self.model = validate_model(model)
        self.options = {name: value for name, value in (options or {}).items() if value is not None}
        general_options = {name: value for name, value in self.options.items() if name not in ("channel", "turns")}
        self.empty_track = model.track(np.zeros(800), 16000, **general_options)

    @property
    def accepts_turns(self) -> bool:
        """Whether the model assigns voices to talkers, and no option tells it who is who."""
        has_speakers = "enrol" in self.options or "turns" in self.options or self.options.get("channel") == "each"
        return self.model.tracker.speaker_assigner is not None and not has_speakers

    def __call__(self, recording: Recording, turns: Sequence[Turn] = ()) -> Track:
        defaults: dict[str, Any] = {"channel": recording.channel, "fmin": recording.fmin, "fmax": recording.fmax}
        defaults["turns"] = turns or None
        with prefix_errors(recording.audio):
            return self.model.track(recording.audio, **defaults | self.options)
