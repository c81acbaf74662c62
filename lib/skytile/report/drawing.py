"""Pictures as data URIs, and shapes as SVG paths. Neither ever holds a user's text."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from skytile.core.arrays import Bytes, Ints
from skytile.core.blob import MemoryBlob
from skytile.dataset.sample import Tile
from skytile.images import probe, read_rgb

# Classes take turns at the stylesheet's colours.
CLASS_COLOURS = 8
_MOST_VERTICES = 48


def data_uri(pixels: Bytes) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def tile_pixels(tile: Tile, longest_side: int) -> Bytes:
    blob = MemoryBlob(tile.data)
    return read_rgb(blob, probe(blob), longest_side=longest_side)


def boxes_path(xywh: ArrayLike) -> str:
    rows = np.reshape(xywh, (-1, 4)).round(1).tolist()
    return "".join(f"M{x:g} {y:g}h{w:g}v{h:g}h{-w:g}z" for x, y, w, h in rows)


def rings_path(rings: Iterable[ArrayLike]) -> str:
    commands = []
    for ring in rings:
        points = np.reshape(ring, (-1, 2))
        values = points[:: -(-len(points) // _MOST_VERTICES)].round(1).ravel().tolist()
        commands.append(f"M{' '.join(f'{value:g}' for value in values)}z")
    return "".join(commands)


def dots_path(points: ArrayLike) -> str:
    """Lines of no length, which a round cap draws as dots."""
    return "".join(f"M{x:g} {y:g}h0" for x, y in np.reshape(points, (-1, 2)).round(1).tolist())


def lines_path(ends: ArrayLike) -> str:
    rows = np.reshape(ends, (-1, 4)).round(1).tolist()
    return "".join(f"M{x0:g} {y0:g} {x1:g} {y1:g}" for x0, y0, x1, y1 in rows)


def by_colour(categories: ArrayLike) -> dict[int, Ints]:
    """The rows that take each colour, the commonest first so that rare ones lie on top."""
    colours = np.asarray(categories, np.int64) % CLASS_COLOURS
    rows = {colour: np.flatnonzero(colours == colour) for colour in np.unique(colours).tolist()}
    return dict(sorted(rows.items(), key=lambda item: -len(item[1])))


def sample(count: int, most: int) -> Ints:
    """Positions in order, and the same ones each time: one snapshot gives one page."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
