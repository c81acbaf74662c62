"""What a run of `tile` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from skytile.dataset.snapshot import Counts, FlightChanges, Snapshot
from skytile.pipeline.plan.advice import Advice
from skytile.sources.notices import NoticeGroup


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome(FlightChanges):
    dest: str
    snapshot: int | None  # the newest that exists; None before the first
    changed: bool  # in a dry run, whether a real one would change anything
    dry_run: bool = False
    shards_written: int = 0
    classes: Sequence[str] = ()
    counts: Counts | None = None
    reasons: Sequence[str] = ()  # for the first few sources that were set aside
    waiting: Sequence[str] = ()  # flights without their ready marker
    unread_files: int = 0
    unread: Sequence[NoticeGroup] = ()
    leaked: dict[str, float] | None = None  # by held-out split; None if not measured
    unchecked: int = 0  # sources
    unchecked_sources: Sequence[str] = ()  # the first few
    remarks: Sequence[str] = ()
    advice: Advice | None = None

    @property
    def sources(self) -> int:
        return self.counts.sources if self.counts else 0

    @property
    def tiles(self) -> int:
        return self.counts.tiles if self.counts else 0

    @property
    def lost_objects(self) -> int:
        return sum(self.counts.lost.values()) if self.counts else 0

    @property
    def set_aside(self) -> int:
        return self.counts.statuses.get("set_aside", 0) if self.counts else 0

    @property
    def withheld_windows(self) -> int:
        return self.counts.withheld_windows if self.counts else 0

    def as_dict(self) -> dict[str, Any]:
        totals = ("sources", "tiles", "lost_objects", "set_aside", "withheld_windows")
        return {name: getattr(self, name) for name in totals} | dict(msgspec.to_builtins(self))


def outcome_of(dest: str, snapshot: Snapshot, remarks: Sequence[str], *, changed: bool) -> Outcome:
    overlap = snapshot.overlap
    return Outcome(
        dest=dest,
        snapshot=snapshot.number,
        changed=changed,
        classes=snapshot.classes,
        counts=snapshot.counts,
        reasons=list(snapshot.set_aside.values()),
        unread_files=snapshot.unread_files,
        unread=snapshot.unread,
        leaked=overlap.leaked if overlap else None,
        unchecked=overlap.unchecked if overlap else 0,
        unchecked_sources=overlap.unchecked_sources if overlap else (),
        remarks=[*snapshot.remarks, *snapshot.split_remarks, *remarks],
    )
