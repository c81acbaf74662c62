"""The task that makes one shard: read its sources, cut them, write it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

from skytile import images
from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError
from skytile.core.parts import Part
from skytile.core.recipe import Recipe
from skytile.core.threads import map_ahead
from skytile.dataset.sample import Sample
from skytile.dataset.shard_writer import Cut, Receipt, write_shard
from skytile.dataset.shards import Checksum
from skytile.images.tiles import Encoding
from skytile.pipeline.cores import Cores
from skytile.pipeline.samples import keys_of, records_of
from skytile.storage import Store, StoredBlob

# Source bytes that one task may fetch ahead of its cutting.
_AHEAD_BYTES = 64 << 20


@dataclass(frozen=True, slots=True, eq=False)
class ShardTask:
    path: str
    parts: Sequence[Part]

    @property
    def split(self) -> str:
        return self.parts[0].split

    @property
    def reads(self) -> list[list[Part]]:
        """The parts that share one reading of a source."""
        runs = groupby(
            self.parts, lambda part: part.id if part.header.windowed else part.source.path
        )
        return [list(parts) for _, parts in runs]


def make_shard(
    source: Store, dest: Store, recipe: Recipe, task: ShardTask, cores: Cores
) -> Receipt:
    _keep_freed_memory()
    largest = max(max(part.estimated_bytes, _bytes_fetched(part)) for part in task.parts)
    waiting = min(source.requests_at_once // 4, _AHEAD_BYTES // largest)

    def ahead() -> int:
        # The share grows as other tasks end. A spare keeps the cores busy while this one writes.
        return cores.share + (waiting or cores.share > 1)

    def cuts() -> Iterator[Cut]:
        for cut in map_ahead(partial(_cut, source, recipe, cores), task.reads, ahead):
            yield cut
            cores.finished_one()

    return write_shard(dest, task.path, task.split, cuts())


@cache
def _keep_freed_memory() -> None:
    """Once glibc has seen a block this large freed, it reuses the buffers of one source for the
    next, rather than hand them back to the kernel and fault them in again."""
    bytes(30 << 20)


def _bytes_fetched(part: Part) -> int:
    return 0 if part.header.windowed else part.source.size


def _cut(store: Store, recipe: Recipe, cores: Cores, parts: Sequence[Part]) -> Cut:
    source, header = parts[0].source, parts[0].header
    blob: Blob = StoredBlob(store, source.path, source.size, source.stamp)
    cut = Cut(source)
    if not header.windowed:
        blob = MemoryBlob(blob.read())
        cut = Cut(source, checksum=str(Checksum(blob.read())))
    samples = []
    notes: Counter[str] = Counter()
    encoding = Encoding(recipe.codec, recipe.quality)
    for part in parts:
        records = list(records_of(part, recipe))
        labelled = {position for position, record in enumerate(records) if record.objects.id}
        try:
            with cores.computing(images.working_bytes(header, part.scale)):
                tiles = images.cut(blob, header, part.windows, part.scale, encoding, labelled)
        except BadFileError as error:
            return Cut(source, failure=f"{source.path}: {error}")
        for key, record, tile in zip(keys_of(part), records, tiles, strict=True):
            if tile is not None:
                samples.append(Sample(key, record, *tile))
            else:
                notes["windows left out, as they hold only no-data"] += 1
    return cut._replace(samples=samples, notes=notes)
