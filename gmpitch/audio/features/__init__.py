"""Features: streams computed from samples, with one row for each frame."""

from gmpitch.audio.features import cochleagram, filters, periodicity, power, spectrum

__all__ = ["cochleagram", "filters", "periodicity", "power", "spectrum"]
