"""Ground resolution by flight, and whether it differs enough to call for --gsd."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from skytile.sources.gsd import as_text, gsd_of
from skytile.sources.source import Source

_MOST_RATIO = 1.5  # between flights


class FlightGsd(NamedTuple):
    median: float
    flight: str
    finest: float
    coarsest: float
    sources: int


@dataclass(frozen=True, slots=True)
class Resolution:
    flights: list[FlightGsd]  # the finest first
    unknown: int  # sources
    advice: str | None


def resolution(sources: Sequence[Source], is_resized: bool) -> Resolution | None:
    by_flight, unknown = defaultdict(list), 0
    for source in sources:
        if source.in_use and source.header:
            if gsd := gsd_of(source.header):
                by_flight[source.flight].append(gsd)
            else:
                unknown += 1
    if not by_flight:
        return None
    flights = sorted(
        FlightGsd(median(each), name, min(each), max(each), len(each))
        for name, each in by_flight.items()
    )
    advice, ratio = None, flights[-1].median / flights[0].median
    if ratio > _MOST_RATIO and not is_resized:
        usual = median(gsd for each in by_flight.values() for gsd in each)
        advice = (
            f"The flights differ in ground resolution by a factor of {ratio:.1f}, and so does an "
            f"object's size in pixels. --gsd {as_text(usual)} brings them to one scale."
        )
        if unknown:
            advice += " Sources that state no resolution then need --source-gsd."
    return Resolution(flights, unknown, advice)
