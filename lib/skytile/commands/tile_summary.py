"""The outcome of `tile`, as a few lines that a person can act on."""

from collections.abc import Iterator

from skytile.commands.output import counted, flight_lines, size_text, table
from skytile.core.text import first_few, percent
from skytile.dataset.losses import nothing_was_lost
from skytile.dataset.snapshot import Counts
from skytile.pipeline.outcome import Outcome

_CLASSES_SHOWN = 12
_NOTICES_SHOWN = 20
_STATUSES = {
    "skipped": "sources that needed no tile",
    "buffer": "sources withheld, as they show another split's ground",
    "duplicate": "identical copies of another source, left out",
}


def summary(outcome: Outcome) -> list[str]:
    counts = outcome.counts
    if counts is None:
        return ["Nothing to do yet.", *outcome.remarks]
    paragraphs = [
        [_headline(outcome, counts), *flight_lines(outcome)],
        _by_split(outcome, counts) if outcome.changed or outcome.dry_run else [],
        list(_losses(outcome, counts)),
        list(_leak(outcome)),
        list(_unread(outcome)),
        list(_notes(counts)) if outcome.changed or outcome.dry_run else [],
        list(outcome.remarks),
        [str(outcome.advice)] if outcome.advice else [],
        [] if outcome.dry_run else [f"import skytile; data = skytile.open({outcome.dest!r})"],
    ]
    return ["\n\n".join("\n".join(lines) for lines in paragraphs if lines)]


def _headline(outcome: Outcome, counts: Counts) -> str:
    size = f"{counted(counts.tiles, 'tile')} from {counted(counts.sources, 'source')}"
    if outcome.dry_run:
        return f"Dry run: {size}, about {size_text(counts.bytes)}. Nothing was written."
    lossless = 100 * counts.lossless // max(counts.tiles, 1)
    size += f", {size_text(counts.bytes)}, {lossless}% lossless"
    if not outcome.changed:
        return f"Nothing has changed. Snapshot {outcome.snapshot}: {size}."
    return f"Snapshot {outcome.snapshot}: {size}; wrote {counted(outcome.shards_written, 'shard')}."


def _by_split(outcome: Outcome, counts: Counts) -> list[str]:
    splits = counts.splits.values()
    rows: list[list[object]] = [["", *counts.splits]]
    for name in ("sources", "tiles", "objects"):
        rows.append([name, *(getattr(split, name) for split in splits)])
    used = [name for name in outcome.classes if any(name in split.classes for split in splits)]
    for name in used[:_CLASSES_SHOWN]:
        rows.append(
            [f"  {' '.join(name.split()):.40}", *(split.classes.get(name, 0) for split in splits)]
        )
    more = len(used) - _CLASSES_SHOWN
    return table(rows) + ([f"  and {more:,} more classes, in README.md"] if more > 0 else [])


def _losses(outcome: Outcome, counts: Counts) -> Iterator[str]:
    if counts.lost:
        yield f"In no tile: {counted(outcome.lost_objects, 'object')}"
        yield from (f"{count:>9,} {reason}" for reason, count in counts.lost.items())
    elif counts.objects and nothing_was_lost(counts, outcome.unread):
        yield "No object was lost."
    if outcome.set_aside:
        yield f"Set aside: {counted(outcome.set_aside, 'source')}"
        yield from (f"  {reason}" for reason in dict.fromkeys(outcome.reasons))
        if outcome.set_aside > len(outcome.reasons):
            yield "  The sources manifest and `skytile report` give the reason for each."


def _leak(outcome: Outcome) -> Iterator[str]:
    if outcome.leaked:
        shares = ", ".join(f"{name} {percent(share)}" for name, share in outcome.leaked.items())
        yield f"Ground that train shows too, as measured from pixels: {shares}."
    if outcome.leaked and outcome.unchecked:
        names = first_few(outcome.unchecked_sources, total=outcome.unchecked)
        yield (
            f"That leaves out {counted(outcome.unchecked, 'source')} that could not be checked, "
            f"for lack of both matching detail and a full pose: {names}."
        )


def _unread(outcome: Outcome) -> Iterator[str]:
    groups = [g for g in outcome.unread if g.files[0] + g.reason not in outcome.reasons]
    for title, is_in_part in (("Incomplete labels", True), ("Files not used", False)):
        if some := [group for group in groups if (group.kind == "rows") == is_in_part]:
            yield f"{title}:"
            yield from (f"  {group}" for group in some[:_NOTICES_SHOWN])
            if len(some) > _NOTICES_SHOWN:
                yield "  There are more, which --json lists under `unread`."


def _notes(counts: Counts) -> Iterator[str]:
    statuses = {text: counts.statuses.get(status, 0) for status, text in _STATUSES.items()}
    for text, count in (statuses | counts.notes).items():
        if count:
            yield f"{text[:1].upper()}{text[1:]}: {count:,}"
