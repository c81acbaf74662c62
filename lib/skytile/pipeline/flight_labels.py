"""What is decided for a whole flight, once each of its images' labels has been read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from skytile.core.accounting import TAKEN_AS_EMPTY
from skytile.core.objects import Labels, Objects
from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.labels.missing import other_bands
from skytile.labels.request import FROM_LAYER
from skytile.labels.yolo_rows import Evidence, reading_of

_NOTHING = Labels(Objects.of(), notes={TAKEN_AS_EMPTY: 1})


def read_otherwise(
    sources: Mapping[str, Source], before: Mapping[str, Source], just_read: Collection[str]
) -> dict[str, Evidence]:
    """The sources whose YOLO rows their flight's evidence gives another meaning, each with that
    evidence. Those just read went by their own rows, and the others by their flight as it was."""
    now, earlier, alone = _by_flight(sources.values()), _by_flight(before.values()), set(just_read)
    return {
        path: now[source.flight]
        for path, source in sources.items()
        if (own := source.evidence)
        and reading_of(own, now[source.flight])
        != reading_of(own, own if path in alone else earlier[source.flight])
    }


def _by_flight(sources: Iterable[Source]) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for source in sources:
        if source.evidence:
            totals[source.flight].update(source.evidence)
    return totals


def _is_labelled(source: Source) -> bool:
    """By a file, rather than by `--missing-labels empty`."""
    return source.labels is not None and TAKEN_AS_EMPTY not in source.labels.notes


def with_missing_labels(sources: Collection[Source], recipe: Recipe) -> dict[str, Source]:
    """The sources of these whole flights that `--missing-labels` makes empty, or no longer does."""
    missing = [s for s in sources if not _is_labelled(s) and (s.status != "set_aside" or s.damage)]
    empty = set()
    if missing and recipe.missing_labels == "empty":
        # A map layer says nothing of the camera's frames beside its raster.
        labelled = [s for s in sources if _is_labelled(s) and FROM_LAYER not in s.evidence]
        flights = {source.flight for source in labelled}
        empty = {source.path for source in missing if source.flight in flights}
        empty -= other_bands(empty, (source.path for source in labelled))
    return {
        source.path: replace(source, labels=_NOTHING if source.path in empty else None)
        for source in missing
        if (source.path in empty) != (source.labels is not None)
    }
