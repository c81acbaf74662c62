"""Checks footprints against pixels, for the flights whose footprints decide something."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, islice

import numpy as np
from PIL import Image

from skytile.core.arrays import Ints
from skytile.core.errors import BadFileError
from skytile.core.groups import by_key, members
from skytile.core.header import Geotag
from skytile.core.source import Source
from skytile.core.splits.assignment import Assignment
from skytile.core.splits.calibration import Shift, clusters_to_match, correction_from
from skytile.core.splits.footprints import (
    GUESS,
    KIND,
    NADIR_DEG,
    RASTER,
    Correction,
    footprints_of,
    stated_width_m,
    tilt_deg,
)
from skytile.core.splits.shares import NO_SPLIT
from skytile.images import read_rgb
from skytile.overlap.features import Features, find_features
from skytile.overlap.filters import grey_of
from skytile.overlap.homography import align, single_threaded_blas
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.draw import Draw
from skytile.pipeline.splitting.looking import File, files_of
from skytile.storage import Store

_MATCHED_PX = 400
_FEATURES = 600


def with_measured_footprints(
    draw: Draw, result: Assignment, everyone: Sequence[Source], store: Store, engine: Engine
) -> Draw:
    """Any frame of `everyone` may be matched, be it withheld or placed already."""
    runs = _doubtful_runs(draw, result)
    firsts = [draw.sources[run[0]] for run in runs]
    frames: dict[Hashable, list[Source]] = {_camera(source): [] for source in firsts}
    flights = {source.flight for source in firsts}
    for source in everyone:
        if source.flight in flights and (camera := _camera(source)) in frames:
            frames[camera].append(source)
    corrections = _corrections(list(frames.values()), draw.recipe.footprint, store, engine)

    footprints, is_final = draw.footprints.copy(), draw.is_final.copy()
    unmeasurable = draw.unmeasurable
    for run, first, correction in zip(runs, firsts, corrections, strict=True):
        is_final[run] = True
        if correction:
            headers = [draw.headers[row] for row in run]
            footprints[run] = footprints_of(headers, draw.recipe.footprint, correction)
        elif footprints[run[0], KIND] == GUESS and (draw.splits[run] == NO_SPLIT).sum() > 1:
            unmeasurable |= {first.flight}
    return replace(draw, footprints=footprints, is_final=is_final, unmeasurable=unmeasurable)


def _doubtful_runs(draw: Draw, result: Assignment) -> list[Ints]:
    """The rows of each camera in a flight, where the result hangs on one of their footprints."""
    kind, count = draw.footprints[:, KIND], len(draw.sources)
    is_open = ~draw.is_final & (kind != RASTER)
    doubtful = is_open & np.where(kind == GUESS, result.disputed[:count], result.on_border[:count])
    rows = np.flatnonzero(is_open & np.isin(draw.flights, draw.flights[doubtful]))
    cameras = np.zeros(count, np.int64)
    cameras[rows] = by_key(_camera(draw.sources[row]) for row in rows.tolist())
    return [run for run in members(cameras, rows) if doubtful[run].any()]


def _camera(source: Source) -> Hashable:
    if not (source.header and (tag := source.header.geotag)):
        return None
    return source.flight, max(source.header.size), tag.spread, stated_width_m(tag) is None


def _corrections(
    flights: Sequence[Sequence[Source]], width_m: float | None, store: Store, engine: Engine
) -> list[Correction | None]:
    """For each run of geotagged frames from one camera, what a few of them show."""
    plans = []
    for flight in flights:
        frames = [
            (file, tag)
            for file in files_of(flight)
            if (tag := file.header.geotag) and abs(tilt_deg(tag)) <= NADIR_DEG
        ]
        clusters = clusters_to_match([tag for _, tag in frames]) if frames else []
        plans.append([[frames[at] for at in cluster] for cluster in clusters])
    tasks = [cluster for plan in plans for cluster in plan]
    if not tasks:
        return [None] * len(plans)
    with single_threaded_blas():
        shifts = iter(engine.each(partial(_shifts, store), tasks, "Measuring footprints", 2))
    return [correction_from(list(islice(shifts, len(plan))), width_m) for plan in plans]


def _shifts(store: Store, cluster: Sequence[tuple[File, Geotag]]) -> list[Shift]:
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
