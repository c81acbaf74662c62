"""Detecting on a folder of images, into COCO results and pictures."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError, SkytileError
from skytile.core.header import Header
from skytile.core.notices import grouped
from skytile.core.objects import as_xywh
from skytile.core.progress import Progress, silent
from skytile.core.recipe import Recipe
from skytile.core.threads import map_ahead
from skytile.detection.detections import Detections
from skytile.detection.detector import IMAGES_AT_ONCE, Detector
from skytile.images import probe, read_rgb
from skytile.pipeline.scan import Listing, list_flights
from skytile.storage import Store, StoredBlob

PICTURE_SCORE = 0.3
PICTURE_SIDE_PX = 4096
_FIRST_CATEGORY = 1  # as in an exported COCO file
_PICTURE_SUFFIX = ".boxes.jpg"


@dataclass(frozen=True, slots=True)
class Predicted:
    images: int
    detections: int
    category_ids: Mapping[str, int]
    confident: Mapping[str, int]  # detections of PICTURE_SCORE or more, by class
    set_aside: Mapping[str, str]
    remarks: Sequence[str]


def list_images(location: str, options: Mapping[str, Any], run: Store) -> Listing:
    """As `tile` would list them, less what is in RUN."""
    return list_flights(location, options, Recipe(), run, "IMAGES")


def predict(
    detector: Detector,
    listing: Listing,
    out: tuple[Store, str],
    pictures: Store | None = None,
    progress: Progress = silent,
) -> Predicted:
    """An image's id is its place in the sorted listing, from 1."""

    def detect(path: str) -> Detections | BadFileError:
        blob = StoredBlob(listing.store, path, max(listing.images[path].size, 0))
        try:
            header = probe(blob)
            found = detector.detect(blob, header)
            if pictures:
                pictures.write(
                    path + _PICTURE_SUFFIX, _picture(blob, header, found, detector.classes)
                )
        except BadFileError as error:
            return error
        return found

    paths = [path for path in listing.images if not path.endswith(_PICTURE_SUFFIX)]
    results = map_ahead(detect, paths, min(IMAGES_AT_ONCE, len(paths)))
    set_aside, confident, total = {}, Counter[str](), 0
    with out[0].writing(out[1]) as sink, progress("Detecting", len(paths), "images") as advance:
        sink([b"["])
        for number, (path, found) in enumerate(zip(paths, results, strict=True), 1):
            advance(1)
            if isinstance(found, BadFileError):
                set_aside[path] = str(found)
            elif len(found):
                sink([b",\n" if total else b"\n", _coco_results(number, path, found)])
                total += len(found)
                confident.update(
                    detector.classes[k] for k in found.category[found.score >= PICTURE_SCORE]
                )
        if len(set_aside) == len(paths):
            causes = "".join(f"; {path}: {cause}" for path, cause in list(set_aside.items())[:1])
            raise SkytileError(f"no image in {listing.store.url} can be used{causes}")
        sink([b"\n]\n"])
    used = len(paths) - len(set_aside)
    ids = {name: k for k, name in enumerate(detector.classes, _FIRST_CATEGORY)}
    remarks = [str(group) for group in grouped(listing.notices)]
    return Predicted(used, total, ids, dict(confident), set_aside, remarks)


def _coco_results(number: int, path: str, found: Detections) -> bytes:
    columns = found.category + _FIRST_CATEGORY, as_xywh(found.xyxy).round(2), found.score.round(5)
    return b",\n".join(
        msgspec.json.encode(
            {"image_id": number, "file_name": path, "category_id": k, "bbox": box, "score": score}
        )
        for k, box, score in zip(*(column.tolist() for column in columns), strict=True)
    )


def _picture(blob: Blob, header: Header, found: Detections, classes: Sequence[str]) -> bytes:
    picture = Image.fromarray(read_rgb(blob, header, longest_side=PICTURE_SIDE_PX))
    draw = ImageDraw.Draw(picture)
    shown = found[found.score >= PICTURE_SCORE]
    boxes = shown.xyxy * np.tile(np.divide(picture.size, header.size), 2)
    for box, score, k in zip(boxes.tolist(), shown.score, shown.category.tolist(), strict=True):
        colour = tuple(map(int, colormaps["Set1"](k % 8, bytes=True)[:3]))
        draw.rectangle(box, outline=colour, width=2)
        text = f"{classes[k]} {score:.2f}"
        draw.text((box[0], max(box[1] - 13, 0)), text, "white", stroke_width=1, stroke_fill=colour)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()
