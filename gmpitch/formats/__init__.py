"""Users' files: audio, tables, tracks, recipes, models, pictures and other libraries' networks."""
