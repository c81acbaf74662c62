"""A prefix in an S3 bucket: conditional reads and writes, and uploads that overlap the work."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from skytile.core.errors import MissingFileError, StorageError
from skytile.core.threads import map_ahead
from skytile.storage.remote import RemoteStore
from skytile.storage.retry import LikelyPermanentError
from skytile.storage.store import Chunks, Entry, Sink

PART_BYTES = 8 << 20
PARTS_AT_ONCE = 4
_CLIENT = {
    "retries": {"total_max_attempts": 1},
    "max_pool_connections": 64,
    "connect_timeout": 5,
    "read_timeout": 30,
}
_ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")  # GLACIER_IR is read like any other
_NO_CREDENTIALS = (
    "found no AWS credentials in the environment, a profile or a role; "
    "for a public bucket, give the option anon=true"
)


class _PreconditionError(StorageError):
    pass


class S3Store(RemoteStore):
    # Once true, missing credentials are a role's service being slow, and no mistake.
    _has_answered = False

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_has_answered": self._has_answered}

    def _new_connection(self) -> tuple[Any, str]:
        client = _CLIENT | self._options.get("config_kwargs", {})
        # Not the whole URL, as fsspec would take the `::` of an ARN for a chain of protocols.
        files, _ = self._connect("s3://", **self._options | {"config_kwargs": client})
        files.retries = 1  # ours are the only retries, so that they do not multiply
        return files, self._location.partition("://")[2].strip("/")

    @cached_property
    def _bucket(self) -> str:
        """Its name, or the ARN of an access point, which holds a slash."""
        return str(self._files.split_path(f"{self._inner('')}/key")[0])

    def _key(self, path: str) -> str:
        return self._inner(path)[len(self._bucket) + 1 :]

    def _call(self, method: str, path: str | None, **arguments: Any) -> Any:
        """One request. A missing bucket, or missing credentials, never reads as a missing file."""
        from botocore import exceptions

        bucket = self._bucket
        if path is not None:
            arguments["Key"] = self._key(path)
        try:
            reply = self._files.call_s3(method, self._files.req_kw, Bucket=bucket, **arguments)
        except exceptions.NoCredentialsError as error:
            self._files.connect(refresh=True)  # A client looks for them only when it is made.
            kind = ConnectionError if self._has_answered else LikelyPermanentError
            raise kind(_NO_CREDENTIALS) from error
        except (
            exceptions.MissingDependencyException,
            exceptions.ParamValidationError,
            exceptions.PartialCredentialsError,
            exceptions.ProfileNotFound,
            exceptions.UnsupportedS3AccesspointConfigurationError,
            TypeError,
            ValueError,
        ) as error:
            raise StorageError(f"cannot reach {self.url}: {error}") from error
        except OSError as error:
            response = getattr(error.__cause__, "response", None) or {}
            code = response.get("Error", {}).get("Code")
            if code == "PreconditionFailed":
                raise _PreconditionError from error
            if code == "InvalidObjectState":
                raise self.archived(path or "") from error
            if code in ("NoSuchBucket", "InvalidBucketName", "NoSuchAccessPoint"):
                cause = f"no bucket {bucket!r}; check its name, or create it first"
                raise StorageError(f"cannot reach {self.url}: {cause}") from error
            if isinstance(error, PermissionError):
                raise StorageError(
                    f"{self.url_of(path or '')} refused {method}: {error} ({code}); "
                    "check the credentials and the bucket's policy"
                ) from error
            raise
        self._has_answered = True
        return reply

    def _request(self, action: str, path: str, method: str, **arguments: Any) -> Any:
        return self._retrying(action, path, partial(self._call, method, path, **arguments))

    def list(self, folder: str = "", *, deep: bool = True) -> dict[str, Entry]:
        root, prefix = (f"{key}/" if (key := self._key(path)) else "" for path in ("", folder))
        found = {}
        for item in self._objects(folder, Prefix=prefix, **{} if deep else {"Delimiter": "/"}):
            if not item["Key"].endswith("/"):
                archived = item.get("StorageClass") in _ARCHIVE_CLASSES and not _is_restored(item)
                found[item["Key"][len(root) :]] = Entry(
                    item["Size"], item["ETag"].strip('"'), archived
                )
        doubtful = [path for path, entry in found.items() if entry.archived]
        if doubtful and not self._lists_restores():
            answers = map_ahead(self._is_archived, doubtful, self.requests_at_once)
            for path, archived in zip(doubtful, answers, strict=True):
                found[path] = found[path]._replace(archived=archived)
        return found

    def _objects(self, folder: str, **query: Any) -> Iterator[dict[str, Any]]:
        while True:
            request = partial(self._call, "list_objects_v2", None, **query)
            page = self._retrying("list", folder, request)
            items = page.get("Contents", ())
            # Asked for only where it matters, since not every kind of bucket takes it.
            if "OptionalObjectAttributes" not in query and any(
                item.get("StorageClass") in _ARCHIVE_CLASSES for item in items
            ):
                query["OptionalObjectAttributes"] = ["RestoreStatus"]
                continue
            yield from items
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _lists_restores(self) -> bool:
        """AWS does. Other stores may ignore the request, and then each object must be asked."""
        return ".amazonaws.com" in self._files.s3.meta.endpoint_url

    def _is_archived(self, path: str) -> bool:
        with suppress(MissingFileError):  # deleted since it was listed
            restore = self._request("list", path, "head_object").get("Restore", "")
            return 'ongoing-request="false"' not in restore
        return False

    def read(
        self, path: str, start: int = 0, stop: int | None = None, *, stamp: str | None = None
    ) -> bytes:
        from fsspec.asyn import sync

        conditions = {} if stamp is None else {"IfMatch": f'"{stamp}"'}
        if start or stop is not None:
            conditions["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"

        async def drain(body: Any) -> Any:
            try:
                return await body.read()
            finally:
                body.close()

        def attempt() -> bytes:
            body = self._call("get_object", path, **conditions)["Body"]
            return bytes(sync(self._files.loop, drain, body))

        try:
            return self._retrying("read", path, attempt)
        except _PreconditionError:
            raise self.changed(path) from None

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        upload = _Upload(self, path)
        try:
            yield upload.add
            upload.finish()
        except BaseException:
            upload.abandon()
            raise

    def create(self, path: str, data: bytes) -> bool:
        try:
            self._request("write", path, "put_object", Body=data, IfNoneMatch="*")
        except _PreconditionError:
            # The winner may be our own first try, whose reply was lost.
            return self.read(path) == data
        return True

    def delete(self, paths: Sequence[str]) -> None:
        with ThreadPoolExecutor(self.requests_at_once) as pool:
            list(pool.map(lambda path: self._request("delete", path, "delete_object"), paths))


def _is_restored(item: dict[str, Any]) -> bool:
    return not item.get("RestoreStatus", {}).get("IsRestoreInProgress", True)


class _Upload:
    """Sends parts while the caller makes the next ones. A small file is a single request."""

    def __init__(self, store: S3Store, path: str) -> None:
        self._request = partial(store._request, "write", path)
        self._abort = partial(store._call, "abort_multipart_upload", path)
        self._pool = ThreadPoolExecutor(PARTS_AT_ONCE)
        self._id: str | None = None
        self._parts: list[Future[Any]] = []
        self._held = bytearray()
        self._size = 0

    def add(self, chunks: Chunks) -> None:
        for chunk in chunks:
            self._held += chunk
            self._size += len(chunk)
            # Some stores want every part but the last to be the same size.
            while len(self._held) > PART_BYTES:
                part, self._held = self._held, self._held[PART_BYTES:]
                del part[PART_BYTES:]
                self._send(part)

    def _send(self, part: bytearray) -> None:
        if self._id is None:
            self._id = self._request("create_multipart_upload")["UploadId"]
        if len(self._parts) >= PARTS_AT_ONCE:
            self._parts[-PARTS_AT_ONCE].result()
        number = len(self._parts) + 1
        self._parts.append(
            self._pool.submit(
                self._request, "upload_part", UploadId=self._id, PartNumber=number, Body=part
            )
        )

    def finish(self) -> None:
        if self._id is None:
            self._request("put_object", Body=self._held)
            return
        self._send(self._held)
        parts = [
            {"PartNumber": number, "ETag": part.result()["ETag"]}
            for number, part in enumerate(self._parts, 1)
        ]
        self._pool.shutdown()
        try:
            self._request(
                "complete_multipart_upload", UploadId=self._id, MultipartUpload={"Parts": parts}
            )
        except MissingFileError:
            # The upload is unknown once it is complete, which a lost reply hides.
            if self._request("head_object")["ContentLength"] != self._size:
                raise

    def abandon(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._id is not None:
            with suppress(Exception):
                self._abort(UploadId=self._id)
