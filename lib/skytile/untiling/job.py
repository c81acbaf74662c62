"""The job `untile`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from skytile.core.errors import SkytileError, UsageError
from skytile.core.text import first_few
from skytile.dataset.reader import Reader
from skytile.export.coco import annotation
from skytile.export.places import PLACE, window_of
from skytile.geometry.objects import Labels, as_xywh, as_xyxy
from skytile.geometry.reviewed import covered
from skytile.sources.header import scaled_size
from skytile.storage import Store
from skytile.untiling.merging import Drawn, Whole, merged
from skytile.untiling.returned import Returned, mark_of, read_returned

_REGION = "ignore"  # the category of an ignore region, by a name that `tile` reads as one


@dataclass(frozen=True, slots=True)
class Untiled:
    out: str
    tiles: int
    sources: int
    pieces: int  # labels in the tiles
    objects: int
    classes: dict[str, int]
    disagreements: list[dict[str, Any]]
    set_aside: dict[str, str]
    remarks: list[str]


def untile(
    data: Reader, files: Sequence[str], out: tuple[Store, str], options: Mapping[str, Any]
) -> Untiled:
    """Where several of `files` label one tile, the last counts."""
    tiles = {str(mark_of(row["key"])): row for row in data.tiles.select(PLACE).to_pylist()}
    returned = _read_all(files, options, tiles)
    columns = (data.sources[name].to_pylist() for name in ("source", "width", "height"))
    sizes = {path: (width, height) for path, width, height in zip(*columns, strict=True)}
    by_source = defaultdict(list)
    for key, labels in sorted(returned.labels.items()):
        row = tiles[str(mark_of(key))]
        by_source[row["source"]].append(_drawn(row, sizes[row["source"]], labels))

    images, found, disagreements = [], list[tuple[int, Whole]](), []
    for number, (path, drawn) in enumerate(sorted(by_source.items()), 1):
        reviewed = as_xywh(np.array([tile.window for tile in drawn])).round(2).tolist()
        width, height = sizes[path]
        size = {"width": width, "height": height}
        images.append({"id": number, "file_name": path, **size, "reviewed": reviewed})
        wholes, differing = merged(drawn)
        found += [(number, whole) for whole in wholes]
        disagreements += [
            {"kind": kind, "source": path, "class": whole.name, "bbox": _bbox(whole), "tiles": keys}
            for kind, whole, keys in differing
        ]
    store, name = out
    _refuse_loss(store, name, images)
    store.write(name, msgspec.json.encode(_coco(data, images, found, disagreements)) + b"\n")

    classes = Counter(str(whole.name) for _, whole in found if not whole.ignored)
    lost = sum((Counter(labels.lost) for labels in returned.labels.values()), Counter[str]())
    return Untiled(
        out=store.url_of(name),
        tiles=len(returned.labels),
        sources=len(images),
        pieces=sum(labels.count for labels in returned.labels.values()),
        objects=classes.total(),
        classes=dict(sorted(classes.items())),
        disagreements=disagreements,
        set_aside=returned.set_aside,
        remarks=[*returned.remarks, *(f"{text.capitalize()}: {n:,}." for text, n in lost.items())],
    )


def _read_all(
    files: Sequence[str], options: Mapping[str, Any], tiles: Mapping[str, Mapping[str, Any]]
) -> Returned:
    every = Returned()
    for location in files:
        returned = read_returned(location, options, tiles)
        if not returned.labels:
            causes = [f"{name}: {cause}" for name, cause in list(returned.set_aside.items())[:1]]
            advice = "Export them from the tool as COCO, YOLO, CVAT XML or Label Studio JSON."
            said = " ".join([*causes, *returned.remarks]) or advice
            raise SkytileError(f"{location} holds no labels of this dataset's tiles. {said}")
        every.labels |= returned.labels
        every.set_aside |= returned.set_aside
        every.remarks += returned.remarks
    return every


def _drawn(tile: Mapping[str, Any], size: tuple[int, int], labels: Labels) -> Drawn:
    origin, factor = (
        np.array([tile["x"], tile["y"]]),
        np.divide(size, scaled_size(size, tile["scale"])),
    )
    return Drawn(tile["key"], window_of(tile, size), origin, factor, labels)


def _bbox(whole: Whole) -> list[float]:
    return list(as_xywh(whole.xyxy[None].round(2))[0].round(2).tolist())


def _coco(
    data: Reader,
    images: list[dict[str, Any]],
    found: Sequence[tuple[int, Whole]],
    disagreements: list[dict[str, Any]],
) -> dict[str, Any]:
    used = sorted({whole.name or _REGION for _, whole in found})
    ids = {name: k for k, name in enumerate(dict.fromkeys([*data.classes, *used]))}
    annotations = []
    for number, (image, whole) in enumerate(found, 1):
        rings = whole.outline or ([] if whole.corners is None else [whole.corners.tolist()])
        outline = [np.round(ring, 2).tolist() for ring in rings]
        point = None if whole.point is None else whole.point.round(2).tolist()
        fields = annotation(_bbox(whole), ids[whole.name or _REGION], outline, whole.ignored, point)
        extra = {"difficult": 1} if whole.difficult else {}
        annotations.append({"id": number, "image_id": image} | fields | extra)
    return {
        "info": {"description": "Labels made on tiles", "disagreements": disagreements},
        "licenses": [],
        "categories": [{"id": k + 1, "name": name, "supercategory": ""} for name, k in ids.items()],
        "images": images,
        "annotations": annotations,
    }


class _Image(msgspec.Struct):
    file_name: str
    reviewed: list[tuple[float, float, float, float]]


class _Earlier(msgspec.Struct):
    images: list[_Image]


def _refuse_loss(store: Store, name: str, images: Sequence[Mapping[str, Any]]) -> None:
    """A file may be replaced only by one that has all of its ground."""
    if (data := store.read_if_present(name)) is None:
        return
    url, now = store.url_of(name), {image["file_name"]: image["reviewed"] for image in images}
    try:
        earlier = msgspec.json.decode(data, type=_Earlier).images
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise UsageError(f"{url} was not written by `skytile untile`; name another --out") from None
    lost = [
        image.file_name
        for image in earlier
        if not covered(
            *(
                as_xyxy(np.reshape(each, (-1, 4)))
                for each in (now.get(image.file_name, []), image.reviewed)
            )
        ).all()
    ]
    if lost:
        raise UsageError(
            f"{url} holds labels of other tiles, in {first_few(lost)}; give the earlier files "
            "too, or name another --out"
        )
