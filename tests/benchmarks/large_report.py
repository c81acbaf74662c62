"""Time and size of the report on a million tiles: python tests/benchmarks/large_report.py [PAGE]

So many would fill 100 GB, so one flight is tiled and then repeated: each copy has manifests of its
own, and a shard that is a link. The snapshot before has no manifest in common with the newest,
which is the most that the report can have to compare.
"""

import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import structs
from PIL import Image

import skytile
from skytile.core.hashing import digest
from skytile.dataset.counts import count
from skytile.dataset.layout import shard_path, sources_manifest_path
from skytile.dataset.manifests import encode_manifest
from skytile.dataset.shards import Checksum
from skytile.dataset.snapshot import publish
from skytile.demo import draw_flights
from skytile.geometry.grid import Grid
from skytile.images import decode
from skytile.overlap.footprints import METRES_PER_DEGREE
from skytile.sources.header import Geotag
from support.tables import table_of

FLIGHTS, FRAMES, OBJECTS, SITES = 1000, 22, 91, 8
SPLITS = ["train"] * 8 + ["val", "test"]
MAX_SECONDS, MAX_BYTES = 30, 10e6


def tile_one_flight(folder):
    frame = next(data for path, data in draw_flights().items() if path.endswith(".JPG"))
    file = io.BytesIO()
    Image.fromarray(np.tile(decode(frame), (3, 3, 1))[:3000, :4000]).save(file, "JPEG", quality=88)
    random = np.random.default_rng(0)
    (source := folder / "source/train").mkdir(parents=True)
    for i in range(FRAMES):
        (source / f"{i}.jpg").write_bytes(file.getvalue() + bytes(i))
        boxes = random.uniform((0.05, 0.05, 0.003, 0.003), (0.95, 0.95, 0.02, 0.02), (OBJECTS, 4))
        np.savetxt(source / f"{i}.txt", np.column_stack([np.arange(OBJECTS) % 10, boxes]))
    skytile.tile(source.parent, folder / "dest", background="all", shard_size="1GB")
    return skytile.open(folder / "dest")


def moved(source, frame, flight, shard):
    """Each flight is one line of a site's survey. A tenth of the frames are partly withheld."""
    line, site = divmod(flight, SITES)
    north, east = np.divide((frame * 40, line * 40 + site * 20_000), METRES_PER_DEGREE).tolist()
    zone = 1 + ["train", "val", "test"].index(shard.split)
    return replace(
        source,
        flight=f"flight-{flight}",
        # The first flight keeps its paths, so that SOURCE has the picture for the grid.
        path=f"flight-{flight}/{source.path}" if flight else source.path,
        header=replace(source.header, geotag=Geotag(north, east, 80, 180 * line, -90, 1.4)),
        split=shard.split,
        zones=None if frame % 10 else Grid.of(np.tri(48, 64, 8) * zone),
        tally={shard.split: source.tally["train"]},
        parts=dict.fromkeys(source.parts, shard.name),
    )


def publish_copies(data, number):
    [original], records = data.snapshot.shards, list(data.records())
    shards, sources, checksums = [], [], {}

    def write(path, table):
        data.store.write(path, content := encode_manifest(table))
        checksums[path] = str(Checksum(content))
        return path

    for flight in range(FLIGHTS):
        split = SPLITS[flight * len(SPLITS) // FLIGHTS]
        path = shard_path(digest(number, flight), split, "webdataset")
        (link := Path(data.store.url_of(path))).parent.mkdir(exist_ok=True)
        link.symlink_to(data.store.url_of(original.path))
        shards.append(structs.replace(original, path=path, split=split))
        write(shards[-1].manifest, data.tiles)
        sources += [moved(each, frame, flight, shards[-1]) for frame, each in enumerate(records)]
    tables = [table_of(sources[start : start + 4096]) for start in range(0, len(sources), 4096)]
    paths = [write(sources_manifest_path(digest(number, i)), t) for i, t in enumerate(tables)]
    snapshot = structs.replace(
        data.snapshot,
        number=number,
        counts=count(pa.concat_tables(tables), shards, data.classes),
        shards=tuple(shards),
        tiles=tuple(shard.manifest for shard in shards),
        sources=tuple(paths),
        checksums=checksums,
    )
    publish(data.store, snapshot)
    return snapshot.counts


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = tile_one_flight(folder)
        publish_copies(data, 2)
        counts = publish_copies(data, 3)
        page = Path(sys.argv[1]) if sys.argv[1:] else folder / "report.html"
        start = time.perf_counter()
        command = [sys.executable, "-m", "skytile", "report", folder / "dest", "--out", page]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, size = time.perf_counter() - start, page.stat().st_size
    print(f"{counts.tiles:,} tiles, {counts.sources:,} sources, {counts.objects:,} objects")
    print(f"{seconds:.1f} s: {seconds / MAX_SECONDS:.2f} of the {MAX_SECONDS} s allowed")
    print(f"{size / 1e6:.1f} MB: {size / MAX_BYTES:.2f} of the {MAX_BYTES / 1e6:.0f} MB allowed")
    return int(seconds > MAX_SECONDS or size > MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main())
