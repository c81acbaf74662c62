"""The cases in which a run stops rather than publish what SOURCE seems to hold."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa

from skytile.core.accounting import DROPPED, REGIONS, TAKEN_AS_EMPTY
from skytile.core.errors import SkytileError
from skytile.core.notices import NoticeGroup
from skytile.core.recipe import SPLITS
from skytile.core.source import Source
from skytile.core.text import first_few
from skytile.dataset.counts import totals_of
from skytile.dataset.snapshot import Overlap, Snapshot
from skytile.pipeline.history import where
from skytile.pipeline.scan import Listing
from skytile.pipeline.survey import Survey
from skytile.splits.remarks import on_given_leak

REASONS_SHOWN = 20


def guard_against_shrinking(found: Survey, base: Snapshot, listing: Listing) -> None:
    moved_from = base.source if base.source != listing.store.url else None
    lost = list(_lost_sources(found, listing, moved=bool(moved_from)))
    refuse_to_shrink(lost, base.counts.sources, moved_from)
    fewer = sorted(_lost_objects(found), reverse=True)
    total = base.counts.objects + base.counts.notes.get(DROPPED, 0)
    if (count := sum(count for count, _ in fewer)) > total / 2:
        raise refusal(
            f"this run would remove {count:,} of the dataset's {total:,} objects. Check that all "
            "of the labels are there. To remove them, pass --allow-shrink to `tile`",
            [line for _, line in fewer[:3]],
        )


def _lost_sources(found: Survey, listing: Listing, *, moved: bool) -> Iterator[str]:
    """A line for each source that the dataset would lose. A renamed file is not lost, but in a
    SOURCE that has `moved`, another picture under the same name is no stand-in."""
    heads = {source.head_checksum for source in found.sources.values()}
    passed_over = {each.path for each in listing.notices}
    for path, before in found.before.items():
        now = found.sources.get(path)
        if now is None or (moved and now.head_checksum != before.head_checksum):
            if before.head_checksum not in heads and path not in passed_over:
                yield f"{path} is no longer in SOURCE"
        elif not before.in_use or TAKEN_AS_EMPTY in before.notes:
            continue
        elif now.status == "set_aside":
            yield str(now.reason)
        elif before.labels and not now.labels:
            yield f"{path} no longer has labels"


def _lost_objects(found: Survey) -> Iterator[tuple[int, str]]:
    """For each source that would have fewer, how many fewer. Gains elsewhere make up for none."""
    labelled = (source for source in found.sources.values() if source.labels)
    by_bytes = {source.head_checksum: source for source in labelled}
    for path, before in found.before.items():
        if before.labels and before.in_use:
            now = (found.sources.get(path), by_bytes.get(before.head_checksum))
            left = max((each.labels.count for each in now if each and each.labels), default=0)
            if (had := before.labels.count) > left:
                yield had - left, f"{path} had {had:,}, and would have {left:,}"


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


def refuse_bad_sources(
    rows: pa.Table, sources: Collection[Source], unread: Sequence[NoticeGroup], *, strict: bool
) -> None:
    """Between them, the manifest rows and the sources are the whole dataset."""
    reasons = [str(source.reason) for source in sources if source.status == "set_aside"]
    reasons += reasons_set_aside(rows).values()
    copies = len(where(rows.select(["status"]), "status", ["duplicate"]))
    if reasons and len(reasons) + copies == len(sources) + len(rows):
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
        raise refusal(
            "--strict is on, and ground shows in two splits", [on_given_leak(overlap.leaked)]
        )


def refuse_no_objects(found: Survey, unread: Sequence[NoticeGroup]) -> None:
    """Labels that all say "nothing here" are an export that failed, or a task not yet begun."""
    sources, rows = found.sources.values(), found.settled
    if any(source.labels and len(source.labels.objects) for source in sources):
        return
    notes = totals_of(rows["notes"])
    if rows["objects"].to_numpy().any() or notes[DROPPED] or notes[REGIONS]:
        return
    empty = [source.path for source in sources if source.labels and source.in_use]
    empty += where(rows, "split", SPLITS)["source"].to_pylist()
    if empty:
        reasons = [str(source.reason) for source in sources if source.status == "set_aside"]
        raise refusal(
            f"every label file that was read is empty, so the dataset would have no objects: see "
            f"the labels of {first_few(sorted(empty))}. Check the export. To tile images that are "
            "not labelled yet, move their empty label files away",
            [*reasons, *_other_faults(unread, reasons)],
        )


def _other_faults(unread: Iterable[NoticeGroup], reasons: Collection[str]) -> list[str]:
    said = set(reasons)
    faults = (group for group in unread if group.loses_labels)
    return [str(group) for group in faults if group.files[0] + group.reason not in said]


def refusal(cause: str, reasons: Collection[str]) -> SkytileError:
    return SkytileError("\n  ".join([cause, *list(dict.fromkeys(reasons))[:REASONS_SHOWN]]))


def reasons_set_aside(sources: pa.Table) -> dict[str, str]:
    rows = where(sources.select(["source", "status", "reason"]), "status", ["set_aside"])
    return dict(sorted(zip(rows["source"].to_pylist(), rows["reason"].to_pylist(), strict=True)))
