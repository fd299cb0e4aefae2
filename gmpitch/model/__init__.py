"""The Model class: its construction from a recipe, its summary and its conversion."""
