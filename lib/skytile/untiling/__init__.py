"""From labels made on exported tiles to a COCO file on the full sources."""

from skytile.untiling.job import Untiled, untile

__all__ = ["Untiled", "untile"]
