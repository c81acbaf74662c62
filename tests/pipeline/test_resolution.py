"""`--gsd`, and the columns that say where a tile is."""

import io

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.warp import transform

import skytile
from skytile import images
from skytile.core.errors import UsageError
from skytile.dataset.ground_columns import corners_of, tile_columns
from skytile.dataset.sample import Record
from skytile.recipe import Recipe
from skytile.sources.gsd import gsd_of
from skytile.sources.header import Geotag, Header
from support.flights import contents, picture, put, source_rows, yolo
from support.pictures import exif

SIZE = (600, 400)
SETTINGS = {"tile": 128, "split": "train=1", "background": 0, "min_visible": 1}
GPS = {"GPSLatitudeRef": "N", "GPSLatitude": (50,), "GPSLongitudeRef": "E", "GPSLongitude": (8,)}


def flown(name, height_m, zoom=1):
    """A white square of 6 m, seen through a lens whose picture is as wide as it is high up."""
    half = 3 / (height_m / zoom / SIZE[0])
    box = np.rint([300 - half, 200 - half, 300 + half, 200 + half]).astype(int).tolist()
    image, file = Image.new("RGB", SIZE), io.BytesIO()
    image.paste("white", box)
    xmp = f'drone-dji:RelativeAltitude="{height_m}" drone-dji:GimbalPitchDegree="-90"'
    camera = {"FocalLengthIn35mmFilm": 36, "DigitalZoomRatio": zoom}
    image.save(file, "JPEG", exif=exif(None, GPS, camera), xmp=xmp.encode())
    return {f"{name}/a.jpg": file.getvalue(), f"{name}/a.txt": yolo([(0, *box)], SIZE)}


def test_flights_at_three_heights_give_one_object_at_one_size(tmp_path):
    files = flown("40", 40) | flown("60", 60) | flown("120", 120) | flown("65", 65)
    source, dest = put(tmp_path / "in", files | flown("zoomed", 160, 2)), tmp_path / "out"
    skytile.tile(source, dest, gsd="10cm", **SETTINGS)
    for _, data, record in contents(dest).values():
        side = (images.decode_rgb(data)[..., 0] > 128).sum() ** 0.5
        [[_, _, width, _]] = record["objects"]["bbox"]
        assert side == pytest.approx(width, abs=1)
        assert side == pytest.approx(60, rel=0.1 if record["flight"] == "65" else 0.04)
    tiles = {row["flight"]: row for row in skytile.open(dest).tiles.to_pylist()}
    assert len(tiles) == 5
    assert {name for name, row in tiles.items() if row["lossless"]} == {"60", "65"}
    assert tiles["120"]["gsd"] == pytest.approx(0.1)
    assert (tiles["120"]["altitude"], source_rows(dest)["120/a.jpg"]["gsd"]) == (120, 0.2)


def test_a_source_that_states_no_resolution_is_set_aside_until_it_is_given_one(tmp_path):
    plain = {"p/a.jpg": picture(0, SIZE), "p/t.csv": b"image,x,y,class\na,300,200,0"}
    source, dest = put(tmp_path / "in", flown("60", 60) | plain), tmp_path / "out"
    [reason] = skytile.tile(source, dest, gsd="10cm", **SETTINGS).reasons
    assert reason.startswith("p/a.jpg: ")
    assert "--source-gsd" in reason
    assert skytile.tile(source, dest, source_gsd="5cm").shards_written == 1
    record = next(r for _, _, r in contents(dest).values() if r["flight"] == "p")
    assert (record["scale"], record["objects"]["bbox"][0][2]) == (0.5, 32)
    assert [row["gsd"] for row in source_rows(dest).values()] == [0.1, 0.05]
    skytile.tile(source, dest, gsd="", source_gsd="")
    assert {record["scale"] for _, _, record in contents(dest).values()} == {1}
    assert source_rows(dest)["p/a.jpg"]["gsd"] is None


@pytest.mark.parametrize(
    ("crs", "unit"), [("EPSG:32632", 1), ("EPSG:3857", 1 / np.cos(np.radians(50)))]
)
def test_a_rasters_resolution_and_its_tiles_places(tmp_path, crs, unit):
    [x], [y] = transform("EPSG:4326", crs, [9], [50])
    place = rasterio.Affine(0.05 * unit, 0, x, 0, -0.05 * unit, y)
    (tmp_path / "in").mkdir()
    with rasterio.open(
        tmp_path / "in/a.tif", "w", "GTiff", 512, 256, 1, crs, place, "uint8"
    ) as out:
        out.write(np.full((1, 256, 512), 9, np.uint8))
    world = "\n".join(map(str, (0.1 * unit, 0, 0, -0.1 * unit, x, y))).encode()
    sidecars = {"b.jgw": world, "b.prj": rasterio.CRS.from_string(crs).to_wkt().encode()}
    put(tmp_path / "in", {"b.jpg": picture(0), **sidecars})
    skytile.tile(tmp_path / "in", tmp_path / "out", gsd="10cm", tile=128, overlap=0)
    sources = source_rows(tmp_path / "out").values()
    assert [row["gsd"] for row in sources] == pytest.approx([0.05, 0.1], rel=0.005)
    tiles = [
        row for row in skytile.open(tmp_path / "out").tiles.to_pylist() if row["source"] == "a.tif"
    ]
    assert tiles
    for row in tiles:
        east, north = place * np.divide((row["x"] + 64, row["y"] + 64), row["scale"])
        [longitude], [latitude] = transform(crs, "EPSG:4326", [east], [north])
        assert (row["longitude"], row["latitude"]) == pytest.approx((longitude, latitude), abs=5e-7)


def test_an_oblique_frame_is_measured_at_its_centre():
    def looking(pitch, heading=90):
        return Header("jpeg", *SIZE, geotag=Geotag(0, 8, 60, heading, pitch, spread=0.5))

    assert [gsd_of(looking(pitch)) for pitch in (-90, -30, -150, -5)] == [0.05, 0.1, 0.1, None]
    centre = [Record("a", "", 250, 150, 100, 100, 1, None, None)]
    headers = looking(-45), looking(-90, heading=None)
    columns, unturned = map(tile_columns, headers, corners_of(headers), [centre] * 2)
    assert columns["longitude"] == pytest.approx([8 + 60 / 111_320], abs=1e-7)
    assert columns["latitude"] == pytest.approx([0], abs=1e-7)
    assert unturned["latitude"] == [None]


@pytest.mark.parametrize("setting", [{"gsd": "2"}, {"source_gsd": "0cm"}, {"video_every": "30"}])
def test_a_number_needs_its_unit(setting):
    with pytest.raises(UsageError, match="such as"):
        Recipe(**setting)
