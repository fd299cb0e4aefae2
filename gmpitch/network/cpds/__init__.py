"""The built-in CPD families, one to a module."""
