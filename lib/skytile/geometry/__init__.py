"""Objects, windows, clipping and outlines: NumPy, with no I/O."""
