"""Scoring a detector on the full sources of a split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Bools, Floats
from skytile.core.errors import BadFileError, MissingFileError, SkytileError, UsageError
from skytile.core.grid import Grid
from skytile.core.hashing import digest
from skytile.core.header import Header
from skytile.core.objects import Objects
from skytile.core.progress import Progress, silent
from skytile.core.source import MIXED, ZONES, Source
from skytile.core.threads import map_ahead
from skytile.dataset.reader import Reader, source_blob
from skytile.detection.detections import Detections
from skytile.detection.detector import IMAGES_AT_ONCE, Detector
from skytile.detection.run_folder import RunRecord
from skytile.detection.scoring import Image
from skytile.storage import Store


class HeldOut:
    """The part of a source that belongs to a split, and the objects there."""

    def __init__(self, source: Source, header: Header, objects: Objects, split: str) -> None:
        self.source, self.header = source, header
        self.ground = source.zones and Grid.of(source.zones.array == ZONES[split])
        # An object across the border is neither missed nor, if it is found, a false detection.
        self.truth = replace(objects, ignored=objects.ignored | ~self._holds(objects.xyxy))

    def own(self, found: Detections) -> Detections:
        centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
        return found[self._holds(np.hstack([centres, centres]))]

    def _holds(self, xyxy: Floats) -> Bools:
        if self.ground is None:
            return np.ones(len(xyxy), bool)
        low = np.minimum(xyxy[:, :2].astype(np.int64), np.subtract(self.header.size, 1))
        sides = np.maximum(np.ceil(xyxy[:, 2:]).astype(np.int64) - low, 1)
        return self.ground.within(1, np.hstack([low, sides]), self.header.size)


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


def plot_name(record: RunRecord, reader: Reader, split: str, mode: str) -> str:
    """Another dataset's plot does not take the place of the run's own."""
    is_own = record.dataset == reader.store.url or record.shards == reader.snapshot.shards_digest
    return f"{split}-{mode}{'' if is_own else '-' + digest(reader.store.url)[:8]}.png"


def detect_on(
    detector: Detector,
    parts: Sequence[HeldOut],
    sources: Store,
    classes: Sequence[str],
    progress: Progress = silent,
) -> list[Image]:
    """With the dataset's class ids, which are matched to the detector's by name."""
    ids = np.array([classes.index(name) if name in classes else -1 for name in detector.classes])
    if (ids < 0).all():
        raise UsageError(
            f"the run knows {', '.join(detector.classes)}, and the dataset has none of these"
        )

    def detect(part: HeldOut) -> Image:
        try:
            found = detector.detect(source_blob(sources, part.source), part.header, part.ground)
        except MissingFileError as error:
            raise SkytileError(f"{error}; if SOURCE has moved, name it with --source") from error
        except BadFileError as error:
            raise SkytileError(f"{sources.url_of(part.source.path)}: {error}") from error
        found = replace(found, category=ids[found.category])
        return Image(part.truth, part.own(found[found.category >= 0]))

    images = []
    with progress("Detecting", len(parts), "sources") as advance:
        for image in map_ahead(detect, parts, min(IMAGES_AT_ONCE, len(parts))):
            images.append(image)
            advance(1)
    return images
