"""Identical files are tiled once, and pixels keep their split under any name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skytile.core.source import Source


def resolve_copies(copies: Sequence[Source]) -> list[Source]:
    """Take sources with the same bytes; one stays in use, and comes first."""
    keeper, *others = sorted(copies, key=_preference)
    if not keeper.in_use:
        keeper = replace(keeper, status="tiled", reason=None)
    resolved = [inherit_split(keeper, others)]
    for other in others:
        differ = (
            ", whose labels differ and are the ones used" if _labels_differ(keeper, other) else ""
        )
        resolved.append(
            replace(other, status="duplicate", reason=f"same bytes as {keeper.path}{differ}")
        )
    return resolved


def _preference(source: Source) -> tuple[object, ...]:
    has_objects = source.labels is not None and len(source.labels.objects) > 0
    return (
        source.labels is None,
        source.given_split not in ("val", "test"),
        not has_objects,
        source.given_split is None,
        not source.parts,  # already in a shard
        source.path,
    )


def _labels_differ(keeper: Source, other: Source) -> bool:
    if keeper.labels is None or other.labels is None:
        return False
    return sorted(keeper.labels.objects.xyxy.tolist()) != sorted(other.labels.objects.xyxy.tolist())


def inherit_split(source: Source, forerunners: Iterable[Source]) -> Source:
    for other in forerunners:
        if source.split is None and other.split is not None:
            return replace(source, split=other.split, zones=other.zones)
    return source
