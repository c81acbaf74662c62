"""Identical files are tiled once."""

from collections.abc import Sequence
from dataclasses import replace

from skytile.core.source import Source


def resolve_copies(copies: Sequence[Source]) -> list[Source]:
    """Take sources with the same bytes; one stays in use."""
    keeper, *others = sorted(copies, key=_preference)
    if not keeper.in_use:
        keeper = replace(keeper, status="tiled", reason=None)
    return [keeper, *(_as_copy_of(keeper, other) for other in others)]


def _preference(source: Source) -> tuple[object, ...]:
    return (
        source.labels is None,
        source.given_split not in ("val", "test"),
        (source.given_split or source.split) not in ("val", "test"),
        not (source.labels and len(source.labels.objects)),
        source.given_split is None,
        not source.parts,  # already in a shard
        source.path,
    )


def _as_copy_of(keeper: Source, source: Source) -> Source:
    reason, lost = f"same bytes as {keeper.path}", {}
    if only_here := len(_objects(source) - _objects(keeper)):
        reason += ", whose labels differ and are the ones used"
        lost = {"labelled only on a copy of another source; remove one of the two": only_here}
    return replace(source, status="duplicate", reason=reason, lost=lost)


def _objects(source: Source) -> set[tuple[object, ...]]:
    if source.labels is None:
        return set()
    objects = source.labels.objects[~source.labels.objects.ignored]
    names = (source.labels.names[category] for category in objects.category)
    return {(name, *box) for name, box in zip(names, objects.xyxy.round().tolist(), strict=True)}
