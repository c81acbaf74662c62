"""Writing a Ray dataset of tiles as a dataset. Workers write shards, and the driver commits."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec
import pyarrow as pa
import ray.data

from skytile import __version__
from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.dataset.claims import Claim
from skytile.dataset.columns import columns_of
from skytile.dataset.commit import commit, tidy
from skytile.dataset.derived import derived_snapshot
from skytile.dataset.layout import shard_path
from skytile.dataset.new_files import NewFiles, check_claim
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record, Sample
from skytile.dataset.shard_writer import Cut, Receipt, write_shard
from skytile.dataset.snapshot import newest_snapshot
from skytile.loading.ray_rows import sample_of
from skytile.recipe import Recipe, recipe_from, settings_of
from skytile.sources.source import Source
from skytile.storage import Store

# Our own errors travel as values, or Ray would print a traceback for each.
_ENCODED = pa.schema(
    {
        "split": pa.string(),
        "key": pa.string(),
        "record": pa.binary(),
        "data": pa.large_binary(),
        "extension": pa.string(),
        "lossless": pa.bool_(),
        "ground": pa.binary(),
        "error": pa.string(),
    }
)
_WRITTEN = pa.schema({"receipt": pa.binary(), "error": pa.string()})


def write_tiles(
    tiles: ray.data.Dataset, dest: Store, like: Reader, settings: Mapping[str, Any]
) -> int:
    """The number of the snapshot that holds them. `settings` replace those of `like`."""
    started = time.monotonic()
    if not isinstance(tiles, ray.data.Dataset) or not isinstance(like, Reader):
        raise UsageError("give a Ray dataset, as from data.ray(decode=False), and like=data")
    recipe = recipe_from({**like.snapshot.recipe, **settings})
    dest.check_output()
    base = newest_snapshot(dest)
    if base and not base.written_from:
        raise UsageError(
            f"{dest.url} is kept by `skytile tile`, whose next run would undo this; "
            "write to another place"
        )
    number = base.number + 1 if base else 1
    files = NewFiles(dest, number, {})
    files.reserve([])  # The claim also shows each worker that it sees the driver's DEST.
    writer = _Writer(dest, number, files.claim_path, like.classes, recipe)
    counts = like.snapshot.counts
    tiles_a_shard = max(1, recipe.shard_size * counts.tiles // max(1, counts.bytes))
    if not (receipts := list(_receipts(tiles, writer, tiles_a_shard))):
        raise SkytileError(f"the Ray dataset has no tiles, so nothing was written to {dest.url}")

    snapshot = derived_snapshot(like, settings_of(recipe), number, receipts, files)
    if base and (base.checksums, base.classes) == (snapshot.checksums, snapshot.classes):
        tidy(dest, base)
        return base.number
    commit(dest, snapshot, started)
    return number


@dataclass(frozen=True, slots=True)
class _Writer:
    dest: Store
    number: int
    claim_path: str | None
    classes: Sequence[str]
    recipe: Recipe

    def encode_tiles(self, block: pa.Table) -> pa.Table:
        """Before tiles are gathered into shards, as a shard's decoded pixels take gigabytes."""
        rows: list[dict[str, Any]] = []
        for row in block.to_pylist():
            try:
                split, sample = sample_of(row, self.classes, self.recipe)
            except (ValueError, TypeError, SkytileError) as error:
                rows.append({"error": f"tile {row.get('key')} cannot be written: {error}"})
                break
            record, ground = map(msgspec.msgpack.encode, (sample.record, sample.ground))
            rows.append(sample._asdict() | {"split": split, "record": record, "ground": ground})
        return pa.Table.from_pylist(rows, _ENCODED)

    def write_shards(self, block: pa.Table) -> pa.Table:
        by_split: dict[str, list[Sample]] = defaultdict(list)
        try:
            for row in block.to_pylist():
                if error := row.pop("error"):
                    raise SkytileError(error)
                row["record"] = msgspec.msgpack.decode(row["record"], type=Record)
                row["ground"] = msgspec.msgpack.decode(row["ground"], type=tuple)
                by_split[row.pop("split")].append(Sample(**row))
            receipts = [self._write(split, samples) for split, samples in by_split.items()]
        except SkytileError as failure:
            return pa.Table.from_pylist([{"error": str(failure)}], _WRITTEN)
        rows = [{"receipt": msgspec.json.encode(receipt)} for receipt in receipts]
        return pa.Table.from_pylist(rows, _WRITTEN)

    def _write(self, split: str, samples: Sequence[Sample]) -> Receipt:
        """Named by all that decides its bytes, so writing it again only mends it."""
        check_claim(self.dest, self.claim_path)
        contents = (
            digest(
                each.key,
                msgspec.json.encode(each.record),
                bytes(each.data),
                each.lossless,
                each.ground,
            )
            for each in samples
        )
        name = digest(__version__, pa.__version__, self.recipe.format, split, *contents)
        [name] = Claim(self.dest, self.number).reserve([name])
        cuts = (
            Cut(Source(source, "", 0, "", split=split), list(own))
            for source, own in groupby(samples, lambda sample: sample.record.source)
        )
        added = columns_of(sample.record.columns for sample in samples)
        return write_shard(
            self.dest, shard_path(name, split, self.recipe.format), split, cuts, added
        )


def _receipts(tiles: ray.data.Dataset, writer: _Writer, tiles_a_shard: int) -> Iterator[Receipt]:
    whole: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
    encoded = tiles.map_batches(writer.encode_tiles, **whole)
    gathered = encoded.repartition(target_num_rows_per_block=tiles_a_shard, strict=True)
    for row in gathered.map_batches(writer.write_shards, **whole).iter_rows():
        if row["error"]:
            raise SkytileError(row["error"])
        yield msgspec.json.decode(row["receipt"], type=Receipt)
