"""Training data for pitch: labels, augmentation, example sampling and validation."""
