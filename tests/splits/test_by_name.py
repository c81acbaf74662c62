from collections import Counter

import numpy as np
import pytest

from skytile.core.errors import UsageError
from support.surveys import labelled, split


def flights(*sizes):
    return [labelled(f"f{at}/{n}.jpg") for at, size in enumerate(sizes) for n in range(size)]


def counts(sources):
    found = Counter(source.split for source in sources)
    return found["train"], found["val"], found["test"]


def splits_by(sources, key):
    return Counter(unit for unit, _ in {(key(source), source.split) for source in sources})


SHARES = {
    "one source": ((1,), {}, (1, 0, 0)),
    "val is filled before test": ((2,), {}, (1, 1, 0)),
    "no split is empty": ((3,), {}, (1, 1, 1)),
    "twenty": ((20,), {}, (16, 2, 2)),
    "a thousand": ((1000,), {}, (800, 100, 100)),
    "no test asked for": ((20,), {"split": {"train": 0.85, "val": 0.15}}, (17, 3, 0)),
    "only test": ((5,), {"split": {"test": 1}}, (0, 0, 5)),
    "a tiny share": ((9,), {"split": {"train": 0.999, "val": 0.001}}, (8, 1, 0)),
    "uneven flights": ((50, 30, 7, 3, 6, 4), {"split_by": "flight"}, (80, 10, 10)),
}


@pytest.mark.parametrize(("sizes", "settings", "expected"), SHARES.values(), ids=SHARES)
def test_shares(sizes, settings, expected):
    for seed in range(4):
        sources, _ = split(flights(*sizes), **{"split_by": "image", "seed": seed} | settings)
        assert counts(sources) == expected


def test_the_seed_decides():
    first, again, other = (
        [source.split for source in split(flights(50), split_by="image", seed=seed)[0]]
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("seed", range(5))
def test_objects_and_rare_classes_are_shared_out(seed):
    random = np.random.default_rng(seed)
    sources = [
        labelled(f"{n}.jpg", [0] * random.geometric(0.1) + [1] * (n < 10)) for n in range(100)
    ]
    drawn, _ = split(sources, split_by="image", seed=seed)
    for name in ("val", "test"):
        held = np.concatenate([s.classes for s in drawn if s.split == name])
        assert np.count_nonzero(held == 1) == 1
        assert len(held) / sum(len(s.classes) for s in sources) == pytest.approx(0.1, abs=0.01)


def test_a_unit_follows_its_members_in_settled_flights():
    def day(name):
        return [labelled(f"{name}/plot{plot}_{n}.jpg") for plot in range(10) for n in range(2)]

    first, _ = split(day("may"), split_by=r"(plot\d+)")
    second, _ = split(day("june"), first, split_by=r"(plot\d+)", seed=7)
    assert counts(first) == (16, 2, 2)
    assert [source.split for source in second] == [source.split for source in first]


def test_a_path_that_the_pattern_misses_is_its_own_unit():
    _, remarks = split([labelled("plot1.jpg"), labelled("stray.jpg")], split_by=r"(plot\d)")
    assert "stray.jpg" in remarks[0]
    with pytest.raises(UsageError, match=r"stray\.jpg"):
        split([labelled("stray.jpg")], split_by=r"(plot\d)")


@pytest.mark.parametrize("split_by", ["image", "auto"])
def test_only_loose_sources_are_drawn_and_they_mend_the_totals(split_by):
    given = [labelled(f"a/{n}.jpg", given_split="train", split="val") for n in range(8)]
    earlier = [labelled(f"b/{n}.jpg", split="train") for n in range(8)]
    val = labelled("c/0.jpg", given_split="val")
    sources, _ = split([*given, val, *flights(3)], earlier, split_by=split_by)
    assert counts(sources[:8]) == (8, 0, 0)
    assert sources[8].split == "val"
    assert counts(sources[9:]) == (0, 1, 2)


def test_flights_added_one_by_one_stay_whole_and_approach_the_shares():
    settled = []
    for number in range(30):
        flight = [labelled(f"f{number}/{n}.jpg") for n in range(5 + number % 4)]
        settled += split(flight, settled, split_by="flight")[0]
    assert set(splits_by(settled, lambda source: source.flight).values()) == {1}
    assert np.divide(counts(settled), len(settled)) == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_too_few_units_are_explained():
    _, [remark] = split(flights(9), split_by="flight")
    assert remark.startswith("Everything is in train")


@pytest.mark.parametrize(("seed", "val", "test"), [(0, "h", "e"), (1, "i", "c")])
def test_flights_are_dealt_by_their_names_as_in_version_0_2(seed, val, test):
    sources, _ = split([labelled(f"{f}/0.png") for f in "abcdefghij"], split_by="flight", seed=seed)
    held_out = {each.split: each.flight for each in sources if each.split != "train"}
    assert held_out == {"val": val, "test": test}
