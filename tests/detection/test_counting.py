"""Objects counted once, and on the map."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import skytile
from skytile.detection.linking import linked
from support import herds, squares
from support.flights import put
from support.training import job

pytestmark = pytest.mark.slow


def counted(model, folder, **flags):
    done = skytile.predict(model, folder / "in", folder / "found.geojson", **flags)
    return done, json.loads((folder / "found.geojson").read_text())["features"]


@pytest.mark.parametrize("kind", ["obliques", "no GPS"])
def test_herds_are_counted_once_and_placed(tmp_path, kind):
    _, animals = herds.draw_herds(tmp_path / "in", kind, count=120, frames=16, ground="generated")
    done, features = counted(herds.detect, tmp_path, mode="whole", pictures=tmp_path / "drawn")
    assert done.objects == {"cow": pytest.approx(120, rel=0.03)} == {"cow": len(features)}
    assert done.detections > 4 * 120
    for each in (feature["properties"] for feature in features):
        assert len(set(each["sources"])) == each["sightings"]
    if kind == "no GPS":
        assert [feature["geometry"] for feature in features] == [None] * len(features)
        assert "no position" in done.remarks[0]
    else:
        assert np.median(herds.misses_m(features, animals)) < 1.5
        assert 0 < done.spread_m < 5
    overview = np.asarray(Image.open(tmp_path / "drawn/survey/overview.boxes.jpg"), int)
    assert (overview[..., 0] - overview[..., 1:].max(2) > 100).sum() > 120 * 20, "red rings"


def test_the_spread_shows_that_animals_moved(tmp_path):
    spreads = []
    for move_m in (0, 0.5):
        herds.draw_herds(tmp_path / "in", count=3, frames=6, ground="generated", move_m=move_m)
        _, features = counted(herds.detect, tmp_path, mode="whole")
        spreads.append(np.mean([each["properties"]["spread_m"] for each in features]))
    assert spreads[1] > spreads[0] + 0.5


def test_real_frames_agree_on_a_point_within_two_metres(real_data):
    stated, refined = herds.disagreements_m(real_data / "surveys/brighton_beach")
    assert len(refined) > 20
    assert max(refined) < 2 < 20 < max(stated)


def test_no_object_gets_two_detections_of_one_image():
    picture, first, second = np.array([0, 1, 2, 0]), np.array([0, 1, 2]), np.array([1, 2, 3])
    assert linked(picture, first, second, np.array([1, 3, 2])).tolist() == [0, 0, 1, 1]


def mosaic(path, boxes, east):
    """Of 0.1 m pixels in UTM 32N, where 500,000 m east is 9 degrees."""
    place = [(33550, "d", 3, (0.1, 0.1, 0)), (33922, "d", 6, (0, 0, 0, east, 30, 0))]
    place.append((34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632)))
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, squares.painted(boxes, shade=9), extratags=place)


def test_mosaics_are_placed_by_their_transforms_and_joined_where_they_overlap(tmp_path):
    pytest.importorskip("rasterio")
    mosaic(tmp_path / "in/a/west.tif", [[10, 90, 30, 110], [290, 190, 310, 210]], 499_970)
    mosaic(tmp_path / "in/a/east.tif", [[90, 190, 110, 210]], 499_990)
    mosaic(tmp_path / "in/next day/east.tif", [[90, 190, 110, 210]], 499_990)
    done, features = counted(squares.detect, tmp_path, tile=128, pictures=tmp_path / "drawn")
    assert done.objects == {"cow": 3}
    rows = [
        [each["properties"][key] for key in ("object", "flight", "sightings")] for each in features
    ]
    assert rows == [[1, "a", 2], [2, "a", 1], [3, "next day", 1]]
    north = 10 / 0.9996 / 110_574  # degrees, at the equator
    assert features[0]["geometry"]["coordinates"] == pytest.approx([9, north], abs=1e-7)

    info = pytest.importorskip("pyogrio").read_info(tmp_path / "found.geojson")  # as QGIS opens it
    assert (info["geometry_type"], info["crs"], info["features"]) == ("Point", "EPSG:4326", 3)


def test_only_confident_detections_are_counted_unless_told_otherwise(tmp_path):
    def model(images):
        return [([[0, 0, 9, 9], [20, 0, 29, 9]], [0.9, 0.1], ["cow", "cow"]) for _ in images]

    put(tmp_path / "in", {"a.png": squares.png([])})
    assert counted(model, tmp_path)[0].objects == {"cow": 1}
    assert counted(model, tmp_path, min_score=0.05)[0].objects == {"cow": 2}
    done, features = counted(model, tmp_path, min_score=1)
    assert (done.objects, features) == ({}, [])
    command = ["predict", squares.MODEL, tmp_path / "in", "--no-count", "--out"]
    assert job(*command, tmp_path / "a.geojson")[0] == 2
    assert "objects" not in job(*command, tmp_path / "a.csv")[1]
