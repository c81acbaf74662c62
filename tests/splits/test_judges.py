"""The judges of leaks can fail, and agree with one another."""

import numpy as np
import pytest

from support.cameras import Camera, Terrain, rotation
from support.leaks import Sift, TrueGeometry, judge, tile_drawn, tile_real

pytestmark = pytest.mark.slow

BY_IMAGE = {"split_by": "image"}
SMALL = {"frames": 24, "size": (400, 300)}


@pytest.mark.parametrize(
    ("angles", "centre", "top"),
    [
        ((0, -90, 0), (0, 0), (0, 1)),
        ((90, -45, 0), (1, 0), (1, 0)),
        ((0, -45, 180), (0, 1), (0, -1)),
    ],
)
def test_a_camera_looks_where_its_angles_say(angles, centre, top):
    camera = Camera(np.zeros(2), 1000, rotation(*angles), (400, 300), Terrain())
    middle, above = camera.to_ground(np.array([[200, 150], [200, 100]]))
    assert middle / 1000 == pytest.approx(centre, abs=0.01)
    assert (above - middle) / np.hypot(*(above - middle)) == pytest.approx(top, abs=0.01)


def test_pixels_come_back_from_a_valley():
    camera = Camera(np.array([30, 5]), 70, rotation(20, -88, 3), (400, 300), Terrain(60))
    pixels = np.random.default_rng(0).uniform(0, (400, 300), (50, 2))
    assert camera.to_pixels(camera.to_ground(pixels)) == pytest.approx(pixels, abs=0.3)


def test_a_split_by_image_is_a_large_leak(tmp_path):
    survey, data = tile_drawn("geotagged", tmp_path, BY_IMAGE, **SMALL)
    verdict = judge(data, TrueGeometry(survey))
    assert min(verdict.leaked.values()) > 0.7
    assert verdict.withheld == 0
    assert verdict.tiles["val"] == pytest.approx(0.1, abs=0.03)


def test_sift_agrees_with_true_geometry(tmp_path):
    # By line, so that only a part of val and test leaks.
    lines = {"split_by": r"DJI_00(\d)", "split": "train=0.4,val=0.4,test=0.2"}
    survey, data = tile_drawn("geotagged", tmp_path, lines, frames=24)
    truth = judge(data, TrueGeometry(survey), against=["train"]).leaked
    assert 0.1 < min(truth.values()) < 0.9
    by_sift = judge(data, Sift(survey.folder), against=["train"]).leaked
    assert by_sift == pytest.approx(truth, abs=0.03)


def test_a_repeated_test_leaks_and_a_clean_val_does_not(tmp_path):
    survey, data = tile_drawn("public_set", tmp_path, **SMALL)
    for geometry in (TrueGeometry(survey), Sift(survey.folder)):
        assert judge(data, geometry).leaked == pytest.approx({"val": 0, "test": 1}, abs=0.01)


def test_windows_that_gave_no_tile_count_as_withheld(tmp_path):
    survey, data = tile_drawn(
        "logo", tmp_path, BY_IMAGE | {"background": 0, "rescue": False}, **SMALL
    )
    assert judge(data, TrueGeometry(survey)).withheld == pytest.approx(1 - len(data) / (12 * 48))


def test_sift_finds_the_leak_of_a_real_survey_split_by_image(real_data, tmp_path):
    data = tile_real(real_data / "surveys/brighton_beach", tmp_path, BY_IMAGE, metadata=False)
    assert data.sources["latitude"].null_count == len(data.sources)
    assert min(judge(data, Sift(tmp_path / "in")).leaked.values()) > 0.6
