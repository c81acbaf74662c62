"""Files on any fsspec location, with the guarantees that the pipeline stands on."""

import re
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from skytile.core.errors import UsageError
from skytile.storage.store import DEMO, Entry, Sink, Store, StoredBlob

__all__ = [
    "DEMO",
    "Entry",
    "Location",
    "Sink",
    "Store",
    "StoredBlob",
    "file_at",
    "normalize_url",
    "open_store",
]

Location = str | PathLike[str]


def normalize_url(location: Location) -> str:
    text = fspath(location)
    if protocol := re.match(r"(\w{2,}:)/(?!/)", text):
        form = "" if isinstance(location, str) else ", in a str: a Path drops the second"
        raise UsageError(f"{text} has one slash after its protocol; write {protocol[1]}//{form}")
    return text


def open_store(location: Location, options: Mapping[str, Any] | None = None) -> Store:
    """`options` go to fsspec, and are the only place for credentials."""
    url = normalize_url(location).removeprefix("file://")
    if url == DEMO:
        from skytile.storage.demo import DemoStore

        return DemoStore()
    if "://" not in url:
        from skytile.storage.local import LocalStore

        return LocalStore(url)
    if url.startswith(("s3://", "s3a://")):
        from skytile.storage.s3 import S3Store

        return S3Store(url, options)
    from skytile.storage.remote import RemoteStore

    return RemoteStore(url, options)


def file_at(location: Location, options: Mapping[str, Any] | None = None) -> tuple[Store, str]:
    """The folder and the name of one file."""
    folder, slash, name = normalize_url(location).rpartition("/")
    if name in ("", ".", ".."):
        raise UsageError(f"{location!r} should name a file")
    return open_store(folder + slash or ".", options), name
