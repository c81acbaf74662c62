"""The task that makes shards: read their sources, cut them, write them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import msgspec
import pyarrow as pa

from skytile import images
from skytile.core.arrays import Floats
from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError, MissingFileError
from skytile.core.threads import map_ahead
from skytile.dataset.columns import NO_COLUMNS, columns_of
from skytile.dataset.ground_columns import corners_of, tile_columns
from skytile.dataset.layout import name_in, shard_path, tiles_manifest_path
from skytile.dataset.new_files import check_claim
from skytile.dataset.sample import Dropped, Sample
from skytile.dataset.shard_writer import Cut, Receipt, read_receipt, write_shard
from skytile.dataset.shards import Checksum, checksum_of
from skytile.dataset.source_rows import SOURCES
from skytile.engines import Cores
from skytile.images.encoding import Encoding
from skytile.pipeline.plan.part_rows import parts_in
from skytile.pipeline.plan.parts import Part
from skytile.pipeline.scan.listing import open_source
from skytile.pipeline.table import runs_of
from skytile.pipeline.write.samples import keys_of, records_of
from skytile.pipeline.write.user_steps import UserStep, apply_steps
from skytile.recipe import Recipe
from skytile.sources.header import VIDEO
from skytile.storage import Entry, Store, StoredBlob

# Source bytes that one task may fetch ahead of its cutting.
AHEAD_BYTES = 64 << 20
# What became of each part
CUT = pa.schema(
    {
        "row": pa.int64(),
        "id": pa.string(),
        "checksum": pa.string(),  # of its source, if that was read whole
        "failure": pa.string(),
        "is_absent": pa.bool_(),  # Its source failed, and the shard holds nothing of it.
        "dropped": SOURCES.field("dropped").type,  # null without steps
        # In the first row of each shard that has tiles
        "shard": pa.string(),  # JSON, as in a snapshot
        "manifest_checksum": pa.string(),
        "is_new": pa.bool_(),
    }
)


@dataclass(frozen=True, slots=True)
class ShardCutter:
    source: Store
    dest: Store
    recipe: Recipe
    steps: Sequence[UserStep]
    claim_path: str | None

    def __call__(self, batch: pa.Table, cores: Cores) -> pa.Table:
        """Take whole shards' parts, in order."""
        # In each task, because a cluster that scales from zero gains its nodes later.
        check_claim(self.dest, self.claim_path)
        rows = []
        for start, stop in pairwise(runs_of(batch["shard"]).tolist()):
            rows += self._shard(batch[start:stop], cores)
        return pa.Table.from_pylist(rows, CUT)

    def _shard(self, rows: pa.Table, cores: Cores) -> list[dict[str, object]]:
        parts = list(parts_in(rows))
        path = shard_path(rows["shard"][0].as_py(), parts[0].split, self.recipe.format)
        if found := self._finished(path, rows["present_bytes"][0].as_py()):
            cores.finished(len(parts))
        receipt = found or self._write(path, parts, cores)
        dropped = {
            key: list(tiles) for key, tiles in groupby(receipt.dropped, lambda tile: tile.part)
        }
        results: list[dict[str, object]] = [
            {
                "row": row,
                "id": part.id,
                "checksum": receipt.checksums.get(source := part.source.path),
                "failure": receipt.failures.get(source),
                "is_absent": source in receipt.failures and source not in receipt.splits,
                "dropped": dropped.get(part.id, []) if self.steps else None,
            }
            for row, part in zip(rows["row"].to_pylist(), parts, strict=True)
        ]
        if receipt.shard:
            results[0] |= {
                "shard": msgspec.json.encode(receipt.shard),
                "manifest_checksum": receipt.manifest_checksum,
                "is_new": not found,
            }
        return results

    def _finished(self, path: str, size: int | None) -> Receipt | None:
        """Of a shard that a killed or overtaken run left, or an older snapshot."""
        receipt = (
            None if size is None else read_receipt(self.dest, tiles_manifest_path(name_in(path)))
        )
        if size is None or receipt is None or receipt.shard is None:
            return None
        try:
            checksum = checksum_of(StoredBlob(self.dest, path, size))
        except MissingFileError:
            return None
        return receipt if checksum == receipt.shard.checksum else None

    def _write(self, path: str, parts: Sequence[Part], cores: Cores) -> Receipt:
        cuts: Iterable[Cut] = self._cuts(parts, cores)
        columns = NO_COLUMNS
        if self.steps:  # A shard's columns must be known before its first tile is written.
            cuts = list(cuts)
            columns = columns_of(sample.record.columns for cut in cuts for sample in cut.samples)
        return write_shard(self.dest, path, parts[0].split, cuts, columns)

    def _cuts(self, parts: Sequence[Part], cores: Cores) -> Iterator[Cut]:
        largest = max(max(part.estimated_bytes, _bytes_fetched(part)) for part in parts)
        waiting = min(self.source.requests_at_once // 4, AHEAD_BYTES // largest)

        def ahead() -> int:
            # The share grows as other tasks end. A spare keeps cores busy while this one writes.
            return cores.share + (waiting or cores.share > 1)

        # The parts that share one reading of a source
        runs = groupby(parts, lambda part: part.id if part.header.windowed else part.source.path)
        reads = [list(run) for _, run in runs]
        work = zip(reads, corners_of([read[0].header for read in reads]), strict=True)
        cuts = map_ahead(lambda each: self._cut_or_fail(cores, *each), work, ahead)
        for read, cut in zip(reads, cuts, strict=True):
            yield cut
            cores.finished(len(read))

    def _cut_or_fail(self, cores: Cores, parts: Sequence[Part], corners: Floats | None) -> Cut:
        try:
            return self._cut(cores, parts, corners)
        except BadFileError as error:
            return Cut(parts[0].source, failure=f"{parts[0].source.path}: {error}")

    def _cut(self, cores: Cores, parts: Sequence[Part], corners: Floats | None) -> Cut:
        source, header = parts[0].source, parts[0].header
        blob: Blob = open_source(self.source, source.path, Entry(source.size, source.stamp))
        checksum = None
        if not header.windowed:
            blob = MemoryBlob(blob.read())
            checksum = str(Checksum(blob.read()))
        samples, dropped = [], []
        notes: Counter[str] = Counter()
        encoding = Encoding(self.recipe.codec, self.recipe.quality)
        for part in parts:
            records = list(records_of(part))
            labelled = {position for position, record in enumerate(records) if record.objects.id}
            with cores.computing(images.working_bytes(header, part.scale)):
                tiles = images.cut(blob, header, part.windows, part.scale, encoding, labelled)
            places = zip(*tile_columns(header, corners, records).values(), strict=True)
            for window, (key, record, tile, ground) in enumerate(
                zip(keys_of(part), records, tiles, places, strict=True)
            ):
                if tile is None:
                    notes["windows left out, as they hold only no-data"] += 1
                    continue
                sample = Sample(key, record, *tile, ground)
                if self.steps and (step := apply_steps(self.steps, sample)):
                    dropped.append(Dropped(part.id, window, step))
                else:
                    samples.append(sample)
        return Cut(source, samples, checksum, notes=notes, dropped=dropped)


def _bytes_fetched(part: Part) -> int:
    if part.header.format == VIDEO:
        return 3 * part.header.width * part.header.height
    return 0 if part.header.windowed else part.source.size
