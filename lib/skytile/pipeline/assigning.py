"""Decides which of a survey's sources are used, and in which split. It changes them in place."""

from collections import Counter, defaultdict
from dataclasses import replace

from skytile.core.duplicates import inherit_split, resolve_copies
from skytile.core.recipe import Recipe
from skytile.core.source import ALL_WITHHELD, Source, Status
from skytile.dataset.shards import checksum_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting import split_sources
from skytile.pipeline.survey import Survey
from skytile.storage import Store, StoredBlob


def mark_duplicates(survey: Survey, store: Store, engine: Engine) -> None:
    """Departed sources hand their split to one with their path, or their bytes."""
    sources, departed = survey.sources, survey.departed
    for gone in departed:
        if gone.path in sources:
            sources[gone.path] = inherit_split(sources[gone.path], [gone])

    touched = [
        source
        for source in sources.values()
        if source.head_checksum in survey.heads and source.status != "set_aside"
    ]
    # Only files that begin alike are read to the end.
    heads = Counter(source.head_checksum for source in [*touched, *departed])
    unread = [each for each in touched if heads[each.head_checksum] > 1 and not each.checksum]
    blobs = [StoredBlob(store, each.path, each.size, each.stamp) for each in unread]
    checksums = engine.each(checksum_of, blobs, "Comparing files", store.requests_at_once // 4)
    for source, checksum in zip(unread, checksums, strict=True):
        sources[source.path] = replace(source, checksum=checksum)

    copies, forerunners = defaultdict(list), defaultdict(list)
    for source in (sources[each.path] for each in touched):
        copies[source.checksum or source.path].append(source)
    for gone in departed:
        # One that never needed a tile was never read whole, so its beginning must do.
        forerunners[gone.checksum or gone.head_checksum].append(gone)
    for key, group in copies.items():
        keeper, *others = resolve_copies(group)
        keeper = inherit_split(
            keeper, forerunners.get(key) or forerunners.get(keeper.head_checksum, ())
        )
        sources.update({source.path: source for source in (keeper, *others)})


def assign_splits(survey: Survey, recipe: Recipe, store: Store, engine: Engine) -> list[str]:
    # That a source is withheld is kept in its zones, which outlast any change of its status.
    usable = [
        _with_status(source, "buffer" if source.zones == ALL_WITHHELD else "tiled")
        for source in survey.sources.values()
        if source.in_use
    ]
    drawn, remarks = split_sources(usable, survey.settled, recipe, store, engine)
    for source in drawn:
        withheld = source.status == "buffer"
        survey.sources[source.path] = replace(source, zones=ALL_WITHHELD) if withheld else source
    return remarks


def _with_status(source: Source, status: Status) -> Source:
    return source if source.status == status else replace(source, status=status, reason=None)
