"""Finishing one flight from its images' detections: the count, the table and the pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from posixpath import join

import msgspec
import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bytes, Floats, Ints
from skytile.core.blob import Blob
from skytile.core.text import first_few
from skytile.core.threads import map_ahead, usable_cores
from skytile.detection import pictures
from skytile.detection.counting import Counted, count
from skytile.detection.counting.overview import overview
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.detection.objects import classes_of
from skytile.detection.results import BOX, ROWS
from skytile.images import read_rgb
from skytile.storage import Store

_REMARKS = b"remarks"


def remarks_of(table: pa.Table) -> list[str]:
    return msgspec.json.decode(table.schema.metadata[_REMARKS], type=list[str])


@dataclass(frozen=True, slots=True)
class Finisher:
    confident: float  # the least score of what is counted and drawn
    counts: bool
    classes: tuple[str, ...]
    open: Callable[[str], Blob]
    drawn: Store | None

    def table(self, flight: str, images: Sequence[Detected]) -> pa.Table:
        """`ROWS`, with objects numbered from 1 within the flight."""
        found = Detections.joined([image.found for image in images])
        owner = np.arange(len(images)).repeat([len(image.found) for image in images])
        columns = {name: [None] * len(found) for name in ROWS.names} | {
            "source": pa.array([image.path for image in images]).take(owner),
            "flight": [flight] * len(found),
            "class": found.classes,
            "score": found.score.round(5),
            **dict(zip(BOX, found.xyxy.round(2).T, strict=True)),
        }
        if found.corners is not None:
            columns["corners"] = list(found.corners.round(2))
        is_sure = found.score >= self.confident
        sure = [
            each._replace(found=each.found[each.found.score >= self.confident]) for each in images
        ]
        counted = count(sure) if self.counts and is_sure.any() else None
        if counted:
            places = pa.array(is_sure.cumsum() - 1, mask=~is_sure)
            for name, values in _columns(counted).items():
                columns[name] = pa.array(values, from_pandas=True).take(places)
        table = pa.table(columns, ROWS)
        if self.drawn:
            list(map_ahead(partial(self._draw, self.drawn), sure, min(usable_cores(), 8)))
            if counted:
                picture = overview(
                    counted, classes_of(table), self.classes, partial(self._read, sure)
                )
                self.drawn.write(join(flight, "overview" + pictures.SUFFIX), picture)
            else:
                self.drawn.delete([join(flight, "overview" + pictures.SUFFIX)])
        remarks = _remarks(flight, counted) if counted else []
        if self.drawn and not counted:
            remarks.append(f"Nothing was counted in {first_few([flight])}, so it has no overview.")
        return table.replace_schema_metadata({_REMARKS: msgspec.json.encode(remarks)})

    def _draw(self, folder: Store, image: Detected) -> None:
        picture = pictures.with_boxes(
            self.open(image.path), image.header, image.found, self.classes
        )
        folder.write(image.path + pictures.SUFFIX, picture)

    def _read(self, images: Sequence[Detected], row: int, side_px: int) -> Bytes:
        return read_rgb(self.open(images[row].path), images[row].header, longest_side=side_px)


def _columns(counted: Counted) -> dict[str, Floats | Ints]:
    return {
        "object": counted.object + 1,
        "longitude": counted.degrees[:, 0].round(8),
        "latitude": counted.degrees[:, 1].round(8),
        "spread_m": counted.spread_m.round(2),
        "spread_px": counted.spread_px.round(1),
    }


def _remarks(flight: str, counted: Counted) -> list[str]:
    remarks, where = [], first_few([flight])
    if counted.unmatched:
        remarks.append(
            f"In {where}, these images match no other, so only GPS, if they have it, keeps their "
            f"objects from being counted twice: {first_few(counted.unmatched)}."
        )
    placed = np.unique(counted.object[~np.isnan(counted.degrees[:, 0])])
    if unplaced := counted.object.max() + 1 - len(placed):
        remarks.append(
            f"In {where}, objects with no position, for want of a georeference, or of GPS with "
            f"overlap or with height and heading: {unplaced:,}."
        )
    return remarks
