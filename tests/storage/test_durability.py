"""What a disk reports only once is never tried again, and a power cut loses nothing published."""

import errno
import os
import stat
import threading
from io import FileIO
from pathlib import Path

import pytest

import skytile
from skytile.core.errors import StorageError
from skytile.dataset.prune import prune
from skytile.export import export
from skytile.storage import durability, local, open_store
from skytile.storage.durability import SYNC_EVERY_BYTES
from support.flights import SMALL, flight, put

pytestmark = pytest.mark.usefixtures("quick_retries")


def error(code):
    return OSError(code, os.strerror(code))


def fail_once(monkeypatch, name, code, when=lambda *arguments: True):
    real, pending = getattr(os, name), [error(code)]

    def call(*arguments):
        if pending and when(*arguments):
            raise pending.pop()
        return real(*arguments)

    monkeypatch.setattr(os, name, call)


def is_file(descriptor):
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def over_quota(monkeypatch, when=lambda name: True):
    """As NFS does: the first close reports the lost bytes, and the file is closed all the same."""

    class File(FileIO):
        def close(self):
            loses = not self.closed and self.writable() and when(self.name)
            if loses:
                self.truncate(0)
            super().close()
            if loses:
                raise error(errno.EDQUOT)

    monkeypatch.setattr(local, "FileIO", File)


@pytest.mark.parametrize("method", ["write", "write_unsynced", "create"])
def test_a_failed_close_fails_the_write(tmp_path, monkeypatch, method):
    over_quota(monkeypatch)
    with pytest.raises(StorageError, match=r"cannot write .*/f: Dis. quota exceeded"):
        getattr(open_store(tmp_path), method)("f", b"data")
    assert os.listdir(tmp_path) == []


def test_a_failed_close_leaves_no_snapshot_on_a_disk_without_links(tmp_path, monkeypatch):
    def link(*names):
        raise error(errno.EPERM)

    monkeypatch.setattr(os, "link", link)
    store = open_store(tmp_path)
    assert (store.create("1", b"a"), store.create("1", b"b")) == (True, False)
    over_quota(monkeypatch, lambda name: not name.endswith(".part"))
    with pytest.raises(StorageError, match="quota"):
        store.create("2", b"a")
    assert os.listdir(tmp_path) == ["1"]


def test_a_failed_close_does_not_hide_the_first_error(tmp_path, monkeypatch):
    over_quota(monkeypatch)
    with pytest.raises(ZeroDivisionError), open_store(tmp_path).writing("f"):
        raise ZeroDivisionError


def test_a_run_over_quota_publishes_nothing(tmp_path, monkeypatch):
    source = put(tmp_path / "in", flight("north", 4))
    over_quota(monkeypatch, lambda name: "/shards/" in name)
    with pytest.raises(StorageError, match="quota"):
        skytile.tile(source, tmp_path / "out", **SMALL)
    assert not (tmp_path / "out/snapshots").exists()


@pytest.mark.parametrize("pieces", [0, 1, 3], ids=["at the end", "in the last sync", "midway"])
def test_a_failed_fsync_fails_the_write(tmp_path, monkeypatch, pieces):
    def write():
        with open_store(tmp_path).writing("f") as sink:
            for _ in range(pieces):
                sink([bytes(SYNC_EVERY_BYTES)])

    def is_wanted(descriptor):
        return (threading.current_thread() is threading.main_thread()) == (pieces == 0)

    fail_once(monkeypatch, "fsync", errno.EIO, is_wanted)
    with pytest.raises(StorageError, match="Input/output error"):
        write()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("of_file", [True, False])
def test_a_file_system_without_fsync_still_serves(tmp_path, monkeypatch, of_file):
    fail_once(monkeypatch, "fsync", errno.EINVAL, lambda each: is_file(each) == of_file)
    open_store(tmp_path).write("f", b"data")
    assert (tmp_path / "f").read_bytes() == b"data"


def test_writing_goes_on_while_the_disk_catches_up(tmp_path, monkeypatch):
    began, may_end = threading.Event(), threading.Event()

    def slow(descriptor):
        began.set()
        assert may_end.wait(60)

    monkeypatch.setattr(os, "fsync", slow)
    with open_store(tmp_path).writing("f") as sink:
        for _ in range(3):
            sink([bytes(SYNC_EVERY_BYTES)])
            assert began.wait(60)
        may_end.set()
    assert (tmp_path / "f").stat().st_size == 3 * SYNC_EVERY_BYTES


@pytest.mark.parametrize(("kind", "is_retried"), [("ext4", True), ("nfs4", False)])
def test_a_write_is_retried_only_where_its_error_is_its_own(
    tmp_path, monkeypatch, request, kind, is_retried
):
    device = tmp_path.stat().st_dev
    (tmp_path / "mounts").write_text(
        "20 1 999:1 / /mnt/bucket rw - fuse.gcsfuse bucket rw\n"
        f"21 1 {os.major(device)}:{os.minor(device)} / /mnt/nfs rw shared:1 - {kind} there rw\n"
    )
    monkeypatch.setattr(durability, "_MOUNTS", tmp_path / "mounts")
    durability._is_network_device.cache_clear()
    request.addfinalizer(durability._is_network_device.cache_clear)
    assert (open_store(tmp_path).requests_at_once == 1) == is_retried
    fail_once(monkeypatch, "writev", errno.EDQUOT)
    try:
        open_store(tmp_path).write("f", b"data")
    except StorageError:
        assert not is_retried
    assert (tmp_path / "f").exists() == is_retried


class Disk:
    """Knows what would be left after a power cut: only what an fsync has seen."""

    def __init__(self, top, monkeypatch):
        self.top, self.sizes, self.names, self.syncs = top, {}, {}, 0
        self._lock = threading.Lock()
        monkeypatch.setattr(os, "fsync", self._fsync)

    def _fsync(self, descriptor):
        self.syncs += 1
        status = os.fstat(descriptor)
        if is_file(descriptor):
            self.sizes[status.st_ino] = status.st_size
        else:
            with self._lock, os.scandir(descriptor) as entries:
                self.names[status.st_ino] = {each.name: each.inode() for each in entries}

    def has_bytes(self, path):
        return self.sizes.get(os.stat(path).st_ino) == os.stat(path).st_size

    def has_name(self, path):
        listed = self.names.get(path.parent.stat().st_ino, {}).get(path.name)
        return listed == path.stat().st_ino and (
            path.parent == self.top or self.has_name(path.parent)
        )

    def lost(self, paths):
        return [path for path in paths if not (self.has_bytes(path) and self.has_name(path))]


@pytest.fixture
def source(tmp_path):
    return put(tmp_path / "in", flight("north", 10))


@pytest.fixture
def disk(tmp_path, source, monkeypatch):
    return Disk(tmp_path, monkeypatch)


def lost_at_commit(disk, dest, monkeypatch):
    link, lost = os.link, []

    def commit(name, url):
        files = [*dest.glob("shards/*/*"), *dest.glob("manifests/*/*")]
        assert files
        lost.append(disk.lost(files) + ([] if disk.has_bytes(name) else [Path(name)]))
        link(name, url)

    monkeypatch.setattr(os, "link", commit)
    return lost


@pytest.mark.parametrize("shard_format", ["webdataset", "parquet"])
def test_files_are_on_the_disk_before_the_snapshot(disk, source, monkeypatch, shard_format):
    dest = disk.top / "new/sets/cows"
    lost = lost_at_commit(disk, dest, monkeypatch)
    skytile.tile(source, dest, format=shard_format, **SMALL)
    assert lost == [[]]
    assert disk.lost([dest / "snapshots/000001.json", dest / "README.md"]) == []


def test_sync_covers_each_folder_on_the_way(disk):
    (path := disk.top / "a/b/f").parent.mkdir(parents=True)
    path.touch()
    open_store(disk.top).sync(["a/b/f"])
    assert disk.has_name(path)


def test_a_pruned_snapshot_cannot_come_back_without_its_files(disk, source, monkeypatch):
    dest, remove, seen = disk.top / "set", os.remove, []
    for side in (96, 128):
        skytile.tile(source, dest, **SMALL | {"tile": side})

    def watched(url):
        if "/shards/" in url:
            seen.append(sorted(disk.names[(dest / "snapshots").stat().st_ino]))
        remove(url)

    monkeypatch.setattr(os, "remove", watched)
    prune(open_store(dest), 1)
    assert seen[0] == ["000002.json"]


def test_an_export_does_not_sync_each_file(disk, source):
    skytile.tile(source, disk.top / "set", **SMALL | {"background": "all"})
    disk.syncs = 0
    done = export(skytile.open(disk.top / "set"), open_store(disk.top / "yolo"), "yolo")
    assert done.files_written > 100
    assert disk.syncs < 20  # its ledger and its folders
