"""What the summary says about the splits, after a draw and as the dataset changes."""

import shutil
from dataclasses import replace

import pytest

import skytile
from support.flights import put, source_rows
from support.surveys import jpeg, labelled, split, survey, texture

MAY_SHARE = (
    "Sources with no GPS position may show the same ground as another split; "
    "`skytile audit DEST` measures how much."
)
TOO_FEW = {
    1: "Everything is in train: one source cannot be split. Add more labelled images.",
    2: "There is no test split: there are fewer sources than splits. Add more labelled images.",
}


@pytest.mark.parametrize("split_by", ["auto", "image", "flight"])
@pytest.mark.parametrize("count", TOO_FEW)
def test_too_few_sources_get_no_advice_that_cannot_help(count, split_by):
    _, remarks = split([labelled(f"{n}/a.jpg") for n in range(count)], split_by=split_by)
    assert remarks[0] == TOO_FEW[count]


DOUBTS = {
    "no positions": ({}, {}, True),
    "one split": ({}, {"split": {"train": 1}}, False),
    "the user's own splits": ({"given_split": "val"}, {}, False),
    "the user's own units": ({}, {"split_by": "image"}, False),
}


@pytest.mark.parametrize(("fields", "settings", "is_said"), DOUBTS.values(), ids=DOUBTS)
def test_ground_that_may_be_shared(fields, settings, is_said):
    sources = [labelled(f"{n}.jpg", **fields) for n in range(19)]
    _, remarks = split([*sources, labelled("t.jpg", given_split="train")], **settings)
    assert remarks == [MAY_SHARE] * is_said


def test_what_is_withheld_is_counted_over_all_flights():
    drawn, remarks = split([shot.source for shot in survey("a", 12, 16, size=(1400, 1000))])
    whole = sum(source.status == "buffer" for source in drawn)
    in_part = sum(source.zones is not None for source in drawn)
    assert remarks == [
        f"So that no ground shows in two splits, some tiles of {in_part} sources and all tiles "
        f"of {whole} sources are left out."
    ]
    unlabelled = replace(labelled("b/0.jpg"), labels=None)
    assert split([unlabelled], drawn)[1] == remarks


def test_the_shares_follow_the_dataset(tmp_path):
    source, dest = tmp_path / "in", tmp_path / "out"
    for n in range(4):
        put(source, {f"{n}/a.jpg": jpeg(texture(n, (64, 64))), f"{n}/a.txt": b"0 .5 .5 .2 .2"})

    def remarks(**settings):
        return skytile.tile(source, dest, **settings).remarks

    first = remarks()
    assert first[0].startswith("The shares are train 50%, val 25%, test 25%: ")
    put(source, {"0/a.txt": b"0 .5 .5 .25 .25", "new/a.jpg": jpeg(texture(9, (64, 64)))})
    assert remarks() == first

    [test] = [row["flight"] for row in source_rows(dest).values() if row["split"] == "test"]
    shutil.rmtree(source / test)
    now = ["The shares are now train 67%, val 33%.", MAY_SHARE]
    assert remarks() == [*now, "There are no test tiles any more; --resplit draws the splits anew."]
    assert remarks() == now
    assert remarks(split="train=0.67,val=0.33")[0] == MAY_SHARE
