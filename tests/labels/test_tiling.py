"""From label files on disk to the boxes in tiles."""

import numpy as np
import pytest
import rasterio
from PIL import Image

import skytile
from support.scenes import GEOREFERENCE, HEIGHT, SCENES, WIDTH, scene

# By the tile's x: class, then x, y, width and height in the tile.
EXPECTED = {
    0: [("car", 600, 100, 40, 100), ("car", 0, 10, 50, 50), ("car", 131, 130, 2, 2)],
    512: [("car", 88, 100, 100, 100), ("bus", 316, 128, 72, 64), ("bus", 588, 590, 52, 50)],
}


def write_image(path, seed):
    pixels = np.random.default_rng(seed).integers(1, 256, (10, 18, 3), np.uint8)
    image = Image.fromarray(pixels).resize((WIDTH, HEIGHT))
    if path.suffix != ".tif":
        image.save(path)
        return
    place = {"crs": GEOREFERENCE.crs, "transform": rasterio.Affine(*GEOREFERENCE.transform)}
    with rasterio.open(path, "w", "GTiff", WIDTH, HEIGHT, 3, dtype="uint8", **place) as raster:
        raster.write(np.moveaxis(np.asarray(image), 2, 0))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    source, dest = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("dest")
    for seed, name in enumerate(SCENES):
        image, files = scene(name)
        for path, data in {image: b"", **files}.items():
            (source / name / path).parent.mkdir(parents=True, exist_ok=True)
            (source / name / path).write_bytes(data)
        write_image(source / name / image, seed)
    settings = {"overlap": 128, "min_visible": 0.3, "rescue": False, "split": "train=1"}
    skytile.tile(source, dest, split_by="image", strict=True, **settings)
    return skytile.open(dest)


@pytest.mark.parametrize("name", SCENES)
def test_every_format_gives_the_same_tiles_and_boxes(dataset, name):
    found = {}
    for row in dataset.tiles.to_pylist():
        if row["source"].startswith(f"{name}/"):
            tile = dataset[row["key"]]
            boxes = zip(tile.categories, np.round(tile.boxes, 2).tolist(), strict=True)
            found[row["x"]] = [(dataset.classes[category], *box) for category, box in boxes]
    assert found == EXPECTED
