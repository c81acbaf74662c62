"""The cases in which a run stops rather than publish what SOURCE seems to hold."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from skytile.core.errors import SkytileError
from skytile.core.source import Source
from skytile.pipeline.history import where

REASONS_SHOWN = 20


def refuse_to_shrink(removed: Sequence[str], total: int) -> None:
    if len(removed) > total / 2:
        raise SkytileError(
            f"{len(removed):,} of the dataset's {total:,} sources are no longer in SOURCE, among "
            f"them {removed[0]}; check that SOURCE is right and fully mounted, or pass "
            "--allow-shrink"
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
