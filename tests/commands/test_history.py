"""`log`, `diff` and `tag`."""

import json
import shutil
from datetime import UTC, datetime

import pytest

import skytile
from skytile.commands import main
from skytile.dataset import prune as pruning
from skytile.dataset.claims import Claim
from skytile.dataset.snapshot import snapshot_numbers
from skytile.dataset.tags import add_tag
from skytile.storage import open_store
from support.flights import SMALL, contents, flight, picture, put, yolo


@pytest.fixture
def dest(tmp_path):
    """Three snapshots: two flights; one replaced and the other edited; a new tile size."""
    source, dest = put(tmp_path / "in", flight("north", 4) | flight("south", 2)), tmp_path / "out"
    skytile.tile(source, dest, split="train=1", **SMALL)
    shutil.rmtree(source / "south")
    edits = {"north/000.jpg": picture("new"), "north/001.txt": yolo([(0, 1, 1, 9, 9)])}
    skytile.tile(put(source, flight("east", 1) | edits), dest)
    skytile.tile(source, dest, tile=160)
    return dest


@pytest.fixture
def job(capsys, dest):
    def run(name, *arguments):
        with pytest.raises(SystemExit) as ended:
            main([name, str(dest), *arguments])
        out, error = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else (ended.value.code, out + error)

    return run


def test_log_says_when_each_snapshot_was_made_and_what_it_changed(job):
    job("tag", "v1", "--snapshot=1")
    third, second, first = job("log", "--json")["snapshots"]
    assert [(each["number"], each["tags"]) for each in (first, third)] == [(1, ["v1"]), (3, [])]
    changes = [second[key] for key in ("added", "changed_flights", "removed")]
    assert changes == [["east"], ["north"], ["south"]]
    assert (third["added"], third["version"]) == ([], skytile.__version__)
    assert datetime.fromisoformat(first["created_at"]) <= datetime.now(UTC)
    assert "Snapshot 1 [v1]" in job("log")[1]
    assert "Snapshot 2" not in job("log", "--last=1")[1]


def test_diff_lists_sources_objects_and_settings(job):
    found = job("diff", "1", "3", "--json")
    assert (found["added"], found["removed"]) == (
        ["east/000.jpg"],
        ["south/000.jpg", "south/001.jpg"],
    )
    assert found["changes"] == {"north/000.jpg": ["pixels"], "north/001.jpg": ["labels"]}
    assert found["flights"] == {
        "added": ["east"],
        "changed_flights": ["north"],
        "removed": ["south"],
    }
    assert sum(after - before for before, after in found["objects"].values()) == 2 - 4 - 1
    assert found["settings"] == {"tile": [128, 160]}
    assert job("diff", "3", "1", "--json")["added"] == found["removed"]
    assert job("diff", "2", "2") == (0, "Nothing differs.\n")


def test_a_tagged_snapshot_outlasts_prune_and_opens_by_name(job, dest):
    tiles = contents(dest, 1)
    assert job("tag", "model-a", "--snapshot=1")[0] == 0
    assert job("prune", "--keep=1", "--json")["kept"] == [1, 3]
    assert contents(dest, "model-a") == tiles
    assert job("verify", "--snapshot=model-a")[0] == 0
    job("tag", "model-a", "--delete")
    assert job("prune", "--keep=1", "--json")["kept"] == [3]


def test_a_tag_moves_only_when_told_to(job, dest):
    job("tag", "best", "--snapshot=1")
    assert job("tag", "best", "--snapshot=1")[0] == 0
    assert job("tag", "best") == (
        1,
        "Error: the tag 'best' names snapshot 1 already; pass --move to move it\n",
    )
    job("tag", "best", "--move")
    assert skytile.open(dest, "best").snapshot.number == 3


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (("tag", "7"), 2, "start with a letter"),
        (("tag", "../up"), 2, "start with a letter"),
        (("tag", "a", "--snapshot=9"), 1, "has no snapshot 9"),
        (("tag", "a", "--delete"), 1, "has no tag 'a'"),
        (("diff", "1", "typo"), 1, "has no tag 'typo'"),
    ],
)
def test_mistakes(job, arguments, code, cause):
    ended, said = job(*arguments)
    assert (ended, cause in said) == (code, True)


@pytest.mark.parametrize("moment", ["before the prune's claim", "after it"])
def test_a_tag_and_a_prune_at_once_never_leave_a_tag_without_its_snapshot(
    dest, monkeypatch, moment
):
    store, announce, tagged = open_store(dest), Claim.announce, []

    def interleaved(claim, names):
        if moment == "before the prune's claim":
            tagged.append(add_tag(store, "late", 1))
        announce(claim, names)
        if moment == "after it":
            with pytest.raises(skytile.SkytileError, match="a prune is deleting"):
                add_tag(store, "late", 1)

    monkeypatch.setattr(Claim, "announce", interleaved)
    pruning.prune(store, 1)
    assert snapshot_numbers(store) == [*tagged, 3]
    assert all(contents(dest, number) for number in snapshot_numbers(store))
    assert ("snapshots/late.tag" in store.list("snapshots")) == bool(tagged)
