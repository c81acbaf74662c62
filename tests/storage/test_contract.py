"""What every store promises, checked on each kind."""

import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from skytile.core.errors import ChangedFileError, MissingFileError
from skytile.storage import StoredBlob, open_store
from skytile.storage.direct_io import BLOCK_BYTES
from skytile.storage.s3 import PART_BYTES

AWKWARD_NAMES = ["a b.jpg", "é 田.jpg", "[x]*?.jpg", "100%+#&=.jpg", "deep/er/x.jpg"]


@pytest.fixture(params=["disk", "memory", "s3"])
def store(request, tmp_path):
    if request.param == "s3":
        return open_store(f"{request.getfixturevalue('s3').new_bucket()}/data")
    return open_store(tmp_path / "data" if request.param == "disk" else f"memory://{uuid.uuid4()}")


def test_names_are_never_patterns(store):
    for name in AWKWARD_NAMES:
        store.write(name, name.encode())
    assert {name: entry.size for name, entry in store.list().items()} == {
        name: len(name.encode()) for name in AWKWARD_NAMES
    }
    assert [store.read(name).decode() for name in AWKWARD_NAMES] == AWKWARD_NAMES
    store.delete(["[x]*?.jpg", "never there"])
    assert set(store.list()) == set(AWKWARD_NAMES) - {"[x]*?.jpg"}


def test_a_listing_is_of_one_folder_as_it_is_now(store):
    assert store.list() == {}
    store.write("a/1", b"")
    store.write("ab/2", b"")
    assert set(store.list("a")) == {"a/1"}
    open_store(store.url).write("a/b/3", b"")
    assert set(store.list("a")) == {"a/1", "a/b/3"}
    assert set(store.list("a", deep=False)) == {"a/1"}


def test_ranges(store):
    store.write("f", b"0123456789")
    assert [store.read("f", 2, 5), store.read("f", 7)] == [b"234", b"789"]
    blob = StoredBlob(store, "f", 10)
    assert [blob.read(8, 99), blob.read(10, 20), blob.read(5, 5)] == [b"89", b"", b""]


def test_a_missing_file_is_named(store):
    with pytest.raises(MissingFileError, match=r"nothing\.jpg"):
        store.read("nothing.jpg")
    assert store.read_if_present("nothing.jpg") is None


def test_a_stamp_reads_only_its_own_version(store):
    store.write("f", b"one")
    blob = StoredBlob(store, "f", *store.list()["f"])
    assert blob.read() == b"one"
    store.write("f", b"other")
    with pytest.raises(ChangedFileError):
        blob.read()
    store.delete(["f"])
    with pytest.raises(ChangedFileError):
        blob.read()


@pytest.mark.parametrize("size", [10, 2 * PART_BYTES + 10])
def test_a_file_appears_whole_or_not_at_all(store, size):
    data = os.urandom(size)

    def write(then):
        with store.writing("f") as sink:
            sink([data[:3], memoryview(data)[3:], b""])
            assert "f" not in store.list()
            then()

    with pytest.raises(ZeroDivisionError):
        write(lambda: 1 / 0)
    assert store.list() == {}
    write(lambda: None)
    assert store.read("f") == data


def test_one_creator_wins(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda i: store.create("s/1.json", b"%d" % i), range(8)))
    assert won.count(True) == 1
    assert store.read("s/1.json") == b"%d" % won.index(True)
    assert set(store.list()) == {"s/1.json"}


def test_a_store_travels_to_workers(store):
    store.write("f", b"x")
    assert pickle.loads(pickle.dumps(store)).read("f") == b"x"


@pytest.mark.parametrize("blocks", [0, 1, 2.5])
def test_chunks_of_any_size_make_one_file_on_a_disk(tmp_path, blocks):
    random = np.random.default_rng(0)
    data = random.bytes(int(blocks * BLOCK_BYTES))
    edges = [0, *np.sort(random.integers(0, len(data) + 1, 3)).tolist(), len(data)]
    with open_store(tmp_path).writing("a.tar") as sink:
        for start, stop in pairwise(edges):
            sink([b"", memoryview(data)[start:stop]])
    assert (tmp_path / "a.tar").read_bytes() == data
