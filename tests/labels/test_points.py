"""Points, from label files to tiles."""

import numpy as np
import pytest

import skytile
from labels.folder import RASTER, Folder, cases
from skytile.core.errors import UsageError
from skytile.recipe import Recipe
from skytile.sources.header import Geotag, Header
from support.flights import contents, picture, put
from support.scenes import (
    HEIGHT,
    POINT_SCENES,
    POINTS,
    WIDTH,
    coco,
    cvat,
    cvat_box,
    cvat_image,
    geojson_points,
    labelme,
    scene,
)

TABLE = {"t.csv": "image,x,y,class\na.jpg,100,100,cow\na.jpg,300,100,sheep\n"}
# 2 cm a pixel
FLOWN = Header("jpeg", WIDTH, HEIGHT, geotag=Geotag(50, 8, 23.04, pitch_deg=-90, spread=1))


def points_of(labels):
    objects = labels.objects[labels.objects.is_point]
    rows = zip(objects.category, objects.points.round(3).tolist(), strict=True)
    return sorted((labels.names[category], *point) for category, point in rows)


@pytest.mark.parametrize("name", POINT_SCENES)
def test_every_format_gives_the_same_points(name):
    image, files = scene(name)
    folder = Folder(files, [image])
    assert points_of(folder.labels()) == sorted(POINTS)
    assert ("car", 584.25, 84.5, 616.25, 116.5) in folder.boxes()
    assert ("car", 0, 614, 19, 640) in folder.boxes()
    assert folder.labels().notes == folder.labels().lost == {}


@cases(
    ("settings", "sides"),
    {
        "pixels": ({"point_size": 10}, [10, 10]),
        "ground": ({"point_size": "0.8m"}, [40, 40]),
        "by class": ({"point_size": "cow=2m,sheep=50cm"}, [100, 25]),
        "a class that is not named": ({"point_size": {"cow": "8px"}}, [8, 32]),
        "a size for the rest": ({"point_size": "12,cow=20"}, [20, 12]),
        "by a new name": ({"point_size": "ewe=20", "rename": "sheep=ewe"}, [32, 20]),
    },
)
def test_point_size(settings, sides):
    assert [x1 - x0 for _, x0, _, x1, _ in Folder(TABLE, **settings).boxes(header=FLOWN)] == sides


def test_a_size_on_the_ground_needs_a_resolution():
    assert "--source-gsd" in Folder(TABLE, point_size="1m").message()


@pytest.mark.parametrize("size", ["0", "big", "cow=", "-1m", "2km"])
def test_a_wrong_size_is_refused(size):
    with pytest.raises(UsageError, match="--point-size"):
        Recipe(point_size=size)


def test_a_point_on_the_edge_is_kept_and_one_beyond_it_is_lost():
    rows = [(WIDTH, HEIGHT), (0, 0), (-1, 50), (50, HEIGHT + 1)]
    labels = Folder({"t.csv": "image,x,y\n" + "".join(f"a,{x},{y}\n" for x, y in rows)}).labels()
    assert points_of(labels) == [("object", 0, 0), ("object", WIDTH - 0.001, HEIGHT - 0.001)]
    assert labels.lost == {"boxes outside the image discarded": 2}


def test_a_box_of_no_size_among_real_ones_is_a_point_only_when_said_to_be():
    files = {"c.json": coco([{"bbox": [5, 5, 9, 9]}, {"bbox": [50, 60, 0, 0]}])}
    [reason] = Folder(files).labels().lost
    assert "--label-format points" in reason
    assert points_of(Folder(files, hint="points").labels()) == [("car", 50, 60)]


@cases(
    "files",
    {
        "labelme": {
            "a.json": labelme(
                [("rectangle", "cow", [[1, 1], [9, 9]], 1), ("point", "ear", [[2, 2]], 1)]
            )
        },
        "cvat": {
            "a.xml": cvat(
                cvat_image(
                    cvat_box("cow", 1, 1, 9, 9, 'group_id="1"')
                    + '<points label="ear" points="2,2" group_id="1"/>'
                )
            )
        },
    },
)
def test_a_keypoint_of_a_box_is_no_object(files):
    assert Folder(files).boxes() == [("cow", 1, 1, 9, 9)]


@pytest.mark.parametrize("name", ["gcps.geojson", "camera_positions.geojson", "waypoints.geojson"])
def test_the_surveys_own_points_are_no_labels(name):
    layer = geojson_points([(None, 5, 5)])
    assert Folder({name: layer}, ["a.tif"]).labels(header=RASTER) is None
    assert points_of(Folder({"nests.geojson": layer}, ["a.tif"]).labels()) == [("object", 5, 5)]


@pytest.mark.parametrize("shards", ["webdataset", "parquet"])
def test_a_point_is_in_just_the_tiles_that_hold_it(tmp_path, shards):
    table = "image,x,y\na.jpg,127.5,20.25\na.jpg,128,100\n"
    source = put(tmp_path / "in", {"a.jpg": picture(0, (256, 128)), "t.csv": table.encode()})
    settings = {"tile": 128, "overlap": 0, "min_visible": 1, "split": "train=1", "format": shards}
    assert skytile.tile(source, tmp_path / "out", **settings).lost_objects == 0
    left, right = sorted(
        (r for _, _, r in contents(tmp_path / "out").values()), key=lambda r: r["x"]
    )
    assert left["objects"]["point"] == [[127.5, 20.25]]
    assert left["objects"]["bbox"] == [[111.5, 4.25, 16.5, 32]]
    assert left["ignored"]["bbox"] == [[112, 84, 16, 32]]
    assert right["objects"]["point"] == [[0, 100]]

    skytile.tile(source, tmp_path / "out", point_size=4, scales=0.5, edge="pad")
    data = skytile.open(tmp_path / "out")
    [tile] = (data[key] for key in data.tiles["key"].to_pylist())
    assert np.array_equal(tile.points, [[63.75, 10.125], [64, 50]])
    assert np.array_equal(tile.boxes[:, 2:], [[2, 2], [2, 2]])
