"""The columns that say where and when a source or a tile was taken, and at what resolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Floats
from skytile.dataset.sample import Record
from skytile.sources.gsd import gsd_of
from skytile.sources.header import Header, scaled_size

CAPTURE = {
    "gsd": pa.float64(),  # metres a pixel
    "altitude": pa.float64(),  # metres above the ground, or above the take-off
    "captured_at": pa.timestamp("ms"),  # by the camera's clock, whose zone is not known
}
POSITION = {"latitude": pa.float64(), "longitude": pa.float64()}
GROUND = CAPTURE | POSITION


def capture_of(header: Header | None) -> dict[str, Any]:
    if header is None:
        return dict.fromkeys(CAPTURE)
    return {
        "gsd": gsd_of(header),
        "altitude": header.geotag and header.geotag.height_m,
        "captured_at": None if header.captured_at is None else round(header.captured_at * 1000),
    }


def tile_columns(
    header: Header, corners: Floats | None, records: Sequence[Record]
) -> dict[str, list[Any]]:
    """For tiles of one source. A tile's position is that of its centre."""
    known = capture_of(header) | dict.fromkeys(POSITION)
    columns = {name: [value] * len(records) for name, value in known.items()}
    if gsd := known["gsd"]:
        columns["gsd"] = [float(f"{gsd / record.scale:.5g}") for record in records]
    if records and corners is not None:
        centres = [(each.x + each.width / 2, each.y + each.height / 2) for each in records]
        sizes = [scaled_size(header.size, each.scale) for each in records]
        longitude, latitude = _within(corners, np.divide(centres, sizes)).T
        columns["latitude"] = latitude.round(8).tolist()
        columns["longitude"] = ((longitude + 180) % 360 - 180).round(8).tolist()
    return columns


def corners_of(headers: Sequence[Header]) -> list[Floats | None]:
    """(4, 2) longitude and latitude, clockwise from the top left, where a header places them."""
    from skytile.overlap.footprints import CORNERS, KIND, PLACED, PLANE, RASTER, footprints_of

    return [
        each[CORNERS].reshape(4, 2) if each[KIND] in (RASTER, PLACED) and not each[PLANE] else None
        for each in footprints_of(headers)
    ]


def _within(corners: Floats, unit: Floats) -> Floats:
    """Points of the unit square, by the homography that takes it to the corners."""
    _, across, far, down = corners - corners[0]
    a, b = np.linalg.lstsq(np.column_stack([across - far, down - far]), -far, rcond=None)[0]
    weights = unit * (a, b)
    depth = 1 - unit.sum(axis=1, keepdims=True) + weights.sum(axis=1, keepdims=True)
    return np.asarray(corners[0] + weights @ [across, down] / depth)
