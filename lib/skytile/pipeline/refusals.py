"""The cases in which a run stops rather than publish what SOURCE seems to hold."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from skytile.core.errors import SkytileError
from skytile.core.source import Source
from skytile.pipeline.history import where
from skytile.pipeline.survey import Survey

REASONS_SHOWN = 20


def losses(found: Survey, *, moved: bool) -> Iterator[str]:
    """A line for each source that the dataset would lose. A renamed file is not lost, but in a
    SOURCE that has `moved`, another picture under the same name is no stand-in."""
    heads = {source.head_checksum for source in found.sources.values()}
    for path, before in found.before.items():
        now = found.sources.get(path)
        if now is None or (moved and now.head_checksum != before.head_checksum):
            if before.head_checksum not in heads:
                yield f"{path} is no longer in SOURCE"
        elif before.in_use and now.status == "set_aside":
            yield str(now.reason)
        elif before.in_use and before.labels and not now.labels:
            yield f"{path} no longer has labels"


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


def refuse_bad_sources(rows: pa.Table, sources: Collection[Source] = (), *, strict: bool) -> None:
    """Between them, the manifest rows and the sources are the whole dataset."""
    reasons = [str(source.reason) for source in sources if source.status == "set_aside"]
    reasons += reasons_set_aside(rows).values()
    copies = len(where(rows.select(["status"]), "status", ["duplicate"]))
    if reasons and len(reasons) + copies == len(sources) + len(rows):
        raise refusal("no source can be used", reasons)
    if reasons and strict:
        raise strict_refusal(len(reasons), reasons)


def strict_refusal(total: int, reasons: Collection[str]) -> SkytileError:
    return refusal(f"--strict is on, and sources are set aside ({total:,})", reasons)


def refusal(cause: str, reasons: Collection[str]) -> SkytileError:
    return SkytileError("\n  ".join([cause, *list(dict.fromkeys(reasons))[:REASONS_SHOWN]]))


def reasons_set_aside(sources: pa.Table) -> dict[str, str]:
    rows = where(sources.select(["source", "status", "reason"]), "status", ["set_aside"])
    return dict(sorted(zip(rows["source"].to_pylist(), rows["reason"].to_pylist(), strict=True)))
