"""Has the engine make the shards that DEST does not hold already."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from skytile.core.hashing import digest
from skytile.core.parts import Part
from skytile.core.recipe import Recipe
from skytile.core.threads import map_ahead
from skytile.dataset.claims import Claim
from skytile.dataset.layout import name_in, shard_path, tiles_manifest_path
from skytile.dataset.shard_writer import Receipt, read_receipt
from skytile.dataset.shards import checksum_of
from skytile.dataset.snapshot import Shard
from skytile.pipeline.cores import Cores
from skytile.pipeline.cutting import ShardTask, make_shard
from skytile.pipeline.engine import Engine
from skytile.storage import Store, StoredBlob
from skytile.storage.local import LocalStore


def _name_of(parts: Sequence[Part]) -> str:
    """Named by what goes into it, so that a retry or a resumed run finds its own work."""
    return digest(*(part.id for part in parts))


@dataclass(slots=True)
class ShardMaker:
    source: Store
    dest: Store
    recipe: Recipe
    engine: Engine
    claim: Claim
    written: int = 0
    made: dict[Shard, str] = field(default_factory=dict)  # with the checksums of their manifests

    def estimate(self, groups: Sequence[Sequence[Part]]) -> list[Receipt]:
        """What `make` would give, for a dry run."""
        receipts = []
        for parts in groups:
            path = shard_path(_name_of(parts), parts[0].split, self.recipe.format)
            tiles, size = sum(len(p.windows) for p in parts), sum(p.estimated_bytes for p in parts)
            receipts.append(Receipt(Shard(path, parts[0].split, tiles, size, "", 0, ())))
        return self._noted(receipts)

    def make(self, groups: Sequence[Sequence[Part]]) -> list[Receipt]:
        names = self.claim.reserve(list(map(_name_of, groups)))
        tasks = [
            ShardTask(shard_path(name, parts[0].split, self.recipe.format), parts)
            for name, parts in zip(names, groups, strict=True)
        ]
        receipts = self._finished(tasks)
        # Largest first, so that no core is left with a long task at the end.
        missing = [task for task in tasks if task.path not in receipts]
        missing.sort(key=lambda task: -sum(part.estimated_bytes for part in task.parts))
        if missing:
            self.engine.on_every_node(partial(check_claim, self.dest, self.claim.path))
        work = partial(_make_claimed, self.source, self.dest, self.recipe, self.claim.path)
        weights = [len(task.reads) for task in missing]
        for position, receipt in self.engine.run(work, missing, weights, "Cutting"):
            receipts[missing[position].path] = receipt
            self.written += receipt.shard is not None
        return self._noted([receipts[task.path] for task in tasks])

    def _noted(self, receipts: list[Receipt]) -> list[Receipt]:
        self.made |= {each.shard: each.manifest_checksum for each in receipts if each.shard}
        return receipts

    def _finished(self, tasks: Sequence[ShardTask]) -> dict[str, Receipt]:
        """Left by a run that was killed or overtaken, or by an older snapshot."""
        present = self.dest.list("shards")
        paths = [tiles_manifest_path(name_in(task.path)) for task in tasks if task.path in present]
        found = map_ahead(partial(read_receipt, self.dest), paths, self.dest.requests_at_once)
        receipts = {receipt.shard: receipt for receipt in found if receipt and receipt.shard}
        # A power cut can leave a receipt whose shard never reached the disk.
        blobs = [StoredBlob(self.dest, shard.path, present[shard.path].size) for shard in receipts]
        checksums = self.engine.each(checksum_of, blobs, "Checking finished shards", unit="shards")
        return {
            shard.path: receipt
            for (shard, receipt), checksum in zip(receipts.items(), checksums, strict=True)
            if checksum == shard.checksum
        }


def check_claim(dest: Store, claim: str) -> None:
    if isinstance(dest, LocalStore) and dest.read_if_present(claim) is None:
        raise dest.not_shared()


def _make_claimed(
    source: Store, dest: Store, recipe: Recipe, claim: str, task: ShardTask, cores: Cores
) -> Receipt:
    # Again in each task, because a cluster that scales from zero gains its nodes later.
    check_claim(dest, claim)
    return make_shard(source, dest, recipe, task, cores)
