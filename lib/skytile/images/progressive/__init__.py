"""Rewrites a progressive JPEG as a baseline one with the same coefficients, for the cutter."""

from skytile.images.progressive.transcoding import as_baseline

__all__ = ["as_baseline"]
