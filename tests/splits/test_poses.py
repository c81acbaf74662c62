"""Cameras, and surveys whose headers leave something out or are wrong."""

from dataclasses import replace

import numpy as np
import pytest

import skytile
from skytile.overlap.footprints import METRES_PER_DEGREE, footprints_of, ground_corners
from skytile.sources.header import Geotag, Header
from support.surveys import judge, survey, without_height, write

# Yaw, pitch and roll, and the corners in metres east and north
FOOTPRINTS = {
    "north up": ((0, -90, 0), [[-50, 25], [50, 25], [50, -25], [-50, -25]]),
    "east up": ((90, -90, 0), [[25, 50], [25, -50], [-25, -50], [-25, 50]]),
    "rolled, looking down": ((0, -90, 90), [[25, 50], [25, -50], [-25, -50], [-25, 50]]),
    "tilted": ((0, -45, 0), [[-94.3, 166.7], [94.3, 166.7], [56.6, 60], [-56.6, 60]]),
    "tilted and rolled": ((0, -45, 180), [[56.6, 60], [-56.6, 60], [-94.3, 166.7], [94.3, 166.7]]),
}


@pytest.mark.parametrize(("attitude", "metres"), FOOTPRINTS.values(), ids=FOOTPRINTS)
def test_ground_corners(attitude, metres):
    tag = Geotag(60, 10, 100, *attitude[:2], spread=1, roll_deg=attitude[2])
    [footprint] = footprints_of([Header("jpeg", 200, 100, geotag=tag)])
    offsets = (ground_corners(tuple(footprint)) - (10, 60)) * METRES_PER_DEGREE * [0.5, 1]
    assert offsets == pytest.approx(np.array(metres), abs=0.1)


SETTINGS = {"tile": (48, 48), "overlap": 0, "split": {"train": 0.85, "val": 0.15}}
HEADERS = {
    "no height": without_height,
    "take-off from a cliff": lambda tag: replace(tag, height_m=30),
    "camera mounted sideways": lambda tag: replace(tag, heading_deg=tag.heading_deg + 90),
}


@pytest.mark.parametrize("says", HEADERS.values(), ids=HEADERS)
def test_two_seasons_that_share_no_detail_are_kept_apart_by_measured_footprints(tmp_path, says):
    source, small = tmp_path / "in", {"size": (240, 180), "overlap": (0.65, 0.5), "says": says}
    may, winter = survey("may", 5, 9, **small), survey("winter", 4, 8, at=(20, 30), **small)
    write(may, source)
    write(winter, source, land=1)
    skytile.tile(source, tmp_path / "out", background=0, **SETTINGS)
    verdict = judge(may + winter, skytile.open(tmp_path / "out").records(), **SETTINGS)
    assert verdict.leak < 0.01
    assert verdict.withheld < 0.35
    assert verdict.tiles["val"] > 0.1


def test_frames_that_neither_match_nor_state_a_height_are_not_parted(tmp_path):
    shots = survey("a", 3, 3, overlap=(-0.2, -0.2), says=without_height, size=(240, 180))
    write(shots, tmp_path / "in")
    outcome = skytile.tile(tmp_path / "in", tmp_path / "out")
    assert list(outcome.counts.splits) == ["train"]
    assert "--footprint" in outcome.remarks[0]
    outcome = skytile.tile(tmp_path / "in", tmp_path / "out", footprint=60, resplit=True)
    assert "val" in outcome.counts.splits
