"""Structured mean field: the posterior as a product of independent chains, each solved by the exact engine."""
