"""Pitch on top of the engine: state grids, tracks, labels, mixing, augmentation and error measures."""

from gmpitch.pitch import grids
from gmpitch.pitch.networks import options, two_speaker_options

__all__ = ["grids", "options", "two_speaker_options"]
