"""One pass over the sources manifests, which keeps what the page's sections need."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Floats, Ints
from skytile.core.progress import Progress
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.dataset.source_rows import SOURCES, sources_of
from skytile.geometry.objects import Objects, as_xywh
from skytile.sources.gsd import gsd_of
from skytile.sources.source import Source

_OUTLINES = SOURCES.field("label_outlines")


@dataclass(frozen=True, slots=True, eq=False)
class Census:
    # Each with its split as the manifest shows it, and without its labels
    sources: list[Source]
    # Of the objects in sources in use, ignore regions left out
    sizes: Floats  # (n, 2) width and height
    categories: Ints
    gsd: Floats  # of each one's source; NaN if unknown
    # The source that says most about the grid
    example: tuple[Source, Objects] | None


def take_census(data: Reader, progress: Progress) -> Census:
    sources, boxes, categories = [], [np.empty((0, 4))], [np.empty(0, np.int64)]
    gsd = [np.empty(0)]
    example, best = None, (False, False, -1)
    with progress("Reading manifests", data.snapshot.counts.sources, "sources") as advance:
        for source, split in _without_outlines(data):
            advance(1)
            sources.append(replace(source, labels=None, split=split))
            if not source.in_use:
                continue
            objects = data.objects_of(source)
            boxes.append(objects.xyxy[~objects.ignored])
            categories.append(objects.category[~objects.ignored])
            known = gsd_of(source.header) if source.header else None
            gsd.append(np.full(len(boxes[-1]), known or np.nan))
            # One that has tiles, in train if can be, and then the most objects
            merit = (bool(source.tally), "train" in source.tally, len(boxes[-1]))
            if source.parts and merit > best:
                example, best = (source, objects), merit
    sources.sort(key=lambda source: source.path)
    sizes = as_xywh(np.concatenate(boxes))[:, 2:]
    return Census(sources, sizes, np.concatenate(categories), np.concatenate(gsd), example)


def _without_outlines(data: Reader) -> Iterator[tuple[Source, str | None]]:
    """Millions of polygons take longer to unpack than all the rest of the page."""
    columns = [name for name in SOURCES.names if name != _OUTLINES.name]
    for path in data.snapshot.sources:
        table = read_manifest(data.store, data.snapshot, path, columns)
        yield from zip(
            sources_of(table.append_column(_OUTLINES, pa.nulls(len(table), _OUTLINES.type))),
            table["split"].to_pylist(),
            strict=True,
        )
