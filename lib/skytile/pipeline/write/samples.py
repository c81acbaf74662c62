"""From a planned part to samples: the cut images, with their keys and records."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from posixpath import basename, splitext
from typing import Any

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.hashing import digest
from skytile.dataset.sample import Ignored, Record, TileObjects
from skytile.geometry.objects import DECIMALS, as_xywh
from skytile.images import tile_transform
from skytile.pipeline.plan.parts import Part
from skytile.sources.header import scaled_size
from skytile.sources.suffixes import split_frame


def keys_of(part: Part) -> list[str]:
    """Readable, unique by the hash of the path, and short enough for a plain tar header."""
    path = part.source.path
    file, frame = split_frame(path)
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", splitext(basename(file))[0])[:40].strip("_-")
    stem += "" if frame is None else f"_{frame:06d}"
    scale = "" if part.scale == 1 else f"-s{part.scale:g}".replace(".", "_")
    prefix = f"{stem or 'source'}-{digest(path)[:16]}{scale}"
    return [f"{prefix}-x{x}-y{y}" for x, y in part.windows[:, :2].tolist()]


def records_of(part: Part) -> Iterator[Record]:
    pieces, listed = part.contents, part.contents.listed
    boxes = as_xywh(pieces.shown.xyxy.round(DECIMALS)).round(DECIMALS)
    shown = pieces.shown[listed]
    columns: list[Sequence[Any] | None] = [
        boxes[listed].tolist(),
        shown.category.tolist(),
        shown.id.tolist(),
        pieces.visible[listed].round(DECIMALS).tolist(),
        shown.difficult.tolist() if part.has_difficult else None,
        None if shown.outlines is None else shown.outlines.tolist(),
        None if shown.corners is None else _lists(shown.corners),
        None if shown.points is None else _lists(shown.points),
    ]
    ignored = boxes[~listed].tolist()
    edges = np.arange(len(part.windows) + 1)
    spans = (
        pairwise(pieces.window[rows].searchsorted(edges).tolist()) for rows in (listed, ~listed)
    )
    size = scaled_size(part.header.size, part.scale)
    for (x, y, width, height), (a, b), (c, d) in zip(part.windows.tolist(), *spans, strict=True):
        values: list[Any] = [None if column is None else column[a:b] for column in columns]
        record = Record(
            part.source.path,
            part.source.flight,
            x,
            y,
            width,
            height,
            part.scale,
            TileObjects(*values),
            Ignored(ignored[c:d]),
        )
        if x + width > size[0] or y + height > size[1]:
            record.padding = [max(0, x + width - size[0]), max(0, y + height - size[1])]
        if part.header.georeference:
            record.crs = part.header.georeference.crs
            record.transform = list(tile_transform(part.header, x, y, part.scale) or ())
        yield record


def _lists(rows: Floats) -> list[list[float]]:
    """A plain box among oriented ones has no corners, and one among points no point."""
    return [[] if np.isnan(row[0]) else row for row in rows.round(DECIMALS).tolist()]
