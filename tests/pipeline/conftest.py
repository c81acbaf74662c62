import pytest

import skytile
from skytile.storage.local import LocalStore
from support.flights import SMALL, flight, put


class Site:
    """A SOURCE of two flights and a DEST, with a record of the source files that runs read."""

    def __init__(self, folder):
        self.source, self.dest = folder / "flights", folder / "set"
        self.reads = []
        self.put(flight("north", 12) | flight("south", 8))

    def put(self, files):
        put(self.source, files)

    def tile(self, **settings):
        self.reads.clear()
        first = not (self.dest / "snapshots").exists()
        return skytile.tile(self.source, self.dest, **(SMALL if first else {}) | settings)

    def shards(self):
        return {shard.path for shard in skytile.open(self.dest).snapshot.shards}

    def splits(self):
        rows = skytile.open(self.dest).sources.to_pylist()
        return {row["source"]: row["split"] for row in rows}


@pytest.fixture
def site(tmp_path, monkeypatch):
    site, read = Site(tmp_path), LocalStore.read

    def recorded(store, path, *arguments, **options):
        if store.url == str(site.source):
            site.reads.append(path)
        return read(store, path, *arguments, **options)

    monkeypatch.setattr(LocalStore, "read", recorded)
    return site
