"""The descriptions and pairs that DEST keeps: what a run reads, and what upkeep does with them."""

import shutil
from unittest.mock import patch

import pytest

import skytile
from skytile.core.errors import SkytileError
from skytile.core.progress import silent
from skytile.dataset.verify import find_damage
from skytile.engines import LocalEngine
from skytile.overlap import description
from skytile.storage import open_store
from skytile.storage.local import LocalStore
from support.flights import contents, put, run_job, tree
from support.surveys import video

SETTINGS = {
    "tile": 128,
    "overlap": 0,
    "background": "all",
    "rescue": False,
    "split": "train=0.8,val=0.2",
}
MAY = video("may", 1, frames=10, pan_px=100)
JUNE = video("june", 1, frames=10, pan_px=100, turn=180)


@pytest.fixture
def described():
    """Counts the pictures that are described."""
    with patch.object(description, "describe", wraps=description.describe) as spy:
        yield spy


@pytest.fixture
def source(tmp_path):
    return put(tmp_path / "in", MAY)


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "out"


def ground_of(dest):
    """Each split's columns of the land, which every video here shows in 320 px frames."""
    owned = {"train": set(), "val": set()}
    for tile in skytile.open(dest).tiles.to_pylist():
        left = 320 - tile["x"] - tile["width"] if tile["flight"] == "june" else tile["x"]
        left += 100 * int(tile["source"][-6:-4])
        owned[tile["split"]].update(range(left, left + tile["width"]))
    return owned


def damage_in(dest):
    return find_damage(open_store(dest), skytile.open(dest).snapshot, LocalEngine(2, silent))


def assert_apart(dest):
    ground = ground_of(dest)
    assert ground["val"]
    assert ground["val"].isdisjoint(ground["train"])


def test_a_new_flight_reads_no_old_image(source, dest):
    skytile.tile(source, dest, **SETTINGS)
    with patch.object(LocalStore, "read", autospec=True, side_effect=LocalStore.read) as read:
        outcome = skytile.tile(put(source, JUNE), dest)
    assert [call.args[1] for call in read.mock_calls if call.args[1].startswith("may/")] == []
    assert_apart(dest)
    assert outcome.leaked == {"val": 0}
    assert outcome.withheld_windows == 20 * 6 - outcome.tiles > 0


NOT_MEASURED = [{"split": "train=1"}, *({"split_by": by} for by in ("image", "flight", r"(\d)\."))]


@pytest.mark.parametrize("settings", NOT_MEASURED, ids=str)
def test_nothing_is_described_unless_ground_decides(source, dest, described, settings):
    assert skytile.tile(source, dest, **settings).leaked is None
    assert not described.called
    assert not (dest / "manifests/features").exists()


def test_a_source_is_described_once_it_has_labels(source, dest, described):
    images = {path: data for path, data in JUNE.items() if path.endswith(".jpg")}
    skytile.tile(put(source, images), dest, **SETTINGS)
    assert described.call_count == 10
    skytile.tile(put(source, JUNE), dest)
    skytile.tile(source, dest, resplit=True, tile=64)
    assert described.call_count == 20
    assert_apart(dest)


def test_a_dry_run_foretells_the_splits_and_writes_nothing(source, dest):
    planned = skytile.tile(source, dest, dry_run=True, **SETTINGS)
    assert not dest.exists()
    assert planned.counts.splits == skytile.tile(source, dest, **SETTINGS).counts.splits


class Killed(BaseException):
    pass


@pytest.mark.parametrize("cut_short", [False, True], ids=["whole", "cut short"])
def test_a_resumed_run_keeps_its_descriptions_and_ends_in_the_same_bytes(
    source, dest, tmp_path, described, cut_short
):
    skytile.tile(source, dest, **SETTINGS)
    fresh = shutil.copytree(dest, tmp_path / "fresh")
    skytile.tile(put(source, JUNE), fresh)
    before = set((dest / "manifests/features").iterdir())
    with patch("skytile.overlap.search.natural_order", side_effect=Killed), pytest.raises(Killed):
        skytile.tile(source, dest)
    assert run_job("prune", dest, "--keep=1").returncode == 0
    [left] = set((dest / "manifests/features").iterdir()) - before
    left.write_bytes(left.read_bytes()[: -1 if cut_short else None])
    described.reset_mock()
    skytile.tile(source, dest)
    assert described.call_count == 10 * cut_short
    assert tree(dest) == tree(fresh)


@pytest.mark.parametrize("folder", ["features", "graph"])
def test_damage_is_found_and_repaired(source, dest, folder):
    skytile.tile(source, dest, **SETTINGS)
    tiles, [file] = contents(dest), (dest / "manifests" / folder).iterdir()
    file.write_bytes(bytes(100) + file.read_bytes()[100:])
    assert list(damage_in(dest)) == [str(file.relative_to(dest))]
    with pytest.raises(SkytileError, match="--repair"):
        skytile.tile(put(source, JUNE), dest)
    shutil.rmtree(source / "june")
    assert run_job("verify", dest, "--repair").returncode == 0
    assert (damage_in(dest), contents(dest)) == ({}, tiles)
    skytile.tile(put(source, JUNE), dest)
    assert_apart(dest)


def test_a_renamed_flight_loses_nothing_and_prune_drops_what_resplit_forgets(source, dest):
    before = skytile.tile(put(source, JUNE), dest, **SETTINGS).counts.splits
    (source / "may").rename(source / "spring")
    assert skytile.tile(source, dest).counts.splits == before
    skytile.tile(source, dest, resplit=True)
    assert_apart(dest)
    assert len(list((dest / "manifests/features").iterdir())) == 3
    assert run_job("prune", dest, "--keep=1").returncode == 0
    assert (len(list((dest / "manifests/features").iterdir())), damage_in(dest)) == (2, {})


def test_held_out_windows_of_an_unmeasured_dataset_yield_and_resplit_gives_them_back(source, dest):
    before = skytile.tile(source, dest, **SETTINGS, split_by="image").counts.splits
    after = skytile.tile(source, dest, split_by="auto")
    assert after.counts.splits["train"] == before["train"]
    assert ground_of(dest)["val"].isdisjoint(ground_of(dest)["train"])
    [advice] = [each for each in after.remarks if "--resplit would give" in each]
    anew = skytile.tile(source, dest, resplit=True)
    share = anew.counts.splits["val"].tiles / anew.tiles
    assert int(advice.partition("give about")[2].partition("val ")[2][:2]) / 100 == pytest.approx(
        share, abs=0.03
    )
    assert_apart(dest)


@pytest.mark.parametrize("part", [1, 2, 4])
def test_a_flight_that_arrives_in_parts_ends_with_a_val_or_with_advice(tmp_path, dest, part):
    files = list(video("may", 1, frames=12, pan_px=100).items())
    for start in range(0, len(files), 2 * part):
        source = put(tmp_path / "in", dict(files[start : start + 2 * part]))
        outcome = skytile.tile(source, dest, **SETTINGS)
    val = outcome.counts.splits.get("val")
    is_usable = val and 0.1 < val.tiles / outcome.tiles < 0.4
    assert is_usable or any("--resplit would give" in each for each in outcome.remarks)
    assert ground_of(dest)["val"].isdisjoint(ground_of(dest)["train"])
