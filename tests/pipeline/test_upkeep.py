"""verify, repair and prune, and runs that overlap with each other or with a prune."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner

import skytile
from skytile.commands import verify
from skytile.core.progress import silent
from skytile.dataset import commit
from skytile.dataset.claims import SALT, Claim
from skytile.dataset.prune import prune
from skytile.dataset.verify import find_damage
from skytile.engines import LocalEngine
from skytile.storage import open_store
from skytile.storage.local import LocalStore
from support.flights import contents, flight, picture, put, tree


def verified(dest, *flags):
    result = CliRunner().invoke(
        verify.command, [str(dest), "--json", *flags], catch_exceptions=False
    )
    report = json.loads(result.stdout)
    assert result.exit_code == bool(report["damaged"])
    return report


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip, os.remove, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("folder", ["shards/train", "manifests/tiles", "manifests/sources"])
def test_damage_is_named_and_repaired(site, folder, harm):
    site.tile()
    site.put(flight("east", 5))
    site.tile()
    tiles, splits = contents(site.dest), site.splits()
    path = next(each for each in skytile.open(site.dest).snapshot.files() if folder in each)
    harm(site.dest / path)
    assert list(verified(site.dest)["damaged"]) == [path]
    assert verified(site.dest, "--repair")["repaired"] == [path]
    assert (contents(site.dest), site.splits()) == (tiles, splits)


def test_repair_uses_a_moved_source_but_never_a_changed_one(site, tmp_path):
    site.tile()
    before, row = tree(site.dest), skytile.open(site.dest).tiles.to_pylist()[0]
    flip(site.dest / row["shard"])
    shutil.copytree(site.source, tmp_path / "moved", copy_function=shutil.copyfile)
    site.put({row["source"]: picture("other")})
    assert "has changed" in verified(site.dest, "--repair")["damaged"][row["shard"]]
    assert verified(site.dest, "--repair", f"--source={tmp_path / 'moved'}")["ok"]
    assert tree(site.dest) == before


def test_prune_leaves_what_is_kept_and_what_is_not_ours(place):
    source, dest = put(f"{place}/in", flight("north", 6)), f"{place}/out"
    for side in (96, 112, 128):
        skytile.tile(source, dest, tile=side)
    theirs = {"shards/train/mine.tar": b"1", "manifests/notes.parquet": b"2", "x/y": b"3"}
    put(dest, theirs | {f"shards/val/{'a' * 32}.tar.{'b' * 32}.part": b"left by a kill"})
    store, kept, before = open_store(dest), [contents(dest, 2), contents(dest, 3)], tree(dest)
    planned = prune(store, 2, dry_run=True)
    assert tree(dest) == before
    assert prune(store, 2) == planned
    assert [contents(dest, 2), contents(dest, 3)] == kept
    needed = {file for number in (2, 3) for file in skytile.open(dest, number).snapshot.files()}
    others = {"README.md", "snapshots/000002.json", "snapshots/000003.json", *theirs}
    assert set(tree(dest)) == needed | others


def before_call(monkeypatch, owner, name, action):
    """The first time only."""
    function, pending = getattr(owner, name), [action]

    def interrupted(*arguments):
        if pending:
            pending.pop()()
        return function(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.fixture
def first(site):
    """The tiles of snapshot 1, which prune will delete and `tile=128` will want again."""
    site.tile()
    site.tile(tile=96)
    return contents(site.dest, 1)


def test_prune_spares_a_run_in_progress(site, first, monkeypatch):
    before_call(monkeypatch, commit, "publish", lambda: prune(open_store(site.dest), 1))
    assert site.tile(tile=128).shards_written == 0  # it takes up the files of snapshot 1
    assert contents(site.dest) == first


def test_a_run_keeps_clear_of_a_prune_in_progress(site, first, monkeypatch):
    before_call(monkeypatch, LocalStore, "delete", lambda: site.tile(tile=128))
    assert prune(open_store(site.dest), 1).files
    assert contents(site.dest, 3) == first


def test_the_next_prune_drops_the_claim_of_a_killed_one(place):
    source, dest = put(f"{place}/in", flight("north", 6)), f"{place}/out"
    for side in (96, 128):
        skytile.tile(source, dest, tile=side)
    store = open_store(dest)
    Claim(store, "prune").announce(each.name for each in skytile.open(dest, 1).snapshot.shards)
    unfinished = (f"claims/prune-{'a' * 32}.json", SALT)
    put(dest, {f"{path}.{'b' * 32}.part": b"[" for path in unfinished})
    before = tree(dest)
    prune(store, 1, dry_run=True)
    assert tree(dest) == before
    prune(store, 1)
    needed = skytile.open(dest).snapshot.files()
    assert set(tree(dest)) == {*needed, "README.md", "snapshots/000002.json", SALT}
    before = tree(dest)
    assert not skytile.tile(source, dest).changed
    prune(store, 1)
    assert tree(dest) == before


@pytest.mark.parametrize("salted", [False, True])
def test_a_slow_prune_whose_claim_was_dropped_harms_no_run(site, monkeypatch, salted):
    def others():
        prune(open_store(site.dest), 1)
        assert not list(site.dest.glob("claims/*"))
        site.tile(tile=128)

    if salted:
        put(site.dest, {SALT: b"of an earlier time"})
    site.tile()
    first = contents(site.dest)
    site.tile(tile=96)
    before_call(monkeypatch, LocalStore, "delete", others)
    assert prune(open_store(site.dest), 1).files
    assert contents(site.dest, 3) == first


def test_a_claim_may_be_dropped_while_a_run_looks_for_it(site, monkeypatch):
    site.tile()
    store, name = open_store(site.dest), "a" * 32
    Claim(store, "prune").announce([name])
    before_call(monkeypatch, LocalStore, "list", lambda: prune(store, 1))
    [reserved] = Claim(store, 2).reserve([name])
    assert reserved != name
    assert Claim(store, 2).reserve([name]) == [reserved]  # so a killed run's work is found again


def test_a_prune_may_start_while_another_writes_its_claim(site, first, monkeypatch):
    store = open_store(site.dest)
    before_call(monkeypatch, os, "replace", lambda: prune(store, 2))
    assert prune(store, 1).snapshots == [1]
    assert store.list("claims") == {}


def test_an_overtaken_run_builds_on_the_winner(site, monkeypatch):
    def overtake():
        site.put(flight("east", 3))
        skytile.tile(site.source, site.dest)
        site.put(flight("west", 3))

    site.tile()
    site.put(flight("far", 3))
    before_call(monkeypatch, commit, "publish", overtake)
    outcome = site.tile()
    assert (outcome.snapshot, outcome.sources) == (3, 29)
    assert contents(site.dest).items() > contents(site.dest, 2).items()


def test_a_lost_card_comes_back(site):
    site.tile()
    card = (site.dest / "README.md").read_text()
    (site.dest / "README.md").unlink()
    assert not site.tile().changed
    assert (site.dest / "README.md").read_text() == card
    data = skytile.open(site.dest)
    assert find_damage(data.store, data.snapshot, LocalEngine(2, silent)) == {}


def test_repair_does_not_publish_what_tile_would_refuse(site):
    site.tile()
    (site.dest / skytile.open(site.dest).snapshot.sources[0]).unlink()
    shutil.rmtree(site.source / "north")
    with pytest.raises(skytile.SkytileError, match="would remove 12"):
        verified(site.dest, "--repair")
    assert skytile.open(site.dest).snapshot.number == 1


def test_a_damaged_shard_of_an_old_snapshot_is_not_taken_up(site):
    site.tile()
    first = contents(site.dest)
    flip(site.dest / min(site.shards()))
    site.tile(tile=96)
    assert site.tile(tile=128).shards_written == 1
    assert contents(site.dest) == first
