"""Audio sources, resampling, framing and features."""
