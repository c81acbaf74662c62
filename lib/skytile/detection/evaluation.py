"""Scoring a detector on the full sources of a split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skytile.core.arrays import Bools, Floats
from skytile.core.errors import MissingFileError, SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.core.progress import Progress, silent
from skytile.core.text import first_few
from skytile.dataset.reader import Reader, source_blob
from skytile.detection.boxes import centres
from skytile.detection.detections import Detections
from skytile.detection.inference import Failed, Input, Slicer, detect
from skytile.detection.models.protocol import Model, Run
from skytile.detection.scoring import Image
from skytile.detection.settings import Options
from skytile.geometry.grid import Grid
from skytile.geometry.objects import Objects
from skytile.geometry.reviewed import is_reviewed
from skytile.sources.header import Header
from skytile.sources.source import MIXED, ZONES, Source
from skytile.storage import Store


class HeldOut:
    """The part of a source that belongs to a split, and the objects there."""

    def __init__(self, source: Source, header: Header, objects: Objects, split: str) -> None:
        self.source, self.header = source, header
        self.ground = source.zones and Grid.of(source.zones.array == ZONES[split])
        # An object across the border is neither missed nor, if it is found, a false detection.
        self.truth = replace(objects, ignored=objects.ignored | ~self._holds(objects.xyxy))

    def own(self, found: Detections) -> Detections:
        return found[self._holds(np.tile(centres(found.xyxy), 2))]

    def _holds(self, xyxy: Floats) -> Bools:
        reviewed = is_reviewed(self.source.labels, xyxy)
        if self.ground is None:
            return reviewed
        low = np.minimum(xyxy[:, :2].astype(np.int64), np.subtract(self.header.size, 1))
        sides = np.maximum(np.ceil(xyxy[:, 2:]).astype(np.int64) - low, 1)
        return reviewed & self.ground.within(1, np.hstack([low, sides]), self.header.size)


def held_out(reader: Reader, split: str, only_with_objects: bool = False) -> list[HeldOut]:
    parts = [
        HeldOut(source, source.header, reader.objects_of(source), split)
        for source in reader.records([split, MIXED])
        if source.status in ("tiled", "skipped") and source.header and source.labels
        if source.zones is None or ZONES[split] in source.zones.cells
    ]
    with_objects = [part for part in parts if not part.truth.ignored.all()]
    if not with_objects:
        counts = reader.snapshot.counts.splits
        others = [name for name in ZONES if name in counts and counts[name].objects]
        raise UsageError(
            f"the {split} split of {reader.store.url} has no objects to score; "
            f"these splits have: {', '.join(others) or 'none'}"
        )
    return sorted(with_objects if only_with_objects else parts, key=lambda part: part.source.path)


def plot_name(run: Run, reader: Reader, split: str, mode: str) -> str:
    """Another dataset's plot does not take the place of the run's own."""
    mark = "" if was_trained_on(run, reader) else f"-{digest(reader.store.url)[:8]}"
    return f"{split}-{mode}{mark}.png"


def was_trained_on(run: Run, reader: Reader) -> bool:
    return run.dataset == reader.store.url or run.shards == reader.snapshot.shards_digest


def detect_on(
    model: Model,
    options: Options,
    parts: Sequence[HeldOut],
    sources: Store,
    classes: Sequence[str],
    progress: Progress = silent,
) -> list[Image]:
    """With the dataset's class ids, which are matched to the model's by name."""
    _require_shared(model.classes, classes)
    by_path = {part.source.path: part for part in parts}
    inputs = [
        Input(path, partial(source_blob, sources, replace(part.source, labels=None)), part.ground)
        for path, part in by_path.items()
    ]
    images, named = {}, set[str]()
    try:
        with progress("Detecting", len(parts), "sources") as advance:
            for result in detect(model, Slicer.of(model.recipe, options), inputs, options):
                if isinstance(result, Failed):
                    raise SkytileError(f"{sources.url_of(result.path)}: {result.cause}")
                part, found = by_path[result.path], result.found
                named.update(found.names)
                images[result.path] = Image(part.truth, part.own(found.among(classes)))
                advance(1)
    except MissingFileError as error:
        raise SkytileError(f"{error}; if SOURCE has moved, name it with --source") from error
    _require_shared(model.classes or sorted(named), classes)
    return [images[path] for path in by_path]


def _require_shared(known: Sequence[str], classes: Sequence[str]) -> None:
    if known and set(known).isdisjoint(classes):
        raise UsageError(
            f"the model knows {first_few(known, 10)}, and the dataset has none of these; "
            "--classes gives the model's classes other names"
        )
