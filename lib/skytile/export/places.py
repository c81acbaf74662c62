"""Where a tile lies in its source."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.reviewed import on_source
from skytile.sources.header import scaled_size

PLACE = ["key", "source", "x", "y", "width", "height", "scale"]  # columns of the table of tiles


def window_of(tile: Mapping[str, Any], source_size: tuple[int, int]) -> Floats:
    """(4,) xyxy in the source's own pixels."""
    xywh = np.array([[tile[name] for name in ("x", "y", "width", "height")]])
    return np.asarray(on_source(xywh, scaled_size(source_size, tile["scale"]), source_size)[0])
