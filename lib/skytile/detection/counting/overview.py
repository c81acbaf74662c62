"""One picture of a flight: its images laid on the ground, with a ring for each object."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from skytile.core.arrays import Bytes, Floats
from skytile.core.groups import members
from skytile.core.threads import map_ahead, usable_cores
from skytile.detection.counting import Counted
from skytile.detection.counting.ground import EARTH
from skytile.detection.pictures import as_jpeg, colour_of
from skytile.overlap.graph import CORNERS, mapped

_SIDE_PX = 2400
_REACH_WIDTHS = 1.5  # An oblique view is drawn only this far from its middle.
_MARGIN_PX, _LINE_PX, _RING_PX = 12, 24, 5


def overview(
    counted: Counted,
    object_classes: Sequence[str],
    classes: tuple[str, ...],
    read: Callable[[int, int], Bytes],
) -> bytes:
    """Of the site with the most images. `read` gives an image by its row and longest side."""
    ground = counted.ground
    site = Counter(ground.site.tolist()).most_common(1)[0][0]
    rows = np.flatnonzero(ground.site == site)
    corners = np.stack(mapped(ground.matrix[rows], CORNERS), 2)
    middles = ground.centre[rows].view(np.float64).reshape(-1, 2)
    reach = _REACH_WIDTHS * ground.width[rows, None]
    low, high = (
        np.maximum(corners.min(1), middles - reach),
        np.minimum(corners.max(1), middles + reach),
    )
    west, south = low.min(0)
    east, north = high.max(0)
    scale = _SIDE_PX / max(east - west, north - south)
    to_canvas = np.array([[scale, 0, -west * scale], [0, -scale, north * scale], [0, 0, 1]])
    size = max(math.ceil((east - west) * scale), 400), max(math.ceil((north - south) * scale), 200)
    pixels = np.full((size[1], size[0], 3), 32, np.uint8)
    nearest = np.full(size[::-1], np.inf, np.float32)

    sides = np.ceil(ground.width * scale).clip(16, _SIDE_PX).astype(int).tolist()
    pictures = map_ahead(lambda row: read(row, sides[row]), rows.tolist(), min(usable_cores(), 8))
    for row, picture, (left, bottom), (right, top) in zip(rows, pictures, low, high, strict=True):
        box = to_canvas[:2] @ [[left, right], [top, bottom], [1, 1]]
        part = tuple(slice(max(int(start), 0), math.ceil(stop)) for start, stop in box[::-1])
        back = np.linalg.inv(to_canvas @ ground.matrix[row])
        _lay(
            picture,
            back @ [[1, 0, part[1].start], [0, 1, part[0].start], [0, 0, 1]],
            pixels[part],
            nearest[part],
        )

    canvas = Image.fromarray(pixels)
    draw, shown = ImageDraw.Draw(canvas), Counter[str]()
    on_site = np.flatnonzero((ground.site[counted.image] == site) & ~np.isnan(counted.places))
    for sightings in members(counted.object, on_site):
        place, name = counted.places[sightings].mean(), object_classes[counted.object[sightings[0]]]
        x, y, _ = to_canvas @ [place.real, place.imag, 1]
        draw.circle((x, y), _RING_PX, outline=colour_of(name, classes), width=2)
        shown[name] += 1
    lines = [
        (f"{name}: {count:,}", colour_of(name, classes)) for name, count in shown.most_common(20)
    ]
    where = f"North is up; {east - west:,.0f} m across" if site == EARTH else "Not on the map"
    lines.append((f"{where}; {len(rows):,} of {len(ground.site):,} images", "black"))
    for number, (text, colour) in enumerate(lines):
        corner = _MARGIN_PX, _MARGIN_PX + number * _LINE_PX
        draw.text(corner, text, "white", font_size=18, stroke_width=2, stroke_fill=colour)
    return as_jpeg(canvas)


def _lay(picture: Bytes, to_unit: Floats, pixels: Bytes, nearest: Floats) -> None:
    """Each pixel comes from the image that has it nearest to its middle."""
    down, across = np.indices(nearest.shape, np.float32).reshape(2, -1) + 0.5
    points = np.stack([across, down, np.ones_like(down)])
    x, y = (each.reshape(nearest.shape) for each in mapped(to_unit[None], points))
    off_centre = np.maximum(abs(x - 0.5), abs(y - 0.5))
    taken = off_centre < np.minimum(nearest, 0.4999)
    height, width = picture.shape[:2]
    pixels[taken] = picture[(y[taken] * height).astype(int), (x[taken] * width).astype(int)]
    nearest[taken] = off_centre[taken]
