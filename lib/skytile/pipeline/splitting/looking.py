"""The little that a draw needs from pixels. A file that cannot be read is left to the cutter."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from skytile.core.errors import BadFileError, ChangedFileError, MissingFileError
from skytile.core.header import Geotag, Header
from skytile.core.source import Source
from skytile.core.splits.calibration import Shift, clusters_to_match, correction_from
from skytile.core.splits.footprints import NADIR_DEG, Correction, tilt_deg
from skytile.images import probe, read_rgb
from skytile.matching.alignment import align, plain_products
from skytile.matching.features import Features, find_features
from skytile.matching.filters import grey_of
from skytile.matching.fingerprints import fingerprint_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.known import claiming, headers_of, is_loose, is_returning
from skytile.storage import Store, StoredBlob

T = TypeVar("T")

_MATCHED_PX = 400
_FEATURES = 600


class _File(NamedTuple):
    """A source without its labels, which workers do not need."""

    path: str
    size: int
    stamp: str
    header: Header

    def blob(self, store: Store) -> StoredBlob:
        return StoredBlob(store, self.path, self.size, self.stamp)


def _files(sources: Sequence[Source]) -> list[_File]:
    pairs = zip(sources, headers_of(sources), strict=True)
    return [_File(each.path, each.size, each.stamp, header) for each, header in pairs]


def with_fingerprints(
    sources: Sequence[Source], settled: pa.Table, store: Store, engine: Engine
) -> tuple[list[Source], pa.Table]:
    """Sources that the user placed get one only once there is a newcomer to compare them with."""
    sources = list(sources)
    placeless = [
        row
        for row, each in enumerate(sources)
        if each.header and not (each.header.geotag or each.header.georeference)
    ]
    if not any(is_loose(sources[row]) or is_returning(sources[row]) for row in placeless):
        return sources, settled

    def taken(task: Callable[[Store, T], bytes | None], files: Sequence[T]) -> list[bytes | None]:
        at_once = store.requests_at_once // 4
        return engine.each(partial(task, store), files, "Finding near copies", at_once)

    rows = [row for row in placeless if not sources[row].fingerprint]
    found = taken(_fingerprint, _files([sources[row] for row in rows]))
    for row, fingerprint in zip(rows, found, strict=True):
        sources[row] = replace(sources[row], fingerprint=fingerprint)

    unseen = pc.and_(pc.is_null(settled["footprint"]), pc.is_null(settled["fingerprint"]))
    if (lacking := claiming(settled) & unseen.to_numpy(zero_copy_only=False)).any():
        columns = settled.select(["source", "size", "stamp"]).filter(lacking).to_pydict()
        found = taken(_settled_fingerprint, list(zip(*columns.values(), strict=True)))
        filled = pc.replace_with_mask(
            settled["fingerprint"].combine_chunks(), pa.array(lacking), pa.array(found, pa.binary())
        )
        settled = settled.drop_columns("fingerprint").append_column("fingerprint", filled)
    return sources, settled


def _fingerprint(store: Store, file: _File) -> bytes | None:
    with suppress(BadFileError):
        if not file.header.windowed:
            return fingerprint_of(file.blob(store), file.header)
    return None


def _settled_fingerprint(store: Store, listed: tuple[str, int, str]) -> bytes | None:
    # A flight that waits for its ready marker may be in any state.
    with suppress(BadFileError, MissingFileError, ChangedFileError):
        return _fingerprint(store, _File(*listed, probe(StoredBlob(store, *listed))))
    return None


def corrections(
    flights: Sequence[Sequence[Source]], width_m: float | None, store: Store, engine: Engine
) -> list[Correction | None]:
    """For each run of geotagged frames from one camera, what a few of them show."""
    plans = []
    for flight in flights:
        frames = [
            (file, tag)
            for file in _files(flight)
            if (tag := file.header.geotag) and abs(tilt_deg(tag)) <= NADIR_DEG
        ]
        clusters = clusters_to_match([tag for _, tag in frames]) if frames else []
        plans.append([[frames[at] for at in cluster] for cluster in clusters])
    tasks = [cluster for plan in plans for cluster in plan]
    if not tasks:
        return [None] * len(plans)
    with plain_products():
        shifts = iter(engine.each(partial(_shifts, store), tasks, "Measuring footprints", 2))
    return [correction_from(list(islice(shifts, len(plan))), width_m) for plan in plans]


def _shifts(store: Store, cluster: Sequence[tuple[_File, Geotag]]) -> list[Shift]:
    frames: list[tuple[Geotag, Features, complex]] = []
    for file, tag in cluster:
        with suppress(BadFileError):
            image = Image.fromarray(read_rgb(file.blob(store), file.header, None, _MATCHED_PX))
            frames.append((tag, find_features(grey_of(image), _FEATURES), complex(*image.size) / 2))
    shifts = []
    for (first, ours, our_centre), (second, theirs, their_centre) in combinations(frames, 2):
        if alignment := align(ours, theirs):
            [here] = alignment.backward(np.array([their_centre]))
            [there] = alignment.forward(np.array([our_centre]))
            shifts.append(Shift(first, second, _offset(here, our_centre)))
            shifts.append(Shift(second, first, _offset(there, their_centre)))
    return shifts


def _offset(point: complex, centre: complex) -> complex:
    """Rounded, so that the last digits of one machine's arithmetic decide nothing."""
    return complex(
        np.round(complex(point - centre) / max(centre.real, centre.imag) / 2, 3)
    ).conjugate()
