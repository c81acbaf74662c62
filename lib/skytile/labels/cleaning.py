"""Checks a file's objects against their image. Every format passes through here."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache

import numpy as np

from skytile.core.arrays import Bools, Floats
from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.core.objects import Labels, Objects
from skytile.labels.limits import FARTHEST_PX, MAX_OBJECTS
from skytile.labels.records import Draft
from skytile.labels.shapes import bounds_of, clip_outline

# Arithmetic on fractions leaves an edge this far out, which is not worth a count.
_ROUNDING_PX = 1e-6
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")


def clean(draft: Draft, header: Header) -> Labels:
    notes = {**draft.notes, "images whose labels give no size": _check_size(draft, header)}
    objects = draft.objects
    if len(objects) > MAX_OBJECTS:
        raise BadFileError(
            f"{draft.path}: gives one image {len(objects):,} objects, and the limit is "
            f"{MAX_OBJECTS:,}; divide the image"
        )
    xyxy = objects.xyxy
    extent = np.array(header.size * 2, float)
    if len(xyxy) and not (xyxy.min() >= 0 and (xyxy <= extent).all() and _sides(xyxy).min() >= 1):
        objects = _mend(draft, extent, notes)
    return Labels(objects, _tidy(draft.names), {text: int(n) for text, n in notes.items() if n})


@lru_cache(maxsize=1024)
def _tidy(names: tuple[str, ...]) -> tuple[str, ...]:
    """Names that look alike are one class. The cache makes equal lists one object, too."""
    # YAML leaves an escaped pair of surrogates as two characters.
    whole = (name.encode("utf-16", "surrogatepass").decode("utf-16", "ignore") for name in names)
    return tuple(" ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", n)).split()) for n in whole)


def _check_size(draft: Draft, header: Header) -> bool:
    """Refuse labels drawn on another size of image. Return whether the size was left blank."""
    if draft.size is None or draft.size == header.size:
        return False
    if not all(draft.size):
        return True
    width, height = draft.size
    sizes = (
        f"{draft.path}: says that the image is {width:g}x{height:g}, "
        f"but it is {header.width}x{header.height}"
    )
    if (height, width) == header.size and header.orientation >= 5:
        raise BadFileError(
            f"{sizes} once EXIF orientation {header.orientation} is applied; remove the tag if "
            "the labels were drawn on the unturned pixels, or else correct the size"
        )
    raise BadFileError(f"{sizes}; use the image that was labelled, or rescale the labels")


def _mend(draft: Draft, extent: Floats, notes: dict[str, int]) -> Objects:
    xyxy = draft.objects.xyxy
    _refuse(draft, ~(np.abs(xyxy) < FARTHEST_PX).all(axis=1), "is not made of usable numbers")
    _refuse(draft, (_sides(xyxy) < 0).any(axis=1), "ends before it starts")
    clipped = replace(draft.objects, xyxy=xyxy.clip(0, extent))
    moved = (np.abs(clipped.xyxy - xyxy) > _ROUNDING_PX).any(axis=1)
    _clip_shapes(clipped, xyxy, moved & _has_area(clipped.xyxy), extent)
    sound, kept = _has_area(xyxy), _has_area(clipped.xyxy)
    # Either of these means labels in other units, which must not pass for background.
    if _sides(xyxy).max() < 1:
        _refuse(draft, sound, "is under a pixel, as all are, so may be in fractions or degrees")
    if not kept.any():
        size = f"{extent[0]:g}x{extent[1]:g}"
        _refuse(draft, sound, f"lies outside the {size} image, as all of its boxes do")
    notes["boxes with no area discarded"] = int((~sound).sum())
    notes["boxes outside the image discarded"] = int((sound & ~kept).sum())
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


def _refuse(draft: Draft, rows: Bools | np.bool_, fault: str) -> None:
    if rows.any():
        row = int(rows.argmax())
        x0, y0, x1, y1 = draft.objects.xyxy[row]
        box = f"x {x0:g} to {x1:g}, y {y0:g} to {y1:g}"
        raise draft.error(row, f"the box ({box}) {fault}; correct its coordinates")
