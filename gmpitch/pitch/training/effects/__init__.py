"""The effects that a recipe's `train.vary` and `train.augment` sections declare."""
