"""`data.ray` and `skytile.write`, on one small Ray that cannot import torch."""

import io

import numpy as np
import pyarrow.compute as pc
import pytest
import ray
import shapely
from PIL import Image

import skytile
from skytile.dataset.features import RECORD
from skytile.geometry.objects import as_xyxy
from support.flights import ROOT, contents, put, source_rows
from support.manual import code_under
from support.painted import COLOURS, painted_flight, showing
from support.training import TINY, result
from support.videos import counting, mavic_3, subtitles

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]
PLACES = ["shard", "offset", "size", "record_size", "row"]


@pytest.fixture(scope="module", autouse=True)
def ray_without_torch(tmp_path_factory):
    blocked = tmp_path_factory.mktemp("blocked")
    (blocked / "torch.py").write_text("raise ModuleNotFoundError('torch is not installed')")
    with pytest.MonkeyPatch.context() as patch:
        # Workers start with the driver's path, and these two come first.
        patch.setenv("PYTHONPATH", f"{blocked}:{ROOT / 'lib'}")
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("painted")
    skytile.tile(painted_flight(folder / "in", 2), folder / "out", tile=80, split="train=1")
    return skytile.open(folder / "out")


def test_rows_carry_every_column_without_torch(data):
    def has_torch():
        try:
            import torch  # noqa: F401
        except ImportError:
            return False
        return True

    assert not ray.get(ray.remote(has_torch).remote())
    tiles = data.ray(decode=False)
    assert tiles.count() == len(data)
    for row, listed, tile in zip(tiles.take_all(), data.tiles.to_pylist(), data, strict=True):
        assert row["labels"].tolist() == listed.pop("labels")
        assert {name: row[name] for name in listed} == listed
        assert row["image"] == tile.data
        assert np.array_equal(row["boxes"], as_xyxy(tile.boxes))
        assert row["visible"] == tile.record.objects.visible
        assert {field.name for field in RECORD} <= row.keys()


def test_written_tiles_keep_where_and_when_they_were_taken(tmp_path):
    files = {"v.mp4": counting(), "v.srt": subtitles([mavic_3()] * 40)}
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", tile=128, video_every="1s")
    data = skytile.open(tmp_path / "out")
    skytile.write(data.ray(decode=False).map_batches(lambda b: b), tmp_path / "copy", like=data)
    columns = ["key", "gsd", "altitude", "captured_at", "latitude", "longitude"]
    before, after = (
        each.tiles.select(columns).sort_by("key")
        for each in (data, skytile.open(tmp_path / "copy"))
    )
    assert after == before == before.drop_null()


def test_a_seed_fixes_order_and_augmentation_and_each_pass_differs(data):
    def passes(seed, count):
        tiles = data.ray("train", augment=True, seed=seed)
        return [[(r["key"], r["image"].tobytes()) for r in tiles.iter_rows()] for _ in range(count)]

    first, second = passes(1, 2)
    assert passes(1, 2) == [first, second]
    for other in (second, *passes(2, 1)):
        assert list(dict(other)) != list(dict(first))
        assert dict(other).keys() == dict(first).keys()
        assert dict(other) != dict(first)


def test_augmented_rows_keep_their_shapes_on_their_colours_and_can_be_written(painted, tmp_path):
    tiles = painted.ray("train", augment=True, first_label=1)
    written = skytile.write(tiles, tmp_path, like=painted)
    assert len(written) == len(painted)
    assert not any(written.tiles["lossless"].to_pylist())
    assert any(tile.record != painted[tile.key].record for tile in written)
    for tile in written:
        for label, [ring] in zip(tile.categories, tile.record.objects.segmentation, strict=True):
            shape = shapely.Polygon(np.reshape(ring, (-1, 2)))
            y, x = np.nonzero(showing(tile.image, COLOURS[label]))
            assert (x.mean() + 0.5, y.mean() + 0.5) == pytest.approx(
                shape.centroid.coords[0], abs=1
            )


@pytest.mark.parametrize("shard_format", ["webdataset", "parquet"])
def test_a_released_dataset_comes_back_whole_through_numpy_batches(tmp_path, shard_format):
    data = skytile.open(ROOT / "tests/dataset/format_1/set")
    tiles = data.ray(decode=False).map_batches(lambda batch: batch, batch_size=7)
    written = skytile.write(tiles, tmp_path, like=data, format=shard_format)
    assert contents(tmp_path) == contents(data.store.url)
    assert written.sources == data.sources
    assert written.snapshot.counts.splits == data.snapshot.counts.splits
    assert written.snapshot.counts.lossless == data.snapshot.counts.lossless


@pytest.fixture(scope="module")
def written(data, tmp_path_factory):
    tiles = data.ray(decode=False).filter(lambda row: row["x"] == 0)
    tiles = tiles.map(lambda row: row | {"weight": len(row["image"]) / 2})
    return skytile.write(tiles, tmp_path_factory.mktemp("written"), like=data)


def test_filtered_tiles_keep_their_columns_gain_new_ones_and_count_what_was_left(data, written):
    chosen = data.select(where=pc.field("x") == 0)
    assert written.tiles.drop_columns([*PLACES, "weight"]).sort_by("key") == (
        chosen.tiles.drop_columns(PLACES).sort_by("key")
    )
    assert written.tiles["weight"].to_pylist() == [len(tile.data) / 2 for tile in written]
    assert written[0].record.weight == written.ray(decode=False).take(1)[0]["weight"]
    assert len(written.snapshot.shards) < len(data.snapshot.shards)
    counts, before = written.snapshot.counts, data.snapshot.counts
    listed = {(tile.record.source, i) for tile in written for i in tile.record.objects.id}
    assert counts.objects == before.objects == len(listed) + sum(counts.lost.values())
    assert counts.lost["left out of what skytile.write was given"] > 0


def test_a_selection_goes_from_bucket_to_bucket(data, s3):
    bucket = s3.new_bucket()
    s3.files.put(data.store.url, f"{bucket}/all", recursive=True)
    cars = skytile.open(f"{bucket}/all", storage_options=s3.options).select(classes="car")
    skytile.write(cars.ray(decode=False), f"{bucket}/cars", like=cars, storage_options=s3.options)
    expected = {key: tile for key, tile in contents(data.store.url).items() if key in cars}
    assert contents(f"{bucket}/cars") == expected != contents(data.store.url)


def test_every_job_opens_it(written, tmp_path):
    dest = written.store.url
    assert result("verify", dest)["ok"]
    assert result("export", dest, tmp_path / "coco", "--format=coco")["tiles"] == len(written)
    assert result("report", dest, "--out", tmp_path / "page.html")["snapshot"] == 1
    assert result("audit", dest)["snapshot"] == 1
    [entry] = result("log", dest)["snapshots"]
    assert entry["created_at"]
    pytest.importorskip("yolox")
    assert result("train", dest, "--out", tmp_path / "run", *TINY, "--steps=1")["steps"] == 1


def test_writing_again_changes_nothing_and_other_tiles_make_a_snapshot(data, tmp_path):
    val = data.ray("val", decode=False)
    assert [skytile.write(val, tmp_path, like=data).snapshot.number for _ in range(2)] == [1, 1]
    first = skytile.open(tmp_path)
    moved = first.ray(decode=False).limit(2).map(lambda row: row | {"split": "test"})
    second = skytile.write(moved, tmp_path, like=first)
    assert (second.snapshot.number, second.tiles["split"].to_pylist()) == (2, ["test"] * 2)
    assert source_rows(tmp_path)[second[0].record.source]["split"] == "test"
    assert result("prune", tmp_path, "--keep=1")["snapshots"]
    assert len(contents(tmp_path)) == 2
    assert len(list(tmp_path.glob("shards/*/*"))) == 1
    assert not list(tmp_path.glob("claims/*"))


def test_tile_and_write_keep_out_of_each_others_datasets(data, flights, written):
    with pytest.raises(skytile.UsageError, match="is kept by `skytile tile`"):
        skytile.write(data.ray(decode=False), data.store.url, like=data)


def test_the_example_in_the_manual(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"data": data, "skytile": skytile}
    exec(code_under("selecting.md", "Writing a new dataset")["python"], names)
    assert 0 < len(names["sharp"]) <= len(data)
    assert pc.min(names["sharp"].tiles["sharpness"]).as_py() > 1


def tiny_png():
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, "PNG")
    return file.getvalue()


MISTAKES = {
    "it has no split": {"split": None},
    "there is no split 'dev'": {"split": "dev"},
    "a key is": {"key": "../a"},
    "several tiles have the key same": {"key": "same"},
    "entries in `ids`": {"ids": list(range(50))},
    "its image is 4x4": {"image": tiny_png()},
    "its image cannot be read": {"image": b"text"},
    "the column 'extra' is a dict": {"extra": {"a": 1}},
    "which `like` does not have": {"source": "elsewhere.jpg"},
}


@pytest.mark.parametrize(("message", "change"), MISTAKES.items(), ids=MISTAKES)
def test_a_wrong_row_is_named_and_nothing_is_published(data, tmp_path, message, change):
    tiles = data.select(keys=data.tiles["key"][:2]).ray(decode=False).map(lambda row: row | change)
    with pytest.raises(skytile.SkytileError, match=message) as caught:
        skytile.write(tiles, tmp_path, like=data)
    assert "\n" not in str(caught.value)
    assert not list(tmp_path.glob("snapshots/*"))


def test_no_tiles_and_a_source_in_two_splits_are_refused(data, tmp_path):
    tiles = data.ray("val", decode=False)
    with pytest.raises(skytile.SkytileError, match="has no tiles"):
        skytile.write(tiles.filter(lambda row: False), tmp_path, like=data)
    halves = tiles.map(lambda row: row | {"split": "val" if row["x"] else "train"})
    with pytest.raises(skytile.SkytileError, match="has tiles in train and in val"):
        skytile.write(halves, tmp_path, like=data)
