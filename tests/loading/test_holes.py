"""A hole in an outline is still a hole in tiles, in masks and in a COCO export."""

import json

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO

import skytile
from skytile.export import export
from skytile.loading.masks import rasterize
from skytile.storage import open_store
from support.flights import put
from support.painted import covered, png
from support.pictures import tiff
from support.scenes import GEOREFERENCE, coco, geojson, on_map, ring, run_lengths

SIZE = (120, 96)
# It reaches past the image, and its holes lie inside a tile, across a seam and in one row.
RINGS = [ring(-8, 6, 110, 90), ring(10, 20, 24, 40), ring(40, 20, 75, 70), ring(90, 20, 100, 30)]
COURTYARDS = covered(shapely.Polygon(RINGS[0], RINGS[1:]), SIZE)
BLANK = np.zeros((*SIZE[::-1], 3), np.uint8)


def as_layer():
    layer = json.loads(geojson([("roof", on_map(RINGS[0]))]))
    layer["features"][0]["geometry"]["coordinates"] += map(on_map, RINGS[1:])
    a, _, c, _, e, f = GEOREFERENCE.transform
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32616)
    tags = [
        (33550, "d", 3, (a, -e, 0)),
        (33922, "d", 6, (0, 0, 0, c, f, 0)),
        (34735, "H", 12, keys),
    ]
    return {
        "a.tif": tiff(BLANK, extratags=tags),
        "a.geojson": json.dumps(layer).encode(),
    }, COURTYARDS


def as_table():
    text = f'image,label,geometry\na.png,roof,"{shapely.Polygon(RINGS[0], RINGS[1:]).wkt}"\n'
    return {"a.png": png(BLANK), "labels.csv": text.encode()}, COURTYARDS


def as_run_lengths():
    """Hundreds of holes, many of which touch at a corner."""
    pixels = np.kron(np.random.default_rng(0).random((24, 30)) < 0.8, np.ones((4, 4), np.uint8))
    labelled = {"bbox": [0, 0, *SIZE], "segmentation": run_lengths(pixels)}
    labels = coco([labelled], images=["a.png"], size=SIZE)
    return {"a.png": png(BLANK), "labels.json": labels.encode()}, pixels > 0


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize("labelled", [as_layer, as_table, as_run_lengths])
def test_holes_stay_empty(labelled, tmp_path):
    files, truth = labelled()
    settings = {"tile": 64, "min_visible": 0.01, "split": "train=1"}
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **settings)
    data = skytile.open(tmp_path / "out")
    export(data, open_store(tmp_path / "coco"), "coco")
    exported = COCO(tmp_path / "coco/annotations/instances_train.json")
    assert len(data) > 3
    for tile, annotation in zip(data, exported.anns.values(), strict=True):
        record = tile.record
        expected = truth[record.y : record.y + 64, record.x : record.x + 64]
        assert np.array_equal(rasterize(record.objects.segmentation, (64, 64))[0], expected)
        assert np.array_equal(exported.annToMask(annotation), expected)
        assert annotation["area"] == pytest.approx(expected.sum())
        assert record.objects.visible == [pytest.approx(expected.sum() / truth.sum(), abs=1e-5)]


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_holds_the_pixels_whose_centres_are_inside(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 12))
    star = (60, 48) + rng.uniform(10, 80, (12, 1)) * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    [mask] = rasterize([[star.ravel().tolist()]], SIZE)
    assert np.array_equal(mask, covered(shapely.Polygon(star), SIZE))


def test_an_object_thinner_than_a_pixel_keeps_a_mask():
    assert rasterize([[[3.6, 2.1, 3.9, 2.1, 3.9, 2.4]]], (8, 8)).nonzero()[1:] == (2, 3)
