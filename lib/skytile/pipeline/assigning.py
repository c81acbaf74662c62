"""Finds which of a survey's sources are copies, or come back. It changes them in place."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain

from skytile.core.duplicates import resolve_copies
from skytile.core.lineage import Lineage
from skytile.dataset.shards import checksum_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.survey import Survey
from skytile.storage import Store, StoredBlob


def match_files(survey: Survey, store: Store, engine: Engine) -> None:
    """Finds the copies among the files that came or changed, and the splits that they inherit."""
    sources = survey.sources
    touched = [source for source in sources.values() if source.head_checksum in survey.heads]
    # Only files that begin alike are read to the end.
    heads = Counter(each.head_checksum for each in chain(touched, survey.departed))
    unread = [each for each in touched if heads[each.head_checksum] > 1 and not each.checksum]
    blobs = [StoredBlob(store, each.path, each.size, each.stamp) for each in unread]
    checksums = engine.each(checksum_of, blobs, "Comparing files", store.requests_at_once // 4)
    for source, checksum in zip(unread, checksums, strict=True):
        sources[source.path] = replace(source, checksum=checksum)

    touched = [sources[each.path] for each in touched]
    lineage = Lineage(chain(survey.departed, touched))
    copies = defaultdict(list)
    for source in map(lineage.inherited, touched):
        sources[source.path] = source
        if source.status != "set_aside":
            copies[source.checksum or source.path].append(source)
    for group in copies.values():
        sources.update({source.path: source for source in resolve_copies(group)})


def splits_have_changed(survey: Survey) -> bool:
    """Whether any source has entered or left a split since the last snapshot, whole or in part."""
    before, after = (
        {path: (s.split, s.zones) for path, s in sources.items() if s.in_use and s.labels}
        for sources in (survey.before, survey.sources)
    )
    return before != after
