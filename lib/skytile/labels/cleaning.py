"""Checks a file's objects against their image. Every format passes through here."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache

import numpy as np

from skytile.core.arrays import Bools, Floats
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Labels, Objects
from skytile.labels.limits import FARTHEST_PX
from skytile.labels.options import DEFAULTS, ReadOptions
from skytile.labels.records import LINES, OUTSIDE, RawLabels, check_object_count
from skytile.labels.shapes import bounds_of, clip_outline
from skytile.sources.header import Header
from skytile.sources.notices import Notice, notice

# Arithmetic on fractions leaves an edge this far out, which is not worth a count.
_ROUNDING_PX = 1e-6
_WITHIN_EDGE_PX = 1e-3
_NO_SIZE = "boxes of no size discarded; if they are points, pass --label-format points"
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")


def clean(
    raw: RawLabels, header: Header, options: ReadOptions = DEFAULTS
) -> tuple[Labels, list[Notice]]:
    check_object_count(raw.path, len(raw.objects))
    if raw.lost.get(LINES) and not len(raw.objects):
        raise BadFileError(
            f"{raw.path}: has only lines or other shapes that are not read for this image; "
            "draw boxes, outlines or points"
        )
    raw = _with_point_boxes(_with_points(raw, options), header, options)
    notes = {**raw.notes, "images whose labels give no size": _check_size(raw, header)}
    lost, notices = dict(raw.lost), []
    objects, xyxy = raw.objects, raw.objects.xyxy
    extent = np.array(header.size * 2, float)
    if len(xyxy) and not (xyxy.min() >= 0 and (xyxy <= extent).all() and _sides(xyxy).min() >= 1):
        _refuse(raw, ~(np.abs(xyxy) < FARTHEST_PX).all(axis=1), "is not made of usable numbers")
        backward = np.asarray((_sides(xyxy) < 0).any(axis=1))
        if backward.any():
            fault = _fault(raw, backward, "ends before it starts")
            # Where many are so, the columns are not what they seem, and the others are wrong too.
            if backward.mean() >= 0.5:
                raise fault
            notices.append(notice(raw.path, str(fault), "rows"))
            raw = replace(raw, objects=_with_extents_ignored(objects, backward))
        objects = _fit_to_image(raw, extent, backward, notes, lost)
    labels = Labels(objects, _tidy(raw.names), _counted(notes), _counted(lost), raw.reviewed)
    return labels, notices


def _with_points(raw: RawLabels, options: ReadOptions) -> RawLabels:
    """Some tools export a point as a box of no size. Among real boxes, that is a stray click."""
    objects = raw.objects
    sizeless = np.asarray(~_sides(objects.xyxy).any(axis=1))
    if not sizeless.any() or not (options.hint == "points" or (sizeless | objects.ignored).all()):
        return raw
    points = np.where(sizeless[:, None], objects.xyxy[:, :2], np.nan)
    return replace(raw, objects=replace(objects, points=points))


def _with_point_boxes(raw: RawLabels, header: Header, options: ReadOptions) -> RawLabels:
    objects, rows = raw.objects, raw.objects.is_point
    if objects.points is None:
        return raw
    names, half = (*_tidy(raw.names), ""), np.zeros(len(objects))
    for category in np.unique(objects.category[rows]).tolist():
        try:
            side = max(1, options.point_size_px(names[category], header))
        except BadFileError as error:
            raise BadFileError(f"{raw.path}: {error}") from None
        half[objects.category == category] = side / 2
    at, size = objects.xyxy[:, :2], np.array(header.size)
    inside = ((at >= 0) & (at <= size)).all(axis=1, keepdims=True)
    around = np.hstack([at - half[:, None], at + half[:, None]]).clip(0, np.tile(size, 2))
    # A point beside the image gets a box that is wholly outside too, and is discarded with it.
    beside = np.hstack([at - 2 * (at < 0), at + 2 * (at >= 0)])
    xyxy = np.where(rows[:, None], np.where(inside, around, beside), objects.xyxy)
    points = np.minimum(objects.points, size - _WITHIN_EDGE_PX)  # so that some tile holds it
    return replace(raw, objects=replace(objects, xyxy=xyxy, points=points))


def _counted(counts: dict[str, int]) -> dict[str, int]:
    return {text: int(count) for text, count in counts.items() if count}


@lru_cache(maxsize=1024)
def _tidy(names: tuple[str, ...]) -> tuple[str, ...]:
    """Names that look alike are one class. The cache makes equal lists one object, too."""
    # YAML leaves an escaped pair of surrogates as two characters.
    whole = (name.encode("utf-16", "surrogatepass").decode("utf-16", "ignore") for name in names)
    return tuple(" ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", n)).split()) for n in whole)


def _check_size(raw: RawLabels, header: Header) -> bool:
    """Refuse labels drawn on another size of image. Return whether the size was left blank."""
    if raw.size is None or raw.size == header.size:
        return False
    if not all(raw.size):
        return True
    width, height = raw.size
    sizes = (
        f"{raw.path}: says that the image is {width:g}x{height:g}, "
        f"but it is {header.width}x{header.height}"
    )
    if (height, width) == header.size and header.orientation >= 5:
        raise BadFileError(
            f"{sizes} once EXIF orientation {header.orientation} is applied; remove the tag if "
            "the labels were drawn on the unturned pixels, or else correct the size"
        )
    raise BadFileError(f"{sizes}; use the image that was labelled, or rescale the labels")


def _with_extents_ignored(objects: Objects, rows: Bools) -> Objects:
    """Something is there, but the box cannot be trusted: it is neither object nor background."""
    corners = objects.xyxy.reshape(-1, 2, 2)
    return replace(
        objects,
        xyxy=np.hstack([corners.min(axis=1), corners.max(axis=1)]),
        ignored=objects.ignored | rows,
    )


def _fit_to_image(
    raw: RawLabels, extent: Floats, backward: Bools, notes: dict[str, int], lost: dict[str, int]
) -> Objects:
    xyxy = raw.objects.xyxy
    clipped = replace(raw.objects, xyxy=xyxy.clip(0, extent))
    moved = (np.abs(clipped.xyxy - xyxy) > _ROUNDING_PX).any(axis=1)
    _clip_shapes(clipped, xyxy, moved & _has_area(clipped.xyxy), extent)
    sound, kept = _has_area(xyxy), _has_area(clipped.xyxy)
    # An image whose labels all go must not pass for background.
    if _sides(xyxy).max() < 1:
        _refuse(raw, sound, "is under a pixel, as all are, so may be in fractions or degrees")
    if not kept.any():
        size = f"{extent[0]:g}x{extent[1]:g}"
        _refuse(raw, sound, f"lies outside the {size} image, as all of its boxes do")
        _refuse(raw, ~sound, "has no area, nor has any other of this image")
    sizeless = ~_sides(xyxy).any(axis=1)
    lost[_NO_SIZE] = int(sizeless.sum())
    lost["boxes with no area discarded"] = int((~sound & ~sizeless).sum())
    lost[OUTSIDE] = lost.get(OUTSIDE, 0) + int((sound & ~kept).sum())
    lost["boxes that end before they start, whose extent is ignored"] = int((backward & kept).sum())
    notes["boxes clipped to the image"] = int((moved & kept).sum())
    return clipped[kept]


def _clip_shapes(objects: Objects, uncut: Floats, rows: Bools, extent: Floats) -> None:
    """Cut outlines at the image's edge, in place, and tighten the boxes that came from them."""
    if objects.outlines is None and objects.corners is None:
        return
    for row in np.flatnonzero(rows):
        outline = [] if objects.outlines is None else objects.outlines[row]
        shape = outline
        if not shape and objects.corners is not None and np.isfinite(objects.corners[row]).all():
            shape = [objects.corners[row].tolist()]
        if not shape:
            continue
        part = clip_outline(shape, extent)
        if np.allclose(bounds_of(shape), uncut[row]):
            objects.xyxy[row] = bounds_of(part) if part else 0
        if outline and objects.outlines is not None:
            objects.outlines[row] = part


def _sides(xyxy: Floats) -> Floats:
    return xyxy[:, 2:] - xyxy[:, :2]


def _has_area(xyxy: Floats) -> Bools:
    return np.asarray((_sides(xyxy) > _ROUNDING_PX).all(axis=1))


def _refuse(raw: RawLabels, rows: Bools | np.bool_, fault: str) -> None:
    if rows.any():
        raise _fault(raw, rows, fault)


def _fault(raw: RawLabels, rows: Bools | np.bool_, fault: str) -> BadFileError:
    """About the first of the rows."""
    row = int(rows.argmax())
    x0, y0, x1, y1 = raw.objects.xyxy[row]
    box = f"x {x0:g} to {x1:g}, y {y0:g} to {y1:g}"
    return raw.error(row, f"the box ({box}) {fault}; correct its coordinates")
