import errno
import os

import pytest

from skytile.core.errors import MissingFileError, StorageError, UsageError
from skytile.storage import open_store
from skytile.storage.s3 import PART_BYTES
from support.proxy import FAULTS

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def store(s3, proxy):
    options = {"endpoint_url": proxy.endpoint, "config_kwargs": {"read_timeout": 1}}
    return open_store(s3.new_bucket(), options)


def once(fault, wanted=lambda method, path: True):
    pending = [fault]
    return lambda method, path: pending.pop() if pending and wanted(method, path) else None


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(store, proxy, fault):
    data = os.urandom(100_000)
    proxy.fault_for = once(fault)
    assert store.create("f", data)
    proxy.fault_for = once(fault)
    assert store.read("f") == data
    assert proxy.faults == [fault, fault]


def test_a_lost_reply_does_not_make_a_loser_the_winner(store, proxy):
    store.create("f", b"first")
    proxy.fault_for = once("lost reply")
    assert not store.create("f", b"second")


def test_a_lost_reply_to_the_end_of_an_upload(store, proxy):
    proxy.fault_for = once("lost reply", lambda method, path: method == "POST" and "Id=" in path)
    store.write("f", bytes(PART_BYTES + 1))
    assert proxy.faults
    assert store.list()["f"].size == PART_BYTES + 1


def test_a_lasting_fault_fails_with_its_cause(store, proxy):
    proxy.fault_for = lambda method, path: "error"
    with pytest.raises(StorageError, match=r"cannot read s3://.*/f \(9 tries\).*InternalError"):
        store.read_if_present("f")


def test_a_missing_bucket_is_not_an_empty_one(s3):
    store = open_store("s3://no-such-bucket/flights")
    for action in (store.list, lambda: store.read_if_present("f")):
        with pytest.raises(StorageError, match="no bucket 'no-such-bucket'") as raised:
            action()
        assert not isinstance(raised.value, MissingFileError)


def test_wrong_credentials_are_named(s3):
    if not s3.is_minio:
        pytest.skip("moto takes any credentials")
    store = open_store(s3.new_bucket(), {"key": "wrong", "secret": "wrong-too"})
    with pytest.raises(StorageError, match="check the credentials"):
        store.list()


def test_a_full_disk_is_retried_and_leaves_nothing(tmp_path, monkeypatch):
    real, room = os.writev, [3, 0, 0, 4, 100]

    def writev(descriptor, chunks):
        if not (size := room.pop(0) if room else 0):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, [b"".join(chunks)[:size]])

    monkeypatch.setattr(os, "writev", writev)
    store = open_store(tmp_path)
    with store.writing("f") as sink:
        sink([b"01234", b"56789"])
    assert store.read("f") == b"0123456789"
    with pytest.raises(StorageError, match="No space left"):
        store.write("g", b"x")
    assert set(store.list()) == {"f"}


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.jpg").write_bytes(b"x")
    (tmp_path / "top").mkdir()
    (tmp_path / "top/flight").symlink_to(tmp_path / "real")
    (tmp_path / "real/up").symlink_to(tmp_path / "top")
    assert set(open_store(tmp_path / "top").list()) == {"flight/a.jpg"}


def test_a_password_is_not_part_of_the_url():
    assert open_store("sftp://me:secret@127.0.0.1/a?token=x").url == "sftp://me@127.0.0.1/a"


def test_an_unknown_protocol_is_a_usage_error():
    with pytest.raises(UsageError, match="s4://bucket"):
        open_store("s4://bucket").list()
