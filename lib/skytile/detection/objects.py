"""From a flight's table of detections to its objects."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.groups import members
from skytile.overlap.footprints import wrapped

_DECIMALS = 8  # of a degree: a millimetre


def features_of(rows: pa.Table) -> Iterator[dict[str, Any]]:
    """GeoJSON. An object has its best score, and the median of its sightings' positions."""
    rows = rows.filter(pc.field("object").is_valid())
    sources, score = rows["source"].to_pylist(), rows["score"].to_numpy()
    degrees = np.column_stack([rows["longitude"], rows["latitude"]]).astype(np.float64)
    shared = {name: rows[name].to_pylist() for name in ("flight", "spread_m", "spread_px")}
    objects = rows["object"].to_numpy()
    for sightings, name in zip(
        members(objects, np.arange(len(rows))), classes_of(rows), strict=True
    ):
        known, geometry = degrees[sightings][~np.isnan(degrees[sightings, 0])], None
        if len(known):
            place = wrapped(known[0] + np.median(wrapped(known - known[0]), 0))
            geometry = {"type": "Point", "coordinates": place.round(_DECIMALS).tolist()}
        properties = {
            "object": int(objects[sightings[0]]),
            "class": name,
            "score": float(score[sightings].max()),
            "sightings": len(sightings),
            "sources": [sources[row] for row in sightings],
            **{column: values[sightings[0]] for column, values in shared.items()},
        }
        yield {"type": "Feature", "geometry": geometry, "properties": properties}


def classes_of(rows: pa.Table) -> list[str]:
    """For each object in order, the class whose sightings have the most score between them."""
    rows = rows.filter(pc.field("object").is_valid())
    votes: dict[int, Counter[str]] = {}
    columns = (rows[name].to_pylist() for name in ("object", "class", "score"))
    for number, name, score in zip(*columns, strict=True):
        votes.setdefault(number, Counter())[name] += score
    return [votes[number].most_common(1)[0][0] for number in sorted(votes)]
