"""`--most`: the tiles that would teach most, each piece of ground once, spread over flights."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import shapely

from skytile.core.arrays import Floats
from skytile.core.errors import SkytileError
from skytile.core.hashing import rank
from skytile.core.progress import Progress
from skytile.core.threads import map_ahead, usable_cores
from skytile.dataset.reader import Reader, source_blob
from skytile.detection.boxes import centres, corners_of
from skytile.detection.counting import description_of, laid_out
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.export.places import PLACE, window_of
from skytile.sources.source import Source
from skytile.storage import Store

Row = dict[str, Any]  # of the table of tiles

_DOUBTS = 3  # of a tile that count, so that a thicket of false boxes does not outrank all else
_PLAIN_WORTH = 0.02  # of a tile in which the model sees nothing, or is sure
_CANDIDATES = 30  # of a flight, for each tile asked for; only their sources are read
# Of a tile, that chosen ones may show: while there is a choice, and at the very most
_SHARES_SHOWN = (0.05, 0.5)


def most_telling(
    data: Reader, most: int, found: Mapping[str, Detections], sources: Store, progress: Progress
) -> tuple[list[str], list[str]]:
    """The keys of up to `most` tiles, and remarks."""
    flights: dict[str, list[Row]] = defaultdict(list)
    for row in data.tiles.select(["flight", *PLACE]).to_pylist():
        worth = _PLAIN_WORTH + (uncertainty(found[row["key"]].score) if found else 0)
        flights[row["flight"]].append(row | {"worth": worth})
    for rows in flights.values():
        rows.sort(key=lambda row: (-row["worth"], rank(data.recipe.seed, row["key"])))
        del rows[_CANDIDATES * most :]
    needed = {row["source"] for rows in flights.values() for row in rows}
    records = {source.path: source for source in data.records() if source.path in needed}

    queues, unread = [], list[str]()
    with progress("Matching", len(needed), "sources") as advance:
        for _, rows in sorted(flights.items()):
            paths = sorted({row["source"] for row in rows})
            images = _described([records[path] for path in paths], sources, unread)
            queues.append(_apart(rows, *_outlines(rows, images)))
            advance(len(paths))
    keys = _in_turn(queues, most)
    remarks = []
    if len(keys) < min(most, len(data)):
        remarks.append(f"The ground of the other candidates is in the {len(keys):,} tiles chosen.")
    if unread:
        remarks.append(
            f"Sources that could not be read, whose ground may be chosen twice: {len(unread):,} "
            f"({unread[0]}). If SOURCE has moved, name it with --source."
        )
    return keys, remarks


def uncertainty(scores: Floats) -> float:
    """From 0 to 1. A score of a half is the greatest doubt."""
    return float(np.sort(4 * scores * (1 - scores)).clip(0)[-_DOUBTS:].sum() / _DOUBTS)


def _described(records: Sequence[Source], store: Store, unread: list[str]) -> list[Detected]:
    def described(source: Source) -> Detected:
        assert source.header
        description = b""
        try:
            if len(records) > 1:
                description = description_of(source_blob(store, source), source.header)
        except SkytileError as error:
            unread.append(str(error))
        return Detected(source.path, source.header, Detections.of(), description)

    return list(map_ahead(described, records, max(usable_cores(), store.requests_at_once)))


def _outlines(rows: Sequence[Row], images: Sequence[Detected]) -> tuple[Any, Any]:
    """Each tile's polygon on the ground, and the site whose plane that is in."""
    position = {image.path: number for number, image in enumerate(images)}
    owner = np.array([position[row["source"]] for row in rows])
    sizes = [images[number].header.size for number in owner]
    xyxy = np.vstack([window_of(row, size) for row, size in zip(rows, sizes, strict=True)])
    ground, _ = laid_out(images, owner, centres(xyxy))
    places, _ = ground.located(owner.repeat(4), corners_of(xyxy).reshape(-1, 2))
    # A tile that reaches the horizon has no place, and is in nobody's way.
    corners = np.nan_to_num(
        places.reshape(-1, 4) * ~np.isnan(places.reshape(-1, 4).sum(1, keepdims=True))
    )
    polygons = shapely.convex_hull(shapely.multipoints(np.stack([corners.real, corners.imag], 2)))
    return polygons, ground.site[owner]


def _apart(rows: Sequence[Row], polygons: Any, sites: Any) -> Iterator[Row]:
    """In order, less those whose ground the ones before have shown."""
    tree, taken = shapely.STRtree(polygons), np.zeros(len(rows), bool)
    for allowed in _SHARES_SHOWN:
        for number in np.flatnonzero(~taken).tolist():
            near = tree.query(polygons[number])
            shown = shapely.union_all(polygons[near[taken[near] & (sites[near] == sites[number])]])
            if polygons[number].intersection(shown).area <= allowed * polygons[number].area:
                taken[number] = True
                yield rows[number]


def _in_turn(queues: Sequence[Iterator[Row]], most: int) -> list[str]:
    """A flight's next tile counts for less with each that the flight has given."""
    heap: list[tuple[float, int, int, str]] = []

    def offer(flight: int, turn: int) -> None:
        if row := next(queues[flight], None):
            heapq.heappush(heap, (-row["worth"] / turn, turn, flight, row["key"]))

    for flight in range(len(queues)):
        offer(flight, 1)
    keys: list[str] = []
    while heap and len(keys) < most:
        _, turn, flight, key = heapq.heappop(heap)
        keys.append(key)
        offer(flight, turn + 1)
    return keys
