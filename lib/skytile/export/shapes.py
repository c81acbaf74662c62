"""A folder holds one kind of shape, whatever each object was labelled with."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools, Floats
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.geometry.objects import Outline

if TYPE_CHECKING:
    from skytile.detection.detections import Detections

# The first wins a tie, as it loses the least.
KINDS = ("polygons", "oriented", "boxes")


def labelled_kinds(data: Reader) -> Counter[str]:
    """How many of the tiled sources' objects have each kind of shape."""
    kinds = Counter(dict.fromkeys(KINDS, 0))
    columns = ["status", "label_ignored", "label_outlines", "label_corners"]
    for path in data.snapshot.sources:
        table = read_manifest(data.store, data.snapshot, path, columns)
        table = table.filter(pc.field("status") == "tiled")
        polygons = int(_outlined(table).sum())
        # YOLO's four points are both kinds, and count once.
        both = table.filter(pc.field("label_outlines").is_valid())
        both = both.filter(pc.field("label_corners").is_valid())
        oriented = int(_cornered(table).sum() - (_cornered(both) & _outlined(both)).sum())
        objects = int((~pc.list_flatten(table["label_ignored"]).to_numpy()).sum())
        kinds.update(polygons=polygons, oriented=oriented, boxes=objects - polygons - oriented)
    return +kinds


def prelabelled_kinds(offered: Sequence["Detections"]) -> Counter[str]:
    kinds = Counter[str]()
    for found in offered:
        kinds["boxes" if found.corners is None else "oriented"] += len(found)
    return +kinds


def _outlined(sources: pa.Table) -> Bools:
    """For each object of the sources that have outlines at all."""
    parts = pc.list_value_length(pc.list_flatten(sources["label_outlines"]))
    return np.asarray(parts.to_numpy() > 0)


def _cornered(sources: pa.Table) -> Bools:
    """Likewise. Corners are eight numbers for each object, which are NaN if it has none."""
    return np.asarray(np.isfinite(pc.list_flatten(sources["label_corners"]).to_numpy()[::8]))


def area_of(outline: Outline) -> float:
    rings = ((ring[::2], ring[1::2]) for ring in outline)
    return sum(
        abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))) / 2
        for xs, ys in rings
    )


def joined(outline: Outline) -> Floats:
    """(n, 2): the parts as one ring, linked there and back by bridges that have no area."""
    ring, *others = (np.reshape(part, (-1, 2)) for part in outline)
    for other in others:
        from scipy.spatial import KDTree

        distances, nearest = KDTree(ring).query(other)
        end = distances.argmin()
        start = nearest[end]
        ring = np.vstack([ring[: start + 1], other[end:], other[: end + 1], ring[start:]])
    return ring
