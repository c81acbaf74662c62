"""A location that names one file."""

from collections.abc import Mapping
from typing import Any

from skytile.core.errors import UsageError
from skytile.storage import Store, open_store


def file_at(location: str, options: Mapping[str, Any] | None = None) -> tuple[Store, str]:
    folder, slash, name = location.rpartition("/")
    if name in ("", ".", ".."):
        raise UsageError(f"{location!r} should name a file")
    return open_store(folder + slash or ".", options), name
