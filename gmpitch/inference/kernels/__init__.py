"""The compiled loops that interpret a program. `encoding.py` defines their inputs; docs/engine.md has the rules."""
