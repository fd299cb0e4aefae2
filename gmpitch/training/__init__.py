"""The `learn` function and its datasets."""
