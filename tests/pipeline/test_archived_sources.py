"""A flight whose files go to Glacier and come back, on moto's server."""

import pytest

import skytile
from skytile.storage.store import ARCHIVED
from support.flights import contents, flight, source_rows


@pytest.mark.parametrize("name", ["001.jpg", "001.txt", "classes.txt"])
def test_an_archived_file_sets_its_source_aside_until_it_is_restored(moto, tmp_path, name):
    client, options = moto
    bucket, cold = name.replace(".", "-"), f"north/{name}"
    client.create_bucket(Bucket=bucket)
    files = flight("north", 3) | flight("south", 4)

    def put(path, storage_class):
        client.put_object(Bucket=bucket, Key=path, Body=files[path], StorageClass=storage_class)

    def tile(dest):
        settings = {"tile": 128, "background": "all", "split_by": "image", "source_option": options}
        return skytile.tile(f"s3://{bucket}", tmp_path / dest, **settings)

    for path in files:
        put(path, "GLACIER" if path == cold else "STANDARD")
    tile("set")
    row = source_rows(tmp_path / "set")["north/001.jpg"]
    assert row["status"] == "set_aside"
    assert f"{cold} {ARCHIVED}" in row["reason"]
    assert not tile("set").changed

    client.restore_object(Bucket=bucket, Key=cold, RestoreRequest={"Days": 1})
    assert tile("set").changed
    tile("fresh")
    restored = contents(tmp_path / "set")
    assert restored.keys() == contents(tmp_path / "fresh").keys()

    put(cold, "DEEP_ARCHIVE")  # as a lifecycle rule does, with the same ETag
    tile("set")
    assert contents(tmp_path / "set") == restored
