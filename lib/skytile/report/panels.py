"""What the map and the overlap graph share: their panels, and which groups of sources get one."""

from collections import Counter
from collections.abc import Collection, Sequence

from skytile.sources.source import Source

WIDTH, HEIGHT = 1000, 750  # of a panel, in the SVG's units
MARGIN = 0.16
DENSE = 300  # sources in a panel, from which lines are drawn finer
MOST_DRAWN = 25_000  # sources
MOST_NAMED = 1500  # marks that show their source's name under the pointer
# From the bottom up, so that the small splits are never buried.
USES = ("unlabelled", "withheld", "train", "mixed", "test", "val")
_MOST_PANELS = 11


def use_of(source: Source) -> str:
    return "withheld" if source.status == "buffer" else str(source.split)


def legend_of(uses: Collection[str]) -> list[str]:
    return [use for use in ("train", "val", "test", "withheld", "unlabelled") if use in uses]


def most_telling(groups: Sequence[Sequence[str]]) -> list[int]:
    """The largest group of each mixture of uses, then the second largest of each, and so on."""
    turns: Counter[frozenset[str]] = Counter()
    ranked = []
    for at in sorted(range(len(groups)), key=lambda at: -len(groups[at])):
        mixture = frozenset(groups[at])
        turns[mixture] += 1
        ranked.append((turns[mixture], at))
    ranked.sort(key=lambda pair: pair[0])
    return sorted(at for _, at in ranked[:_MOST_PANELS])
