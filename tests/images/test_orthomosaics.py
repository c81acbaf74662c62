import io
import sys
import tracemalloc

import numpy as np
import pytest
import rasterio
import tifffile

from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError, SkytileError, StorageError
from skytile.images import Encoding, cut, decode, probe, read_rgb, working_bytes
from skytile.images import nodata as nodata_mask
from skytile.images.formats import tiff as tiff_format
from skytile.images.formats import tiff_blocks
from support.pictures import WatchedBlob, geotiff, mean_error, saved, scene, tiff, tiles_of

PIXELS = scene(1000, 700)
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128}
WINDOWS = np.array([(500, 300, 200, 200), (0, 0, 200, 200), (800, 500, 200, 200), (90, 7, 200, 99)])
LAYOUTS = {
    "tiled": TILED,
    "striped": {},
    "striped lzw": {"compress": "lzw", "predictor": 2},
    "one strip": {"blockysize": 700},
    "by bands": {**TILED, "interleave": "band", "compress": "deflate"},
    "jpeg": {**TILED, "compress": "jpeg"},
    "jpeg ycbcr": {**TILED, "compress": "jpeg", "photometric": "ycbcr"},
    "webp": {**TILED, "compress": "webp"},
    "lerc": {**TILED, "compress": "lerc"},
    "bigtiff": {**TILED, "bigtiff": "yes", "compress": "zstd", "zstd_level": 1},
    "cog": {"driver": "COG", "blocksize": 128},
}


@pytest.fixture
def by_window(monkeypatch):
    """Treat small files as huge ones are treated."""
    monkeypatch.setattr(tiff_format, "WINDOWED_BYTES", 0)
    monkeypatch.setattr(tiff_blocks, "REQUEST_BYTES", 100_000)
    monkeypatch.setattr(tiff_blocks, "GAP_BYTES", 100)
    monkeypatch.setattr(nodata_mask, "SMALL_FILE_BYTES", 0)


def gdal_open(data):
    return rasterio.open(io.BytesIO(data))


@pytest.mark.usefixtures("by_window")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_equal_gdals_and_cost_part_of_the_file(layout):
    data = geotiff(PIXELS, **LAYOUTS[layout])
    header = probe(MemoryBlob(data))
    assert header.windowed
    with gdal_open(data) as raster:
        expected = np.moveaxis(raster.read(), 0, 2)
    for (x, y, width, height), tile in zip(WINDOWS, tiles_of(data, WINDOWS), strict=True):
        error = mean_error(decode(tile.data), expected[y : y + height, x : x + width])
        assert error <= (1 if layout == "jpeg ycbcr" else 0)  # decoders enlarge chroma differently
    blob = WatchedBlob(data)
    cut(blob, header, WINDOWS[:1], 1, Encoding())
    assert blob.bytes_read < (128 << 10) + 0.35 * blob.size


PLACEMENTS = {
    "north up": {},
    "turned": {"transform": rasterio.Affine(0.08, 0.06, 500_000, 0.06, -0.08, 5_000_000)},
    "degrees": {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-6, 0, 15, 0, -1e-6, 45.153)},
    "pixel is point": {"tags": {"AREA_OR_POINT": "Point"}},
    "no EPSG code": {"crs": "+proj=tmerc +lon_0=15.001 +k=0.9996 +x_0=500000 +ellps=GRS80"},
}


@pytest.mark.parametrize("scale", [1, 0.3])
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_tiff_tiles_keep_their_place_on_the_map(placement, scale):
    data = geotiff(scene(201, 103, 5, "uint16"), nodata=7, **PLACEMENTS[placement])
    georeference = probe(MemoryBlob(data)).georeference
    assert georeference.corners[:2] == pytest.approx((15, 45.153), abs=0.002)
    [tile] = tiles_of(data, (20, 10, 16, 16), scale)
    with gdal_open(data) as source, gdal_open(tile.data) as part:
        assert rasterio.CRS.from_string(georeference.crs) == source.crs == part.crs
        assert georeference.transform == tuple(source.transform)[:6]
        assert (part.nodata, part.count) == (7, 5)
        across, down = 201 / round(201 * scale), 103 / round(103 * scale)
        place = source.xy(26 * down, 36 * across, offset="ul")
        assert part.xy(16, 16, offset="ul") == pytest.approx(place, rel=1e-12)


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_a_grid_that_is_not_on_the_globe_has_no_corners(crs):
    georeference = probe(MemoryBlob(geotiff(scene(), crs=crs))).georeference
    assert (georeference.transform[0], georeference.corners) == (0.1, None)


def test_only_map_coordinates_need_the_geo_extra(monkeypatch):
    data = geotiff(scene())
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(SkytileError, match=r"pip install .\.\[geo\]") as raised:
        probe(MemoryBlob(data))
    assert not isinstance(raised.value, BadFileError)
    assert decode(data).shape == decode(tiles_of(tiff(scene()))[0].data).shape


VALID = np.indices((700, 1000))[1] < 384
CLIPPED = PIXELS * VALID[..., None]
CLEAR = np.dstack([CLIPPED, VALID * np.uint8(255)])
DEFLATED = {**TILED, "compress": "deflate", "zlevel": 1}
NODATA = {
    "value": lambda: geotiff(CLIPPED, nodata=0, **DEFLATED),
    "white": lambda: geotiff(CLIPPED | ~CLEAR[..., 3:], nodata=255, **DEFLATED),
    "nan": lambda: geotiff(np.where(VALID, PIXELS[..., 0], np.nan), nodata=np.nan, **DEFLATED),
    "lowest float": lambda: geotiff(
        np.where(VALID, PIXELS[..., 0], np.finfo("f4").min), nodata=np.finfo("f4").min, **DEFLATED
    ),
    "alpha": lambda: geotiff(CLEAR, alpha="yes", photometric="rgb", **DEFLATED),
    "by bands": lambda: geotiff(CLIPPED, nodata=0, interleave="band", **DEFLATED),
    "sparse": lambda: geotiff(CLIPPED, nodata=0, sparse_ok=True, **TILED),
    "mask": lambda: geotiff(CLIPPED, mask=VALID, **DEFLATED),
    "mask with overviews": lambda: geotiff(PIXELS, mask=VALID, overviews=[2, 4], **TILED),
    "cog": lambda: geotiff(CLIPPED, nodata=0, driver="COG", blocksize=128, resampling="nearest"),
}


def check_nodata(data):
    windows = np.array([(0, 0, 200, 200), (383, 0, 200, 200), (420, 100, 200, 200)])
    assert [tile is None for tile in tiles_of(data, windows)] == [False, False, True]
    header = probe(MemoryBlob(data))
    assert header.blank.within(1, windows, header.size).tolist() == [False, False, True]


@pytest.mark.parametrize("huge", [False, True], ids=["whole", "by window"])
@pytest.mark.parametrize("kind", NODATA)
def test_nodata_gives_no_tile_and_is_mapped_for_the_planner(kind, huge, request):
    if huge:
        request.getfixturevalue("by_window")
    check_nodata(NODATA[kind]())


@pytest.mark.usefixtures("by_window")
def test_plain_ground_that_compresses_like_nodata_is_not_blank():
    pixels = np.full((700, 1000), 7, np.uint8)
    pixels[256:384, 384:512] = 9
    header = probe(MemoryBlob(geotiff(pixels, nodata=7, **DEFLATED)))
    windows = np.array([(400, 300, 64, 64), (0, 0, 200, 200), (800, 500, 200, 200)])
    assert header.blank.within(1, windows, header.size).tolist() == [False, True, True]


def test_a_clear_part_of_a_png_is_nodata():
    check_nodata(saved(CLEAR, "PNG", compress_level=1))


@pytest.mark.usefixtures("by_window")
@pytest.mark.parametrize("options", [{}, {"nodata": 255}], ids=["none declared", "another value"])
def test_black_is_data_unless_the_file_says_otherwise(options):
    data = geotiff(CLIPPED, **options, **DEFLATED)
    assert probe(MemoryBlob(data)).blank is None
    assert tiles_of(data, (600, 0, 99, 99))[0] is not None


@pytest.mark.usefixtures("by_window")
@pytest.mark.parametrize("kind", ["mask with overviews", "cog"])
def test_a_storage_failure_at_any_read_stays_a_storage_failure(kind):
    data = NODATA[kind]()

    def use(blob):
        header = probe(blob)
        cut(blob, header, WINDOWS, 1, Encoding())
        read_rgb(blob, header, longest_side=100)

    use(sound := WatchedBlob(data))
    assert len(sound.reads) > 8
    for fails_at in range(len(sound.reads)):
        with pytest.raises(StorageError) as raised:
            use(blob := WatchedBlob(data, fails_at))
        assert raised.value is blob.failure


def test_a_raster_larger_than_memory_costs_only_its_windows():
    block = scene(512, 512)
    encoded = tiff(block, compression="zlib", rowsperstrip=512)
    [page] = tifffile.TiffFile(io.BytesIO(encoded)).pages
    stored = encoded[page.dataoffsets[0] :][: page.databytecounts[0]]
    file = io.BytesIO()
    blocks = (stored if index % 79 < 5 and index < 400 else b"" for index in range(79 * 79))
    tifffile.imwrite(
        file, blocks, shape=(40_000, 40_000, 3), dtype="uint8", tile=(512, 512), compression="zlib"
    )
    blob = MemoryBlob(file.getvalue())
    header = probe(blob)
    assert (header.size, header.windowed) == ((40_000, 40_000), True)
    windows = np.array([(x, y, 640, 640) for x in (0, 1024, 39_360) for y in (512, 39_360)])
    tracemalloc.start()
    tiles = cut(blob, header, windows, 1, Encoding())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < min(30 << 20, working_bytes(header, 1))
    np.testing.assert_array_equal(decode(tiles[2].data), np.tile(block, (2, 2, 1))[:640, :640])
