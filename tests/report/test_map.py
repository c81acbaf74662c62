import re

import numpy as np
import pytest

from skytile.geometry.grid import Grid
from skytile.overlap.footprints import METRES_PER_DEGREE
from skytile.report.ground_map import ground_map
from skytile.sources.header import Geotag, Header
from skytile.sources.source import Source


def source(east_m=0, north_m=0, split="train", *, longitude=0, height=100, heading=0, **fields):
    """On the equator, and 100 m by 75 m unless the height says otherwise."""
    longitude = (longitude + east_m / METRES_PER_DEGREE + 180) % 360 - 180
    tag = Geotag(north_m / METRES_PER_DEGREE, longitude, height, heading, -90, 1)
    header = Header("jpeg", 400, 300, geotag=tag)
    return Source(f"{east_m} {north_m}.jpg", "", 1, "", header=header, split=split, **fields)


def bounds_m(panel, use):
    """Left, top, right and bottom of a use, from the middle of the panel."""
    numbers = re.findall(r"[-\d.]+", "".join(mark.path for mark in panel.layers[use]))
    points = (np.array(numbers, float).reshape(-1, 2) - (500, 375)) * panel.bar_m / panel.bar
    return pytest.approx([*points.min(axis=0), *points.max(axis=0)], abs=0.5)


@pytest.mark.parametrize("longitude", [0, 180], ids=["Greenwich", "antimeridian"])
def test_footprints_are_to_scale_with_north_up(longitude):
    sources = [source(-50, 0, longitude=longitude), source(50, 75, "val", longitude=longitude)]
    [panel] = ground_map(sources, None).panels
    assert bounds_m(panel, "train") == [-100, 0, 0, 75]
    assert bounds_m(panel, "val") == [0, -75, 100, 0]


def test_zones_turn_with_their_source_and_what_is_withheld_shows():
    zoned = source(split="val", heading=90, zones=Grid(2, bytes([2, 0])))
    [panel] = ground_map([zoned], None).panels
    assert bounds_m(panel, "withheld") == [-37.5, 0, 37.5, 50]
    assert ground_map([source(status="buffer")], None).uses == ["withheld"]


@pytest.mark.parametrize(
    ("camera", "width_m", "shape"),
    [
        pytest.param({}, None, (False, False), id="rectangle"),
        pytest.param({"heading": None}, None, (False, True), id="no heading"),
        pytest.param({"height": None}, None, (True, False), id="no height"),
        pytest.param({"height": None}, 50, (False, False), id="--footprint"),
    ],
)
def test_no_more_is_drawn_than_is_known(camera, width_m, shape):
    ground = ground_map([source(**camera)], width_m)
    assert (ground.has_dots, ground.has_circles) == shape


@pytest.mark.parametrize(("step_m", "panels"), [(80, 1), (2000, 5)], ids=["strip", "far apart"])
def test_each_site_has_a_panel(step_m, panels):
    ground = ground_map([source(i * step_m) for i in range(5)], None)
    assert (len(ground.panels), ground.overview is not None) == (panels, panels > 1)


def test_among_many_sites_each_split_keeps_a_panel():
    sources = [source(2000 * i, north) for i in range(40) for north in (0, 50)]
    ground = ground_map([*sources, source(0, 5000, "val"), source(0, 9000, "test")], None)
    assert ground.sites == 42 > len(ground.panels)
    assert {use for panel in ground.panels for use in panel.sources} == {"train", "val", "test"}


def test_sources_out_of_use_are_not_drawn():
    assert ground_map([source(status="set_aside"), source(status="duplicate")], None) is None
