"""One source's objects, from the pieces that were drawn in its tiles. Nothing drawn is dropped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import shapely

from skytile.core.arrays import Floats, Ints
from skytile.core.groups import members
from skytile.detection.boxes import corners_of, intersection, iou, least_rectangle, touching
from skytile.detection.linking import linked
from skytile.geometry.objects import Labels, Outline, area
from skytile.geometry.outlines import valid_polygon
from skytile.labels.shapes import outline_of

# Boxes grow by this before they are compared, so that slivers match, and pieces in tiles that abut.
_PAD = np.array([-2, -2, 2, 2])
_SAME_IOU, _AGREEING_IOU = 0.35, 0.6
_PLAINLY_SHOWN = 0.5  # of an object, for a tile that lacks it to disagree
_UNCUT = 0.8
_GAP_PX = 1  # between pieces of one outline


class Drawn(NamedTuple):
    key: str
    window: Floats  # xyxy in the source
    origin: Floats
    factor: Floats  # from the tile's pixels to the source's
    labels: Labels


@dataclass(frozen=True, slots=True)
class Whole:
    """An object, or a piece of one, in the source's pixels."""

    name: str | None  # None for a region that is ignored whatever its class
    xyxy: Floats
    ignored: bool
    difficult: bool
    outline: Outline = field(default_factory=list)
    corners: Floats | None = None
    point: Floats | None = None


class Disagreement(NamedTuple):
    kind: str  # missing, class or extent
    whole: Whole
    tiles: list[str]  # those that lack it, or else those that have it


def merged(tiles: Sequence[Drawn]) -> tuple[list[Whole], list[Disagreement]]:
    owned = [(number, piece) for number, tile in enumerate(tiles) for piece in _pieces(tile)]
    if not owned:
        return [], []
    owner, pieces = np.array([number for number, _ in owned]), [piece for _, piece in owned]
    windows, xyxy = np.array([tile.window for tile in tiles]), np.array([p.xyxy for p in pieces])
    a, b, agreement = _matches(pieces, xyxy, owner, windows)
    # The tight box of a piece that an edge cuts off is rightly smaller than its share of the whole.
    uncut = (_share_in(windows[owner[a]], xyxy[b]) > _UNCUT) & (
        _share_in(windows[owner[b]], xyxy[a]) > _UNCUT
    )
    unlike = np.array([pieces[i].name != pieces[j].name for i, j in zip(a, b, strict=True)], bool)
    objects = linked(owner, a, b, 1 - agreement + unlike / 4)
    loose = set(
        objects[a[(objects[a] == objects[b]) & uncut & (agreement < _AGREEING_IOU)]].tolist()
    )

    wholes, disagreements = [], []
    tree = shapely.STRtree(shapely.box(*windows.T))
    for rows in members(objects, np.arange(len(pieces))):
        whole = _united([pieces[row] for row in rows], windows[owner[rows]])
        wholes.append(whole)
        having = [tiles[number].key for number in owner[rows]]
        others = np.setdiff1d(tree.query(shapely.box(*whole.xyxy)), owner[rows])
        shown = _share_in(windows[others], whole.xyxy[None])
        lacking = [tiles[number].key for number in others[shown > _PLAINLY_SHOWN]]
        if lacking and not whole.ignored:
            disagreements.append(Disagreement("missing", whole, lacking))
        if len({pieces[row].name for row in rows}) > 1:
            disagreements.append(Disagreement("class", whole, having))
        if objects[rows[0]] in loose:
            disagreements.append(Disagreement("extent", whole, having))
    return wholes, disagreements


def _share_in(windows: Floats, xyxy: Floats) -> Floats:
    return area(intersection(windows, xyxy)) / area(xyxy)


def _pieces(tile: Drawn) -> Iterator[Whole]:
    def moved(points: Floats | list[float]) -> Floats:
        return np.asarray((np.reshape(points, (-1, 2)) + tile.origin) * tile.factor).ravel()

    def known(column: Floats | None, row: int) -> Floats | None:
        return None if column is None or np.isnan(column[row, 0]) else moved(column[row])

    objects = tile.labels.objects
    for row, category in enumerate(objects.category.tolist()):
        [xyxy] = intersection(moved(objects.xyxy[row])[None], tile.window[None])
        rings = [] if objects.outlines is None else objects.outlines[row]
        if area(xyxy) > 0:  # and not wholly on padding
            yield Whole(
                tile.labels.names[category] if category >= 0 else None,
                xyxy,
                bool(objects.ignored[row]),
                bool(objects.difficult[row]),
                [moved(ring).tolist() for ring in rings],
                known(objects.corners, row),
                known(objects.points, row),
            )


def _matches(
    pieces: Sequence[Whole], xyxy: Floats, owner: Ints, windows: Floats
) -> tuple[Ints, Ints, Floats]:
    """Pairs of pieces that agree on the ground that both of their tiles show, and how well."""
    a, b = touching(xyxy + _PAD, xyxy + _PAD)
    kind = np.array([(piece.ignored, piece.point is None) for piece in pieces])
    a, b = (end[(owner[a] < owner[b]) & (kind[a] == kind[b]).all(1)] for end in (a, b))
    common = intersection(windows[owner[a]], windows[owner[b]])
    agreement = iou(
        *(
            xyxy[end].clip(np.tile(common[:, :2], 2), np.tile(common[:, 2:], 2)) + _PAD
            for end in (a, b)
        )
    )
    alike = agreement > _SAME_IOU
    for end in (a, b):  # A point is wholly in a tile, or not in it.
        points = np.array(
            [(np.nan,) * 2 if pieces[r].point is None else pieces[r].point for r in end]
        )
        points = points.reshape(-1, 2)
        alike &= ~((points < (common + _PAD)[:, :2]) | (points > (common + _PAD)[:, 2:])).any(1)
    return a[alike], b[alike], agreement[alike]


def _united(pieces: Sequence[Whole], windows: Floats) -> Whole:
    """As the tile with most room around it has it, or if none shows it all, the pieces' union."""
    boxes = np.array([piece.xyxy for piece in pieces])
    union = np.append(boxes[:, :2].min(0), boxes[:, 2:].max(0))
    room = ((windows - union) * np.sign(_PAD)).clip(max=1e4)
    best = pieces[int(np.lexsort((room.sum(1), room.min(1)))[-1])]
    votes = Counter(piece.name for piece in pieces)
    name = max(votes, key=lambda each: (votes[each], each == best.name))
    if room.min(1).max() >= 0 or best.point is not None:
        return replace(best, name=name)
    outline, corners = [], None
    if any(piece.corners is not None for piece in pieces):
        corners = least_rectangle(np.concatenate([np.ravel(_rings(piece)[0]) for piece in pieces]))
    elif any(piece.outline for piece in pieces):
        rings = (np.reshape(ring, (-1, 2)) for piece in pieces for ring in _rings(piece))
        grown = shapely.buffer(list(map(valid_polygon, rings)), _GAP_PX, join_style="mitre")
        outline = outline_of(shapely.union_all(grown).buffer(-_GAP_PX, join_style="mitre"))
    return Whole(name, union, best.ignored, any(p.difficult for p in pieces), outline, corners)


def _rings(piece: Whole) -> Outline:
    corners = corners_of(piece.xyxy[None])[0] if piece.corners is None else piece.corners
    return piece.outline or [corners.tolist()]
