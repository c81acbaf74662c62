"""Finding the graph of some pictures, with no dataset."""

import numpy as np
import pytest

from skytile.overlap.description import describe
from skytile.overlap.filters import grey_of
from skytile.overlap.footprints import footprints_of
from skytile.overlap.graph import CENTRE, Graph, chained, mapped
from skytile.overlap.search import Pictures, find_pairs
from skytile.overlap.sequences import natural_order
from skytile.overlap.verification import verify_pairs
from support.surveys import texture

WIDTH, HEIGHT = 240, 180
LAND = texture(0, (1500, 900))


def searched(corners, names=None, known=None, new=None):
    """The graph of views of one land, and the pairs that were tried."""
    views = (LAND.crop((x, y, x + WIDTH, y + HEIGHT)) for x, y in corners)
    descriptions = dict(enumerate(describe(grey_of(view)) for view in views))
    count, tried = len(corners), []

    def verify(pairs):
        tried.extend(pairs.tolist())
        return verify_pairs(descriptions, pairs)

    pictures = Pictures(
        paths=names or [f"frame_{30 * n}.jpg" for n in range(count)],
        captured_at=np.full(count, np.nan),
        footprints=footprints_of([None] * count),
        signatures=[each.signatures() for each in descriptions.values()],
        is_new=np.arange(count) >= count - (new or count),
    )
    return find_pairs(pictures, known or Graph.joined([]), verify), tried


def assert_every_overlap_is_placed(graph, corners):
    near = chained(graph, np.arange(len(corners)))
    offsets = np.array(corners)[:, None] - corners
    overlapping = np.argwhere((abs(offsets) < (WIDTH, HEIGHT)).all(2)).tolist()
    placed = set(zip(near.first.tolist(), near.second.tolist(), strict=True))
    assert [(a, b) for a, b in overlapping if a != b and (a, b) not in placed] == []
    centres = np.hstack(mapped(near.matrix, CENTRE))
    misses = abs(centres - 0.5 - offsets[near.first, near.second] / (WIDTH, HEIGHT)).max(1)
    assert np.median(misses) < 0.02
    assert np.percentile(misses / near.error.sum(1), 95) < 3


SURVEY = [(150 * line, 70 * (9 - n if line % 2 else n)) for line in range(6) for n in range(10)]


@pytest.mark.parametrize("order", ["as flown", "none"])
def test_a_survey_is_found_with_a_few_pairs_for_each_frame(order):
    names = [f"{n * 7919 % 4093:x}z.jpg" for n in range(60)] if order == "none" else None
    graph, tried = searched(SURVEY, names)
    assert_every_overlap_is_placed(graph, SURVEY)
    assert len(tried) < 6 * len(SURVEY)


def test_new_pictures_are_only_paired_and_never_the_old_among_themselves():
    old, _ = searched(SURVEY[:40])
    new, tried = searched(SURVEY, known=old, new=20)
    assert_every_overlap_is_placed(Graph.joined([old, new]), SURVEY)
    assert sum(max(pair) < 40 for pair in tried) < 10


def test_near_copies_do_not_hide_another_view_of_their_ground():
    corners = [(x + n % 3, n % 2) for x in (0, 900, 130) for n in range(40)]
    graph, tried = searched(corners)
    groups = graph.components(len(corners))
    assert groups.tolist() == [0] * 40 + [40] * 40 + [0] * 40
    assert len(tried) < 2 * len(corners)


ORDERS = {
    "counters of any length": (["f_100.jpg", "f_30.jpg", "f_300.jpg"], [1, 0, 2], [0, 1, 1]),
    "two videos": (["v1-08.jpg", "v1-09.jpg", "v2-01.jpg"], [0, 1, 2], [0, 1, 0]),
    "a time in the name": (["DJI_1201_0007_D.JPG", "DJI_1203_0008_D.JPG"], [0, 1], [0, 1]),
    "Roboflow": (["a2_jpg.rf.0f.jpg", "a1_jpg.rf.e9.jpg"], [1, 0], [0, 1]),
    "no numbers": (["b.jpg", "a.jpg"], [1, 0], [0, 0]),
    "nothing": ([], [], []),
}


@pytest.mark.parametrize(("paths", "order", "follows"), ORDERS.values(), ids=ORDERS)
def test_natural_order(paths, order, follows):
    assert [each.tolist() for each in natural_order(paths)] == [order, follows]
