from dataclasses import replace

import numpy as np
import pytest
import shapely

from skytile.geometry.grid import Grid
from skytile.sources.header import Georeference, Header
from skytile.sources.source import MIXED
from support.surveys import HOME, Shot, judge, labelled, split, survey

ASKED = {"train": 0.8, "val": 0.1, "test": 0.1}


def mosaic(name, size, at=(0, 0), pixel_m=0.05, *, on_earth=True, blank=None):
    """`at` is its south-west corner."""
    matrix = np.array([[pixel_m, 0, at[0]], [0, -pixel_m, at[1] + size[1] * pixel_m], [0, 0, 1]])
    outline = Shot(None, matrix).ground(np.array([[0, 0, *size]]))
    metres = shapely.get_coordinates(outline)[:4]
    degrees = HOME[::-1] + metres / 111_320 / [np.cos(np.radians(HOME[0])), 1]
    corners = tuple(degrees.ravel().tolist()) if on_earth else None
    place = Georeference("a grid", tuple(matrix[:2].ravel().tolist()), corners)
    header = Header("tiff", *size, georeference=place, blank=blank)
    return Shot(labelled(f"{name}/ortho.tif", [0], header), matrix)


def drawn(shots, settled=(), **settings):
    return split([shot.source for shot in shots], settled, **settings)[0]


MOSAICS = {
    "square": mosaic("a", (12_000, 12_000)),
    "huge": mosaic("a", (70_000, 50_000)),
    "a corridor": mosaic("a", (60_000, 1500)),
    "on a site's own grid": mosaic("a", (12_000, 9000), (5e5, 4e6), on_earth=False),
}


@pytest.mark.parametrize("shot", MOSAICS.values(), ids=MOSAICS)
def test_one_mosaic_is_split_by_blocks_with_a_gap(shot):
    [source] = drawn([shot])
    verdict = judge([shot], [source])
    assert source.split == MIXED
    assert verdict.leak == 0
    assert 0 < verdict.withheld < 0.2
    assert verdict.tiles == pytest.approx(ASKED, abs=0.03)


def test_val_and_test_avoid_no_data():
    blank = np.ones((4, 4), bool)
    blank[1:3, 1:3] = False
    [source] = drawn([mosaic("a", (24_000, 24_000), blank=Grid.of(blank))])
    side = source.zones.columns
    middle = source.zones.array[side // 4 : -side // 4, side // 4 : -side // 4]
    assert min(np.mean(middle == 2), np.mean(middle == 3)) > 0.06


LEFT_WHOLE = {
    "small": [mosaic("a", (1500, 1500))],
    "one among many": [mosaic(f"m{n}", (12_000, 9000), (900 * n, 0)) for n in range(10)],
    "placed by the user": [
        replace(shot, source=replace(shot.source, given_split="val"))
        for shot in [MOSAICS["square"]]
    ],
}


@pytest.mark.parametrize("shots", LEFT_WHOLE.values(), ids=LEFT_WHOLE)
def test_mosaics_that_are_not_cut_up(shots):
    assert all(source.split != MIXED and source.zones is None for source in drawn(shots))


@pytest.mark.parametrize("together", [True, False], ids=["in one run", "one after another"])
def test_mosaics_and_frames_of_one_place_share_its_zones(together):
    visits = [
        [MOSAICS["square"]],
        [mosaic("b", (9000, 7000), (-40, 70), 0.08)],
        survey("c", 14, 24),
    ]
    shots, sources = [shot for visit in visits for shot in visit], []
    for visit in [shots] if together else visits:
        sources += drawn(visit, sources)
    verdict = judge(shots, sources)
    assert verdict.leak == 0
    assert verdict.withheld < 0.3
    assert sources[0].split == sources[1].split == MIXED


def test_overlapping_chips_are_kept_apart():
    shots = [mosaic(f"c{n}", (500, 500), (n % 20 * 20, n // 20 * 20)) for n in range(400)]
    verdict = judge(shots, drawn(shots))
    assert verdict.leak == 0
    assert verdict.tiles == pytest.approx(ASKED, abs=0.03)


def test_a_mosaic_that_comes_back_gives_up_only_what_was_taken():
    shot = MOSAICS["square"]
    [before] = drawn([shot])
    back = before
    assert split([back])[0][0].zones == before.zones
    frames = survey("b", 3, 8, at=(250, 250))
    taken = [replace(each.source, given_split="val") for each in frames]
    [after, *taken], _ = split([back, *taken])
    assert judge([shot, *frames], [before, *taken]).leak > 0.1
    assert judge([shot, *frames], [after, *taken]).leak == 0
    assert np.mean(after.zones.array == before.zones.array) > 0.7
