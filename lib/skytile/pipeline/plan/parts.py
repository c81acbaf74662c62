"""A part is the unit of cutting: windows of one source, at one scale, bound for one shard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.hashing import digest, rank
from skytile.geometry.clipping import meetings
from skytile.geometry.objects import Objects, as_xyxy
from skytile.pipeline.plan.view import SPLIT_OF, View
from skytile.recipe import Recipe
from skytile.sources.header import VIDEO, Header
from skytile.sources.source import Source
from skytile.sources.suffixes import split_frame

# A mosaic is cut in squares of about this side, which bounds the pixels that a task holds.
_BLOCK_PX = 4096
_FRAME_BYTES_A_PIXEL = 0.3  # as a JPEG
_LONGEST_GOP = 256  # frames; a longer one is divided, or a shard could grow without end
_RECORD_BYTES = 1800  # headers, padding and JSON of one tile


class Contents(NamedTuple):
    """A row for each piece of an object that a part's windows show, ordered by window."""

    window: Ints
    shown: Objects  # in tile pixels
    visible: Floats
    listed: Bools  # The others are ignored.


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    id: str  # a hash of all that decides its bytes
    source: Source
    header: Header
    split: str
    scale: float
    windows: Ints
    contents: Contents
    has_difficult: bool  # whether any object that its windows meet has the flag
    estimated_bytes: int


def parts_of(
    source: Source, header: Header, view: View, recipe: Recipe, steps: Sequence[str]
) -> Iterator[tuple[Part, Ints]]:
    """Each part, and its windows' positions in the view. `steps` are the hashes of the user's."""
    kept = np.flatnonzero(view.keep)
    group = view.zone[kept].astype(np.int64)
    if header.windowed:
        column, row = (view.windows[kept, :2] // max(1, round(_BLOCK_PX * view.scale))).T
        group += (row << 32) + (column << 8)
    settings = (recipe.format, recipe.codec, recipe.quality, recipe.shard_size, recipe.seed)
    for value in sorted(set(group.tolist())):
        members = kept[group == value]
        windows = view.windows[members]
        met = np.zeros(len(view.objects), bool)
        met[meetings(as_xyxy(windows), view.objects.xyxy)[1]] = True
        objects = view.objects if met.all() else view.objects[met]
        split = SPLIT_OF[value & 0xFF]
        name = digest(
            (source.path, source.version, split, view.scale, recipe.min_visible.get(split)),
            settings,
            windows.tobytes(),
            *_content(objects),
            *_from_outside(header),
            *steps,
        )
        size = _estimate(source, header, windows, view.scale, recipe)
        contents, has_difficult = _contents(view, members), bool(objects.difficult.any())
        yield (
            Part(name, source, header, split, view.scale, windows, contents, has_difficult, size),
            members,
        )


def _contents(view: View, members: Ints) -> Contents:
    pieces = view.pieces
    if len(members) == len(view.windows):
        return Contents(pieces.window, pieces.shown, pieces.visible, view.listed)
    position = np.full(len(view.windows), -1)
    position[members] = np.arange(len(members))
    window = position[pieces.window]
    rows = np.flatnonzero(window >= 0)
    return Contents(window[rows], pieces.shown[rows], pieces.visible[rows], view.listed[rows])


def _content(objects: Objects) -> Iterator[object]:
    for column in (objects.xyxy, objects.category, objects.id, objects.ignored, objects.difficult):
        yield column.tobytes()
    yield None if objects.corners is None else objects.corners.tobytes()
    yield None if objects.outlines is None else objects.outlines.tolist()
    if objects.points is not None:
        yield objects.points.tobytes()


def _from_outside(header: Header) -> Iterator[object]:
    """What the tiles manifest says of a source, and its own bytes do not."""
    if header.format == VIDEO:
        yield header.geotag, header.captured_at
    if header.given_gsd:
        yield header.given_gsd


def _estimate(source: Source, header: Header, windows: Ints, scale: float, recipe: Recipe) -> int:
    """Tiles take as many bytes a pixel as their source, unless they are coded another way."""
    is_frame = header.format == VIDEO
    per_pixel = _FRAME_BYTES_A_PIXEL if is_frame else source.size / (header.width * header.height)
    raw = header.bands * np.dtype(header.dtype).itemsize
    was_jpeg = header.format == "jpeg" or is_frame
    is_jpeg = recipe.codec == "jpeg" or (was_jpeg and recipe.codec == "auto")
    if not is_jpeg:
        per_pixel = 0.6 * raw if per_pixel < 0.15 * raw or was_jpeg else per_pixel
    elif scale != 1 or not was_jpeg:
        per_pixel = min(2 * per_pixel, 0.5)
    return int(per_pixel * (windows[:, 2] @ windows[:, 3])) + _RECORD_BYTES * len(windows)


def in_shard_order(parts: Sequence[Part], seed: int) -> list[Part]:
    """Shuffled by source, so that neighbours in a shard are not neighbours in the flight."""
    return sorted(
        parts, key=lambda part: (rank(seed, _gop_of(part) or part.source.path), part.source.path)
    )


def _gop_of(part: Part) -> str | None:
    """Frames that are decoded from one keyframe stay together, and in order."""
    if (keyframe := part.header.keyframe) is None:
        return None
    video, frame = split_frame(part.source.path)
    return f"{video} {keyframe} {((frame or 0) - keyframe) // _LONGEST_GOP}"


def pack(parts: Sequence[Part], recipe: Recipe) -> list[list[Part]]:
    """Shards of about equal size, each with one split of one flight."""
    groups: dict[tuple[str, str], list[Part]] = {}
    for part in in_shard_order(parts, recipe.seed):
        groups.setdefault((part.source.flight, part.split), []).append(part)
    shards: dict[tuple[object, int], list[Part]] = {}
    for key, group in sorted(groups.items()):
        total, before = sum(part.estimated_bytes for part in group), 0
        count = -(-total // recipe.shard_size)
        gop, position = None, 0
        for part in group:
            gop, last = _gop_of(part), gop
            if gop is None or gop != last:
                position = (before + part.estimated_bytes // 2) * count // total
            shards.setdefault((key, position), []).append(part)
            before += part.estimated_bytes
    return list(shards.values())
