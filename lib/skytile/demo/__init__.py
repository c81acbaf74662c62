"""Sample flights that the package draws itself, so that a first run needs no data."""

from skytile.demo.flights import draw_flights

__all__ = ["draw_flights"]
