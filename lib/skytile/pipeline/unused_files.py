"""Gathers the notices of all the files in SOURCE that a snapshot does not use."""

from collections.abc import Iterator

from skytile.core.notices import Notice, notice
from skytile.core.recipe import SPLITS, UNLABELLED
from skytile.dataset.counts import totals_of
from skytile.labels.missing import other_bands
from skytile.pipeline.history import where
from skytile.pipeline.label_files import LabelFiles
from skytile.pipeline.scan import Listing
from skytile.pipeline.survey import Survey

_OTHER_BAND = (
    "is another band of a labelled shot, so it shows objects that have no labels here, and is "
    "unlabelled; label it, or move it out of SOURCE"
)


def unused_files(listing: Listing, labels: LabelFiles, found: Survey) -> Iterator[Notice]:
    sources, rows = found.sources.values(), found.settled
    yield from (each for each in listing.notices if not listing.is_waiting(each.path))

    evidence = totals_of(rows["evidence"])
    for source in sources:
        evidence.update(source.evidence or None)
        yield from source.notices
    yield from (Notice(**each) for each in rows["notices"].combine_chunks().flatten().to_pylist())
    yield from labels.notices(evidence)

    rows = rows.select(["source", "split"])
    unlabelled = [source.path for source in sources if source.in_use and not source.labels]
    unlabelled += where(rows, "split", [UNLABELLED])["source"].to_pylist()
    if unlabelled:
        labelled = [source.path for source in sources if source.labels]
        labelled += where(rows, "split", SPLITS)["source"].to_pylist()
        yield from (notice(path, _OTHER_BAND, "rows") for path in other_bands(unlabelled, labelled))
