"""Neural architectures for pitch: their recipe options and their torch modules."""
