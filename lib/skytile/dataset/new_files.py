"""The files that a run adds to a dataset before it commits."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from skytile.core.hashing import digest
from skytile.dataset.claims import Claim
from skytile.dataset.manifests import encode_manifest
from skytile.dataset.shards import Checksum
from skytile.storage import Store
from skytile.storage.local import LocalStore


class NewFiles:
    """Claims their names against `prune`, and notes their checksums. A dry run writes nothing."""

    def __init__(
        self, dest: Store, number: int, checksums: Mapping[str, str], dry_run: bool = False
    ) -> None:
        self.dest = dest
        self.checksums = dict(checksums)  # also of the files that may be carried over
        self._claim = None if dry_run else Claim(dest, number)

    @property
    def claim_path(self) -> str | None:
        return self._claim.path if self._claim else None

    def reserve(self, names: Sequence[str]) -> list[str]:
        return self._claim.reserve(names) if self._claim else list(names)

    def write_manifest(self, table: pa.Table, path_of: Callable[[str], str]) -> str:
        data = encode_manifest(table.combine_chunks())
        path = path_of(digest(data))
        if self._claim and path not in self.checksums:
            path = path_of(*self.reserve([digest(data)]))
            self.dest.write(path, data)
        self.checksums[path] = str(Checksum(data))
        return path


def check_claim(dest: Store, claim_path: str | None) -> None:
    """On a worker, whose disk may not be the driver's."""
    if claim_path and isinstance(dest, LocalStore) and dest.read_if_present(claim_path) is None:
        raise dest.not_shared()
