"""What a snapshot keeps of SOURCE's listing, and of the files in it that go unused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from skytile.dataset.counts import totals_of
from skytile.dataset.snapshot import SharedFile
from skytile.labels.missing import other_bands
from skytile.pipeline.history import History
from skytile.pipeline.scan.label_files import LabelFiles
from skytile.pipeline.scan.listing import Listing
from skytile.pipeline.table import flights_of, in_use, is_among, is_labelled, texts
from skytile.sources.notices import Notice, NoticeGroup, grouped, notice

_OTHER_BAND = (
    "is another band of a labelled shot, so it shows objects that have no labels here, and is "
    "unlabelled; label it, or move it out of SOURCE"
)


@dataclass(frozen=True, slots=True)
class Inventory:
    """It stands in for the listing, which is most of the driver's memory, once labels are read."""

    digest: str
    only: str | None
    shared_files: Mapping[str, SharedFile]
    unread: Sequence[NoticeGroup]
    remarks: Sequence[str]
    passed_over: frozenset[str]  # earlier sources that are still there, but are no pictures


def take_inventory(
    sources: pa.Table, listing: Listing, labels: LabelFiles, history: History
) -> Inventory:
    before = history.sources
    passed_over = is_among(before["source"], [each.path for each in listing.notices])
    return Inventory(
        digest=listing.digest,
        only=listing.only,
        shared_files=dict(sorted(labels.shared.items())),
        unread=grouped(_notices(sources, listing, labels)),
        remarks=labels.remarks,
        passed_over=frozenset(texts(before, "source", passed_over)),
    )


def _notices(sources: pa.Table, listing: Listing, labels: LabelFiles) -> Iterator[Notice]:
    yield from (each for each in listing.notices if not listing.is_waiting(each.path))
    yield from (
        Notice(**each) for c in sources["notices"].chunks for each in c.flatten().to_pylist()
    )
    yield from labels.notices(totals_of(sources["evidence"]))
    labelled = is_labelled(sources)
    unlabelled = in_use(sources) & ~labelled
    if (
        unlabelled.any()
        and (
            labelled := labelled & is_among(sources["flight"], flights_of(sources, unlabelled))
        ).any()
    ):
        bands = other_bands(
            texts(sources, "source", unlabelled), texts(sources, "source", labelled)
        )
        yield from (notice(path, _OTHER_BAND, "rows") for path in bands)
