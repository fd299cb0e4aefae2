"""Kernel compilation, stream pipelines, parallel execution and optional imports."""
