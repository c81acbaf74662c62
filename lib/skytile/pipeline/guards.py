"""The cases in which a run stops rather than publish what SOURCE seems to hold."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools
from skytile.core.errors import SkytileError
from skytile.core.text import first_few
from skytile.dataset.notes import DROPPED, REGIONS, TAKEN_AS_EMPTY
from skytile.dataset.snapshot import Overlap, Snapshot
from skytile.pipeline.context import Run
from skytile.pipeline.probe.inventory import Inventory
from skytile.pipeline.table import (
    flights_of,
    has_key,
    in_use,
    is_among,
    is_labelled,
    mask_of,
    texts,
)
from skytile.sources.notices import NoticeGroup
from skytile.splits.remarks import on_given_leak

REASONS_SHOWN = 20


class _Row(NamedTuple):
    source: str
    head_checksum: str
    status: str
    reason: str | None
    label_count: int | None


def guard(run: Run, sources: pa.Table, inventory: Inventory) -> None:
    refuse_bad_sources(sources, inventory.unread, strict=run.job.strict)
    if run.base and not run.job.allow_shrink:
        _refuse_shrinking(run, run.base, sources, inventory)
    _refuse_no_objects(sources, inventory.unread)
    if run.recipe.labels and not is_labelled(sources).any():
        said = [*map(str, inventory.unread), *inventory.remarks]
        raise refusal(f"--labels {run.recipe.labels} has labels for no image", said)


def _refuse_shrinking(run: Run, base: Snapshot, sources: pa.Table, inventory: Inventory) -> None:
    previous, reworked = run.history.sources, mask_of(sources["reworked"])
    at_stake = ~is_among(previous["flight"], flights_of(sources, ~reworked))
    # Sources that only `--missing-labels empty` put in a split are no loss to it.
    counted = in_use(previous) & ~has_key(previous["notes"], TAKEN_AS_EMPTY)
    before = list(zip(_rows(previous, at_stake), counted[at_stake], strict=True))
    now = {row.source: row for row in _rows(sources, reworked)}

    moved_from = base.source if base.source != run.source.url else None
    lost = _lost_sources(before, now, inventory.passed_over, moved=bool(moved_from))
    refuse_to_shrink(list(lost), base.counts.sources, moved_from)
    fewer = sorted(
        _lost_objects((row for row, is_counted in before if is_counted), now), reverse=True
    )
    total = base.counts.objects + base.counts.notes.get(DROPPED, 0)
    if (count := sum(count for count, _ in fewer)) > total / 2:
        raise refusal(
            f"this run would remove {count:,} of the dataset's {total:,} objects. Check that all "
            "of the labels are there. To remove them, pass --allow-shrink to `tile`",
            [line for _, line in fewer[:3]],
        )


def _rows(table: pa.Table, rows: Bools) -> list[_Row]:
    return list(map(_Row, *(table[name].filter(rows).to_pylist() for name in _Row._fields)))


def _lost_sources(
    before: Iterable[tuple[_Row, bool]],
    now: dict[str, _Row],
    passed_over: Collection[str],
    *,
    moved: bool,
) -> Iterator[str]:
    """A line for each source that the dataset would lose. A renamed file is not lost, but in a
    SOURCE that has `moved`, another picture under the same name is no stand-in."""
    heads = {row.head_checksum for row in now.values()}
    for old, is_counted in before:
        new = now.get(old.source)
        if new is None or (moved and new.head_checksum != old.head_checksum):
            if old.head_checksum not in heads and old.source not in passed_over:
                yield f"{old.source} is no longer in SOURCE"
        elif is_counted and new.status == "set_aside":
            yield str(new.reason)
        elif is_counted and old.label_count is not None and new.label_count is None:
            yield f"{old.source} no longer has labels"


def _lost_objects(before: Iterable[_Row], now: dict[str, _Row]) -> Iterator[tuple[int, str]]:
    """For each source that would have fewer, how many fewer. Gains elsewhere make up for none."""
    by_bytes = {row.head_checksum: row for row in now.values() if row.label_count}
    for old in before:
        heirs = (now.get(old.source), by_bytes.get(old.head_checksum))
        left = max((each.label_count or 0 for each in heirs if each), default=0)
        if (had := old.label_count or 0) > left:
            yield had - left, f"{old.source} had {had:,}, and would have {left:,}"


def refuse_to_shrink(lost: Sequence[str], total: int, moved_from: str | None = None) -> None:
    if len(lost) > total / 2:
        advice = "Check that all of SOURCE is there"
        if moved_from:
            advice = (
                f"Its SOURCE is {moved_from}: to add a flight, put it under that, and tile that"
            )
        raise refusal(
            f"this run would remove {len(lost):,} of the dataset's {total:,} sources. {advice}. "
            "To remove them, pass --allow-shrink to `tile`",
            lost[:3],
        )


def refuse_bad_sources(sources: pa.Table, unread: Sequence[NoticeGroup], *, strict: bool) -> None:
    reasons = list(reasons_set_aside(sources).values())
    if reasons and not in_use(sources).any():
        raise refusal("no source can be used", [*reasons, *_other_faults(unread, reasons)])
    if strict:
        refuse_strictly(len(reasons), reasons, unread)


def refuse_strictly(
    set_aside: int, reasons: Collection[str], unread: Sequence[NoticeGroup]
) -> None:
    faults = _other_faults(unread, reasons)
    if set_aside:
        cause = f"--strict is on, and sources are set aside ({set_aside:,})"
        raise refusal(cause, [*reasons, *faults])
    if faults:
        raise refusal("--strict is on, and not all labels could be used", faults)


def refuse_leak(overlap: Overlap | None) -> None:
    if overlap and any(overlap.leaked.values()):
        cause = "--strict is on, and ground shows in two splits"
        raise refusal(cause, [on_given_leak(overlap.leaked)])


def _refuse_no_objects(sources: pa.Table, unread: Sequence[NoticeGroup]) -> None:
    """Labels that all say "nothing here" are an export that failed, or a task not yet begun."""
    reworked, empty = mask_of(sources["reworked"]), is_labelled(sources) & in_use(sources)
    if pc.sum(sources["label_count"]).as_py() or not empty.any():
        return
    # A flight of crowds and ignore regions has no count, but is not empty.
    has_regions = pc.sum(pc.list_value_length(sources["label_id"])).as_py()
    if not (has_regions or (has_key(sources["notes"], REGIONS) & ~reworked).any()):
        reasons = list(reasons_set_aside(sources).values())
        raise refusal(
            f"every label file that was read is empty, so the dataset would have no objects: see "
            f"the labels of {first_few(sorted(texts(sources, 'source', empty)))}. Check the "
            "export. To tile images that are not labelled yet, move their empty label files away",
            [*reasons, *_other_faults(unread, reasons)],
        )


def _other_faults(unread: Iterable[NoticeGroup], reasons: Collection[str]) -> list[str]:
    said = set(reasons)
    faults = (group for group in unread if group.loses_labels)
    return [str(group) for group in faults if group.files[0] + group.reason not in said]


def refusal(cause: str, reasons: Collection[str]) -> SkytileError:
    return SkytileError("\n  ".join([cause, *list(dict.fromkeys(reasons))[:REASONS_SHOWN]]))


def reasons_set_aside(sources: pa.Table) -> dict[str, str]:
    rows = is_among(sources["status"], ["set_aside"])
    return dict(
        sorted(zip(texts(sources, "source", rows), texts(sources, "reason", rows), strict=True))
    )
