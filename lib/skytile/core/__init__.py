"""Recipes, objects, windows and splits: pure NumPy, no I/O."""
