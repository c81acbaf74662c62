"""The little that a draw needs from pixels. A file that cannot be read is left to the cutter."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from skytile.core.errors import BadFileError
from skytile.core.header import Geotag, Header
from skytile.core.source import Source
from skytile.core.splits.calibration import Shift, clusters_to_match, correction_from
from skytile.core.splits.footprints import NADIR_DEG, Correction, tilt_deg
from skytile.images import read_rgb
from skytile.matching.alignment import align, plain_products
from skytile.matching.features import Features, find_features
from skytile.matching.filters import grey_of
from skytile.matching.fingerprints import fingerprint_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.known import headers_of
from skytile.storage import Store, StoredBlob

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


def fingerprints(sources: Sequence[Source], store: Store, engine: Engine) -> list[bytes | None]:
    task = partial(_fingerprint, store)
    return engine.each(task, _files(sources), "Finding near copies", store.requests_at_once // 4)


def _fingerprint(store: Store, file: _File) -> bytes | None:
    with suppress(BadFileError):
        if not file.header.windowed:
            return fingerprint_of(file.blob(store), file.header)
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
