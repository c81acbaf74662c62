"""OUT, with a ledger of what was exported to it. No other file is ever replaced or deleted."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.threads import map_ahead
from skytile.storage import Entry, Store
from skytile.storage.local import UNFINISHED

LEDGER = ".skytile-export"
_FOLDERS = ("images", "labels", "annotations")
_DELETED_AT_ONCE = 1000


class _Written(NamedTuple):
    digest: str
    stamp: str


# None marks a file that an export was about to write, so it is ours whatever it holds.
_Ledger = dict[str, _Written | None]


class Folder:
    def __init__(self, store: Store) -> None:
        self.store = store
        listed = self._list()
        ledger = self._read_ledger()
        self._held = {path: ledger[path] for path in listed if path in ledger}
        # What a killed export left half written
        self._debris = [path for path in listed.keys() - ledger if _finished(path) in ledger]
        self._digests: dict[str, str] = {}
        self._is_new = LEDGER not in listed
        self.strangers = sorted(listed.keys() - {*ledger, *self._debris, LEDGER})
        self.written: list[str] = []
        self.removed: list[str] = []
        self._refuse_edited(listed)

    def claim(self, paths: Collection[str], indexes: Collection[str]) -> None:
        """Make room. The indexes go first, so that no trainer opens a half-made folder."""
        for path in self.strangers:
            # Without a ledger, files in the subfolders are another dataset's.
            if path in paths or (self._is_new and "/" in path):
                raise SkytileError(
                    f"{self.store.url_of(path)} was not written by `skytile export`; "
                    "move it away, or export to another folder"
                )
        self._write_ledger(dict.fromkeys([*self._held, *paths]))
        self._delete([path for path in self._held if path in indexes])
        self._remove([path for path in self._held if path not in paths])
        self.store.delete(self._debris)

    def held_digest(self, path: str) -> str | None:
        held = self._held.get(path)
        return held.digest if held else None

    def put(self, path: str, data: bytes) -> None:
        self.note(**put_file(self.store, path, data, self.held_digest(path)))

    def note(self, path: str, digest: str, is_written: bool) -> None:
        """What `put_file` returned, here or on a worker."""
        self._digests[path] = digest
        if is_written:
            self.written.append(path)

    def close(self) -> None:
        self._remove([path for path in self._held if path not in self._digests])
        stamps = {path: entry.stamp for path, entry in self._list().items()}
        digests = sorted(self._digests.items())
        self._write_ledger({path: _Written(text, stamps.get(path, "")) for path, text in digests})

    def _remove(self, paths: Sequence[str]) -> None:
        self._delete(paths)
        self.removed += paths

    def _delete(self, paths: Sequence[str]) -> None:
        batches = (paths[i : i + _DELETED_AT_ONCE] for i in range(0, len(paths), _DELETED_AT_ONCE))
        list(map_ahead(self.store.delete, batches, self.store.requests_at_once))
        for path in paths:
            del self._held[path]

    def _list(self) -> dict[str, Entry]:
        listed = self.store.list(deep=False)
        for folder in _FOLDERS:
            listed |= self.store.list(folder)
        return listed

    def _read_ledger(self) -> _Ledger:
        try:
            return msgspec.json.decode(self.store.read_if_present(LEDGER) or b"{}", type=_Ledger)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SkytileError(
                f"{self.store.url_of(LEDGER)} is damaged ({error}); export to another folder"
            ) from error

    def _write_ledger(self, ledger: _Ledger) -> None:
        self.store.write(LEDGER, msgspec.json.encode(ledger))

    def _refuse_edited(self, listed: dict[str, Entry]) -> None:
        """A corrected label is somebody's work. Copying a folder changes only the stamps."""
        touched = {
            path: held.digest
            for path, held in self._held.items()
            if held and held.stamp != listed[path].stamp
        }
        contents = map_ahead(self.store.read, touched, self.store.requests_at_once)
        for (path, expected), content in zip(touched.items(), contents, strict=True):
            if digest(content) != expected:
                raise SkytileError(
                    f"{self.store.url_of(path)} has been changed since it was exported; "
                    "move it away or delete it, or export to another folder"
                )


def put_file(store: Store, path: str, data: bytes, held_digest: str | None) -> dict[str, Any]:
    """A file that is already right is left alone."""
    new_digest = digest(data)
    if is_written := new_digest != held_digest:
        store.write_unsynced(path, data)
    return {"path": path, "digest": new_digest, "is_written": is_written}


def _finished(path: str) -> str:
    return UNFINISHED.sub("", path)
