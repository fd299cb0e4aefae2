"""Figures. Each public function returns a matplotlib figure, and saves it if given a path."""
