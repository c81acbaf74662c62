"""Whatever happens to SOURCE and DEST, in whatever order, a run ends with the right dataset."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import skytile
from skytile.dataset.prune import prune
from skytile.dataset.snapshot import snapshot_numbers
from skytile.storage import open_store
from skytile.storage.local import LocalStore
from support.flights import SMALL, contents, flight, picture, put, some_boxes, source_rows, yolo

names = st.sampled_from([f"{flight}/{i:03d}" for flight in ("north", "south") for i in range(4)])
seeds = st.integers(0, 5)  # few, so that files come back as they were, and as copies of others

CHOICES = {"tile": (128, 160), "background": ("all", 0.5), "format": ("parquet", "webdataset")}
changes = st.sampled_from([{name: value} for name, values in CHOICES.items() for value in values])


class Crash(BaseException):
    pass


class Scheduled(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.folder = Path(tempfile.mkdtemp())
        self.source, self.dest = self.folder / "in", self.folder / "out"
        put(self.source, flight("stays", 1) | flight("north", 3) | flight("south", 1))
        self.recipe = SMALL | {"shard_size": "30kB", "allow_shrink": True}
        self.seen, self.splits = {}, {}

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    @rule(name=names, seed=seeds, broken=st.sampled_from([False, False, False, True]))
    def put_image(self, name, seed, broken):
        data = picture(seed)
        put(self.source, {f"{name}.jpg": data[: len(data) // 2] if broken else data})

    @rule(name=names, seed=seeds)
    def put_label(self, name, seed):
        put(self.source, {f"{name}.txt": yolo(some_boxes(seed, count=seed))})

    @rule(name=names, suffix=st.sampled_from([".jpg", ".txt"]))
    def remove(self, name, suffix):
        (self.source / f"{name}{suffix}").unlink(missing_ok=True)

    @rule(change=changes)
    def change_recipe(self, change):
        self.recipe |= change

    @rule(after=st.integers(0, 14))
    def crash(self, after):
        writing, calls = LocalStore.writing, itertools.count()

        def failing(store, path):
            if next(calls) >= after:
                raise Crash
            return writing(store, path)

        with patch.object(LocalStore, "writing", failing), suppress(Crash):
            skytile.tile(self.source, self.dest, **self.recipe)

    @rule(keep=st.integers(1, 2))
    def prune(self, keep):
        if self.seen:
            assert len(prune(open_store(self.dest), keep).kept) <= keep

    @rule()
    def tile(self):
        skytile.tile(self.source, self.dest, **self.recipe)
        rows = source_rows(self.dest)
        assert set(rows) == {str(p.relative_to(self.source)) for p in self.source.rglob("*.jpg")}
        for path, row in rows.items():
            if row["split"] in ("train", "val", "test"):
                assert self.splits.setdefault(path, row["split"]) == row["split"]
        assert contents(self.dest) == self.built_afresh(rows)
        in_use = [path for path, row in rows.items() if row["status"] == "tiled"]
        assert len({(self.source / path).read_bytes() for path in in_use}) == len(in_use)
        assert not skytile.tile(self.source, self.dest).changed

    def built_afresh(self, rows):
        """A dataset with no history, told which splits were drawn."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(shutil.copytree(self.source, f"{folder}/in"))
            for path, row in rows.items():
                if row["status"] == "duplicate":
                    (copy / path).unlink()
            with patch("skytile.pipeline.assigning.split_sources", as_drawn(rows)):
                skytile.tile(copy, f"{folder}/out", **self.recipe)
            return contents(f"{folder}/out")

    @invariant()
    def every_snapshot_stays_as_it_was(self):
        for number in snapshot_numbers(open_store(self.dest)):
            tiles = contents(self.dest, number)
            assert self.seen.setdefault(number, tiles) == tiles


def as_drawn(rows):
    def split_sources(fresh, *others):
        return [replace(each, split=rows[each.path]["split"] or "train") for each in fresh], []

    return split_sources


TestScheduled = Scheduled.TestCase
TestScheduled.settings = settings(
    max_examples=int(os.environ.get("SKYTILE_TEST_HISTORIES", 15)),
    stateful_step_count=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
