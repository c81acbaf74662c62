"""Other people's readers, on names that tend to break them, and then our own."""

import io
import json
import re
import tarfile

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

import skytile
from support.flights import SMALL, contents, flight, picture, put, yolo

NAMES = [
    "a.v1.jpg",
    "a.v2.jpg",
    "é 田.jpg",
    "A.JPG",
    "x/DJI_1.JPG",
    "y/DJI_1.JPG",
    "z" * 200 + ".jpg",
]
CLASSES = ["no", "<b>a|b</b> [x](y)"]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    files = flight("plain", 6) | flight("new", 1, labelled=False)
    files["odd/classes.txt"] = "\n".join(CLASSES).encode()
    for i, name in enumerate(NAMES):
        files[f"odd/{name}"] = picture(name)
        files[f"odd/{name[:-4]}.txt"] = yolo([(i % 2, 10 + i, 20, 50, 60)])
    files |= {"shapes/p.png": picture(1, kind="PNG"), "shapes/p.txt": b"0 .1 .1 .5 .1 .3 .4\n"}
    put(folder / "flights", files)
    for name in ("webdataset", "parquet"):
        skytile.tile(folder / "flights", folder / name, format=name, **SMALL)
    return folder


def test_keys_are_plain_and_each_source_has_its_own_labels(sets):
    tiles = contents(sets / "webdataset")
    assert all(re.fullmatch("[A-Za-z0-9_-]+", key) for key in tiles)
    lefts = {
        r["source"]: r["objects"]["bbox"] for _, _, r in tiles.values() if r["x"] == r["y"] == 0
    }
    assert [lefts[f"odd/{name}"][0][0] for name in NAMES] == list(range(10, 10 + len(NAMES)))


def test_both_formats_hold_the_same_tiles(sets):
    assert contents(sets / "webdataset") == contents(sets / "parquet")


def test_webdataset(sets):
    urls = skytile.open(sets / "webdataset").shards()
    samples = list(webdataset.WebDataset(urls, shardshuffle=False))
    found = {s["__key__"]: (s.get("jpg") or s["png"], json.loads(s["json"])) for s in samples}
    assert len(found) == len(samples)
    assert found == {key: tile[1:] for key, tile in contents(sets / "webdataset").items()}


def test_the_manifest_says_where_tarfile_finds_each_image(sets):
    data = skytile.open(sets / "webdataset")
    places = {}
    for shard in data.snapshot.shards:
        with tarfile.open(sets / "webdataset" / shard.path) as archive:
            images = (member for member in archive if not member.name.endswith(".json"))
            places |= {m.name[:-4]: (shard.path, m.offset_data, m.size) for m in images}
    rows = data.tiles.to_pylist()
    assert places == {row["key"]: (row["shard"], row["offset"], row["size"]) for row in rows}


def test_pyarrow(sets):
    rows = pq.read_table(skytile.open(sets / "parquet").shards()).to_pylist()
    assert {row["key"]: (row["image"]["bytes"], row["objects"]["bbox"]) for row in rows} == {
        key: (image, record["objects"]["bbox"])
        for key, (_, image, record) in contents(sets / "parquet").items()
    }


@pytest.mark.parametrize("name", ["webdataset", "parquet"])
def test_hugging_face(sets, name, tmp_path):
    loaded = datasets.load_dataset(str(sets / name), cache_dir=str(tmp_path))
    found = {}
    for split, rows in loaded.items():
        for row in rows:
            image = row.get("image") or row.get("jpg") or row["png"]
            objects = row.get("json", row)["objects"]
            found[row.get("key") or row["__key__"]] = (split, image.size, objects["bbox"])
    assert found == {
        key: (split, (128, 128), record["objects"]["bbox"])
        for key, (split, _, record) in contents(sets / name).items()
    }
    features = loaded["train"].features
    names = features.get("json", features)["objects"]["category"].feature.names
    assert names == skytile.open(sets / name).classes


def test_class_names_stay_text_in_the_card(sets):
    body = (sets / "parquet/README.md").read_text().split("\n---\n", 1)[1]
    assert "<b>" not in body
    assert "a&#124;b" in body


@pytest.mark.parametrize("name", ["webdataset", "parquet"])
def test_lookup_by_key(sets, name):
    data = skytile.open(sets / name)
    for key, (_, image, record) in list(contents(sets / name).items())[::7]:
        assert np.array_equal(data[key].image, Image.open(io.BytesIO(image)))
        assert data[key].boxes.tolist() == record["objects"]["bbox"]
    with pytest.raises(KeyError):
        data["no-such-tile"]


@pytest.mark.parametrize("name", ["webdataset", "parquet"])
def test_a_copy_on_s3_opens_and_a_tile_is_one_request(sets, name, s3, proxy):
    bucket = s3.new_bucket()
    s3.files.put(str(sets / name), f"{bucket}/copy", recursive=True)
    data = skytile.open(f"{bucket}/copy", storage_options={"endpoint_url": proxy.endpoint})
    first, second = data.tiles["key"].to_pylist()[:2]
    assert data[first].key == first  # which also reads a Parquet shard's footer
    proxy.requests.clear()
    assert data[second].data == contents(sets / name)[second][1]
    assert len(proxy.requests) == 1


def test_a_newer_format_is_refused(tmp_path):
    put(tmp_path, {"snapshots/000001.json": b'{"format_version": 2, "shards": 7}'})
    for action in (skytile.open, lambda dest: skytile.tile("demo:", dest)):
        with pytest.raises(skytile.SkytileError, match="newer skytile"):
            action(tmp_path)
