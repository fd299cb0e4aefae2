"""Parsing and applying a recipe's sequence of effects."""

from collections.abc import Sequence

import numpy as np

from gmpitch.errors import prefix_recipe_key
from gmpitch.options import validate_mapping
from gmpitch.pitch.training.clips import Clip
from gmpitch.pitch.training.effects import backgrounds, channels, intonation, scenes, voices  # noqa: F401 (registration)
from gmpitch.pitch.training.effects.effect import EFFECTS, Effect
from gmpitch.pitch.training.sources import AugmentationSources

_MIN_CLIP_SECONDS = 0.1  # Shorter clips are left unchanged.


def parse_effects(section: object) -> list[Effect]:
    """Validate a `vary` or `augment` section and return its effects in order. A key is its effect's default `type`."""
    effects = []
    for name, entry in validate_mapping(section).items():
        with prefix_recipe_key(name):
            entry = {"type": name, **validate_mapping(entry)}
            effects.append(EFFECTS.resolve_entry(entry).parse(entry))
    return effects


def apply_effects(
    effects: Sequence[Effect], clip: Clip, rng: np.random.Generator, sources: AugmentationSources
) -> Clip:
    """Apply each of `effects` to `clip` in turn, with its `chance`, if it is for the clip's kind."""
    for effect in effects:
        is_applicable = effect.kinds is None or clip.kind in effect.kinds
        if is_applicable and len(clip.samples) >= _MIN_CLIP_SECONDS * clip.rate and rng.random() < effect.chance:
            clip = effect.apply(clip, rng, sources)
    return clip
