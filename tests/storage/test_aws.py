"""What AWS does and MinIO does not: archives, roles and access points, on servers on loopback."""

import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from s3fs import S3FileSystem

from skytile.core.errors import BadFileError, StorageError
from skytile.storage import StoredBlob, open_store, retry
from skytile.storage.s3 import S3Store
from skytile.storage.store import ArchivedFileError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_retries"), pytest.mark.timeout(90)]

KEYS = {"key": "test", "secret": "test"}


class Bucket(BaseHTTPRequestHandler):
    """Lists `server.objects` as AWS's reference for ListObjectsV2 says, one to a page."""

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.requests.append(
            (self.headers["Host"], self.path, self.headers["Authorization"])
        )
        body = "data"
        if "list-type=2" in self.path:
            page = int(self.path.partition("continuation-token=")[2].partition("&")[0] or 0)
            key, storage_class, restoring = self.server.objects[page]
            status = ""
            if restoring and self.headers["x-amz-optional-object-attributes"] == "RestoreStatus":
                status = f"<RestoreStatus><IsRestoreInProgress>{restoring}</IsRestoreInProgress>"
                status += "</RestoreStatus>"
            body = f"""<ListBucketResult>
                <IsTruncated>{str(page + 1 < len(self.server.objects)).lower()}</IsTruncated>
                <NextContinuationToken>{page + 1}</NextContinuationToken>
                <Contents><Key>{key}</Key><Size>4</Size><ETag>"tag"</ETag>
                <StorageClass>{storage_class}</StorageClass>{status}</Contents>
            </ListBucketResult>"""
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def bucket():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.endpoint = f"http://127.0.0.1:{server.server_port}"
        server.objects, server.requests = [("flights/a.jpg", "STANDARD", None)], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_listing_alone_says_what_is_archived(bucket, monkeypatch):
    monkeypatch.setattr(S3Store, "_lists_restores", lambda _: True)
    bucket.objects = [
        ("plain", "STANDARD", None),
        ("restored", "GLACIER", "false"),
        ("instant", "GLACIER_IR", None),
        ("glacier", "GLACIER", None),
        ("deep", "DEEP_ARCHIVE", None),
        ("restoring", "DEEP_ARCHIVE", "true"),
    ]
    store = open_store("s3://bucket", KEYS | {"endpoint_url": bucket.endpoint})
    listed = store.list()
    assert [path for path in listed if listed[path].archived] == ["glacier", "deep", "restoring"]
    with pytest.raises(BadFileError, match="restore it"):
        StoredBlob(store, "deep", *listed["deep"]).read()
    assert len(bucket.requests) == len(bucket.objects) + 1  # one page is asked for twice


def test_a_store_that_does_not_list_restores_is_asked(moto):
    client, options = moto
    client.create_bucket(Bucket="cold")
    client.put_object(Bucket="cold", Key="f", Body=b"data", StorageClass="GLACIER")
    store = open_store("s3://cold", options)
    before = store.list()["f"]
    assert before.archived
    with pytest.raises(ArchivedFileError, match=r"s3://cold/f is in archive"):
        store.open("f", 4).read()  # as a shard is read, which sets nothing aside
    with pytest.raises(BadFileError, match="restore it"):
        StoredBlob(store, "f", 4, before.stamp).read()  # as under Intelligent-Tiering
    client.restore_object(Bucket="cold", Key="f", RestoreRequest={"Days": 1})
    assert store.list()["f"] == before._replace(archived=False)
    assert store.read("f") == b"data"


def test_an_archived_blob_on_azure_is_named(monkeypatch):
    class HttpResponseError(Exception):
        error_code = "BlobArchived"

    def refuse(*arguments):
        raise HttpResponseError

    monkeypatch.setattr(MemoryFileSystem, "cat_file", refuse)
    with pytest.raises(ArchivedFileError):
        open_store("memory://cold").read("f")


@pytest.fixture
def credentials_after(tmp_path, monkeypatch):
    """botocore finds none until that many pauses have passed, as when a role's service is slow."""
    file = tmp_path / "credentials"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name, raising=False)

    def begin(count):
        class Pauses(list):
            def __getitem__(self, number):
                if number + 1 == count:
                    file.write_text("[default]\naws_access_key_id=late\naws_secret_access_key=s\n")
                return 0

        file.unlink(missing_ok=True)
        S3FileSystem.clear_instance_cache()  # as in a new process
        monkeypatch.setattr(retry, "PAUSES_S", Pauses(range(8)))

    return begin


def test_late_credentials_are_waited_for_and_longer_by_workers(bucket, credentials_after):
    credentials_after(2)
    store = open_store("s3://bucket", {"endpoint_url": bucket.endpoint})
    assert store.read("f") == b"data"
    credentials_after(5)
    assert pickle.loads(pickle.dumps(store)).read("f") == b"data"
    assert all("Credential=late/" in signature for *_, signature in bucket.requests)


def test_no_credentials_soon_fail_with_advice_that_works(bucket, credentials_after):
    credentials_after(5)
    with pytest.raises(StorageError, match=r"\(4 tries\): found no AWS credentials.*anon=true"):
        open_store("s3://bucket", {"endpoint_url": bucket.endpoint}).list()
    assert open_store("s3://bucket", {"endpoint_url": bucket.endpoint, "anon": True}).list()
    assert [signature for *_, signature in bucket.requests] == [None]


@pytest.mark.parametrize(
    ("rest", "path"), [("", "flights/a.jpg"), ("/", "flights/a.jpg"), ("/flights/", "a.jpg")]
)
def test_an_access_point_is_a_bucket(bucket, rest, path):
    # Its name goes into the host's, so the server is reached as a proxy, with no look-up.
    options = KEYS | {
        "endpoint_url": "http://localhost",
        "config_kwargs": {"proxies": {"http": bucket.endpoint}},
    }
    url = "s3://arn:aws:s3:eu-west-1:123456789012:accesspoint/drones"
    store = open_store(url + rest, options)
    assert list(store.list()) == [path]
    assert store.read(path) == b"data"
    assert store.url_of(path) == f"{url}/flights/a.jpg"
    host, target, signature = bucket.requests[-1]
    assert host == "drones-123456789012.localhost"
    assert target == f"http://{host}/flights/a.jpg"
    assert "/eu-west-1/s3/" in signature
