"""Compares a listing with the newest snapshot, which gives the table its rows."""

import pyarrow as pa

from skytile.labels import flight_of
from skytile.pipeline.context import Run
from skytile.pipeline.scan.label_files import LabelFiles
from skytile.pipeline.scan.listing import Listing
from skytile.pipeline.table import flights_of, is_among, table_from, texts, with_columns
from skytile.storage.store import ARCHIVED, write_stamp


def list_sources(run: Run, listing: Listing, labels: LabelFiles) -> pa.Table:
    """Every source, of which the new and changed are `stale` and their flights `reworked`."""
    before = run.history.sources
    paths = before["source"].to_pylist()
    stale = _stale(run, listing, labels, paths)
    waiting = is_among(before["flight"], listing.waiting)
    is_gone = is_among(before["source"], [path for path in paths if path not in listing.images])
    in_flux = [
        path
        for path, stamp in zip(
            texts(before, "source", waiting), texts(before, "stamp", waiting), strict=True
        )
        if path not in listing.images
        or write_stamp(listing.images[path].stamp) != write_stamp(stamp)
    ]
    known = set(paths)
    new = [path for path in stale if path not in known]
    added = {
        "source": pa.array(new, pa.string()),
        "flight": pa.array(map(flight_of, new), pa.string()),
    }

    order = [("flight", "ascending"), ("source", "ascending")]
    # Sorting fills in every column, which a first run need not do.
    sources = pa.table(added).sort_by(order)
    if len(before):
        tables = [before.filter(waiting | ~is_gone), table_from(sources, before.schema)]
        sources = pa.concat_tables(tables).sort_by(order)
    sources = table_from(sources)
    is_stale = is_among(sources["source"], stale)
    sources = with_columns(
        sources, {"stale": is_stale, "in_flux": is_among(sources["source"], in_flux)}
    )

    flights = flights_of(sources, is_stale) | flights_of(before, is_gone & ~waiting)
    if run.changed_settings or run.job.resplit or run.job.dry_run:
        flights = flights_of(sources)
    return run.history.rework(sources, flights)


def _stale(run: Run, listing: Listing, labels: LabelFiles, paths: list[str]) -> list[str]:
    before = run.history.sources
    stamps = zip(before["stamp"].to_pylist(), before["label_stamp"].to_pylist(), strict=True)
    known = dict(zip(paths, stamps, strict=True))
    set_aside = is_among(before["status"], ["set_aside"])
    for path, reason in zip(
        texts(before, "source", set_aside), texts(before, "reason", set_aside), strict=True
    ):
        # Restoring a file from an archive does not change its stamp.
        is_restored = (
            ARCHIVED in reason and path in listing.images and not listing.images[path].archived
        )
        if run.changed_settings or is_restored:
            del known[path]
    stale, doubtful = [], {}
    for path in listing.ready:
        stamp, label_stamp = known.get(path, ("", ""))
        of_files, _, of_matching = label_stamp.partition("/")
        if stamp != listing.images[path].stamp or of_files != labels.stamp(path):
            stale.append(path)
        elif labels.may_match_anew(path):
            doubtful[path] = of_matching
    if doubtful:
        label_index = labels.label_index([*stale, *doubtful])
        stale += (path for path, stamp in doubtful.items() if stamp != label_index.stamp(path))
    return stale
