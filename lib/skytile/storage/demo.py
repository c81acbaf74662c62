"""The location `demo:`, whose flights each process draws for itself."""

from collections.abc import Sequence
from functools import cache
from typing import NoReturn

from skytile.core.errors import MissingFileError, UsageError
from skytile.core.hashing import digest
from skytile.demo import draw_flights
from skytile.storage.store import DEMO, Entry, Store

_flights = cache(draw_flights)


class DemoStore(Store):
    url = DEMO

    def url_of(self, path: str) -> str:
        return self.url + path

    def list(self, folder: str = "", *, deep: bool = True) -> dict[str, Entry]:
        return {
            path: Entry(len(data), digest(data))
            for path, data in _flights().items()
            if path.startswith(folder)
        }

    def read(
        self, path: str, start: int = 0, stop: int | None = None, *, stamp: str | None = None
    ) -> bytes:
        if path not in _flights():
            raise MissingFileError(f"the demo has no {path}")
        return _flights()[path][start:stop]

    def check_output(self) -> NoReturn:
        raise UsageError("demo: can only be read; name a folder or a bucket to write to")

    def writing(self, path: str) -> NoReturn:
        self.check_output()

    def create(self, path: str, data: bytes) -> NoReturn:
        self.check_output()

    def delete(self, paths: Sequence[str]) -> NoReturn:
        self.check_output()
