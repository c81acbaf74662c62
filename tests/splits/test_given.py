"""Splits that SOURCE gives, and what the summary says about splits."""

import shutil

import pytest

import skytile
from skytile.core.errors import SkytileError
from support.flights import put, source_rows
from support.surveys import labelled, labelled_files, split, texture


def scenes(brighter=0, **seeds_by_name):
    return labelled_files(
        {
            name.replace("_", "/"): texture(seed, (320, 240)).point(lambda v: v + brighter)
            for name, seed in seeds_by_name.items()
        }
    )


@pytest.fixture
def tiled(tmp_path):
    def run(files=(), **settings):
        outcome = skytile.tile(put(tmp_path / "in", dict(files)), tmp_path / "out", **settings)
        rows = source_rows(tmp_path / "out").items()
        return outcome, {
            path[:-4]: "buffer" if row["status"] == "buffer" else row["split"] for path, row in rows
        }

    return run


LEAKY = scenes(train_a=0, train_b=1, val_c=2, test_d=3) | scenes(5, test_e=0)


def test_given_splits_are_kept_and_their_leak_is_stated(tiled):
    outcome, splits = tiled(LEAKY)
    assert splits == {path: path.partition("/")[0] for path in splits}
    assert outcome.leaked == {"val": 0, "test": pytest.approx(0.5, abs=0.02)}
    assert "train shows 50% of test" in outcome.remarks[0]
    assert tiled()[0].as_dict()["leaked"] == outcome.leaked
    with pytest.raises(SkytileError, match="--ignore-given-splits"):
        tiled(strict=True)


def test_strict_publishes_no_leak(tiled, tmp_path):
    with pytest.raises(SkytileError, match="50% of test"):
        tiled(LEAKY, strict=True)
    assert not (tmp_path / "out/snapshots").exists()


@pytest.mark.parametrize("runs", [1, 2], ids=["at once", "later"])
def test_ignoring_given_splits_draws_anew(tiled, runs):
    if runs == 2:
        tiled(LEAKY)
    outcome, splits = tiled(LEAKY, ignore_given_splits=True, strict=True)
    assert splits["train/a"] == splits["test/e"]
    assert (outcome.leaked, outcome.withheld_windows) == ({"val": 0, "test": 0}, 0)


def test_a_lone_train_folder_gives_no_split(tiled):
    _, splits = tiled(scenes(train_a=0, train_b=1, train_c=2))
    assert sorted(splits.values()) == ["test", "train", "val"]
    _, splits = tiled(scenes(june_val_d=3))
    assert sorted(splits.values()) == ["train", "train", "train", "val"]


@pytest.mark.parametrize("runs", [1, 2], ids=["together", "later"])
def test_a_near_copy_follows_the_users_folders(tiled, runs):
    given = scenes(old_val_a=0, old_train_b=1)
    if runs == 2:
        tiled(given)
    _, splits = tiled(given | scenes(5, new_a=0, new_b=1))
    assert (splits["new/a"], splits["new/b"]) == ("val", "train")


@pytest.mark.parametrize(("drawn", "given"), [("train", "val"), ("val", "train")])
def test_a_drawn_split_yields_to_a_given_one_in_another_flight(tiled, drawn, given):
    tiled(scenes(may_a=0, may_b=1), split={drawn: 1})
    outcome, splits = tiled(scenes(5, **{f"june_{given}_a": 0, "june_test_c": 2}))
    assert (splits["may/a"], splits["may/b"], splits[f"june/{given}/a"]) == ("buffer", drawn, given)
    assert not any(outcome.leaked.values())
    assert outcome.withheld_windows == outcome.lost_objects == 1


@pytest.mark.parametrize(("how", "seed"), [("put back", 0), ("replaced", 7)])
def test_a_source_that_comes_back_to_taken_ground_is_withheld(tiled, tmp_path, how, seed):
    tiled(scenes(a_x=0, a_y=1, a_z=2), split="train=1")
    if how == "put back":
        (tmp_path / "in/a/x.jpg").unlink()
    tiled(scenes(5, b_val_x=seed))
    _, splits = tiled(scenes(a_x=seed) | scenes(5, a_y=1))
    assert splits == {"a/x": "buffer", "a/y": "train", "a/z": "train", "b/val/x": "val"}


GIVEN, LOOSE = scenes(train_a=0, val_b=1), scenes(a=0, b=1, c=2)
IDLE_FLAGS = {
    "--ignore-given-splits": (LOOSE, {"ignore_given_splits": True}),
    "--split": (GIVEN, {"split": "train=0.5,val=0.5"}),
    "--split-by": (GIVEN, {"split_by": "flight"}),
    "--resplit": (GIVEN, {"resplit": True}),
    "--footprint": (LOOSE, {"footprint": 50}),
    None: (GIVEN, {"ignore_given_splits": True, "resplit": True, "split_by": "image"}),
}


@pytest.mark.parametrize("flag", IDLE_FLAGS)
def test_a_flag_that_can_have_no_effect_says_so(tiled, flag):
    files, settings = IDLE_FLAGS[flag]
    said = [each for each in tiled(files, **settings)[0].remarks if "no effect" in each]
    assert [each.split()[0] for each in said] == [flag] * bool(flag)


TOO_FEW = {
    1: "Everything is in train: one source cannot be split. Add more labelled images.",
    2: "There is no test split: there are fewer sources than splits. Add more labelled images.",
}


@pytest.mark.parametrize("split_by", ["auto", "image", "flight"])
@pytest.mark.parametrize("count", TOO_FEW)
def test_too_few_sources_get_no_advice_that_cannot_help(count, split_by):
    _, remarks = split([labelled(f"{n}/a.jpg") for n in range(count)], split_by=split_by)
    assert remarks == [TOO_FEW[count]]


def test_the_shares_follow_the_dataset(tiled, tmp_path):
    outcome, splits = tiled(scenes(k_a=0, l_a=1, m_a=2, n_a=3))
    assert outcome.remarks[0].startswith("The shares are train 50%, val 25%, test 25%: ")
    assert tiled({"k/a.txt": b"0 .5 .5 .25 .25"})[0].remarks == outcome.remarks[:1]
    [test] = [path for path, name in splits.items() if name == "test"]
    shutil.rmtree(tmp_path / "in" / test[0])
    assert tiled()[0].remarks[0] == "The shares are now train 67%, val 33%."
