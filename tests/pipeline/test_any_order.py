"""Whatever happens to SOURCE and DEST, in whatever order, a run ends with the right dataset."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import skytile
from skytile.dataset.prune import prune
from skytile.dataset.snapshot import snapshot_numbers
from skytile.recipe import SPLITS
from skytile.storage import open_store
from skytile.storage.local import LocalStore
from support.flights import SMALL, contents, flight, picture, put, some_boxes, source_rows, yolo
from support.surveys import jpeg, texture

pytestmark = pytest.mark.slow

MARKER = ".done"
FLIGHTS = ("north", "south")
flights = st.sampled_from(FLIGHTS)
names = st.sampled_from([f"{flight}/{i:03d}" for flight in FLIGHTS for i in range(4)])
seeds = st.integers(0, 5)  # few, so that files come back as they were, and as copies of others

CHOICES = {
    "tile": (128, 160),
    "background": ("all", 0.5),
    "format": ("parquet", "webdataset"),
    "missing_labels": ("empty", "unlabelled"),
    "ready_marker": (MARKER, ""),
}
# Files that lie beside an image, and are no labels or are unclear ones.
SIDECARS = {
    ".jpg.xml": b"<metadata/>",
    ".json": b'{"iso": 100}',
    ".txt": b"0 .3 .3 .35 .3 .35 .35",  # a triangle, or a box and a keypoint
    ".png": picture("a rival", kind="PNG"),
}
changes = st.sampled_from([{name: value} for name, values in CHOICES.items() for value in values])


class Crash(BaseException):
    pass


class Scheduled(RuleBasedStateMachine):
    @initialize(split_by=st.sampled_from(["auto", "auto", "image"]))
    def start(self, split_by):
        self.folder = Path(tempfile.mkdtemp())
        self.source, self.dest = self.folder / "in", self.folder / "out"
        put(self.source, flight("stays", 1) | flight("north", 3) | flight("south", 1))
        put(self.source, {f"{name}/{MARKER}": b"" for name in ("stays", *FLIGHTS)})
        self.recipe = SMALL | {"shard_size": "30kB", "allow_shrink": True, "split_by": split_by}
        self.seen, self.splits, self.steps = {}, {}, {}

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    @rule(name=names, seed=seeds, broken=st.sampled_from([False, False, False, True]))
    def put_image(self, name, seed, broken):
        data = picture(seed)
        put(self.source, {f"{name}.jpg": data[: len(data) // 2] if broken else data})

    @rule(name=names, step=st.integers(0, 5))
    def put_frame_of_a_pan(self, name, step):
        frame = jpeg(texture(0, (1000, 240)).crop((130 * step, 0, 130 * step + 320, 240)))
        put(self.source, {f"{name}.jpg": frame, f"{name}.txt": yolo(some_boxes(step))})
        self.steps[frame] = step

    @rule(name=names, seed=seeds)
    def put_label(self, name, seed):
        put(self.source, {f"{name}.txt": yolo(some_boxes(seed, count=seed))})

    @rule(name=names, suffix=st.sampled_from(list(SIDECARS)))
    def put_sidecar(self, name, suffix):
        put(self.source, {f"{name}{suffix}": SIDECARS[suffix]})

    @rule(name=names)
    def put_polygon(self, name):
        put(self.source, {f"{name}.txt": b"1 .9 .9 .95 .9 .95 .95 .92 .97"})

    @rule(
        folder=st.sampled_from(["", "north/"]),
        listed=st.lists(names, max_size=3),
        bare=st.booleans(),
    )
    def put_table(self, folder, listed, bare):
        rows = (
            f"{name[-3:] if bare else name}.jpg,10,10,40,{40 + i},cow"
            for i, name in enumerate(listed)
        )
        table = "\n".join(["image,xmin,ymin,xmax,ymax,label", *rows])
        put(self.source, {f"{folder}cows.csv": table.encode()})

    @rule(flight=flights, classes=st.sampled_from([None, b"cow\ncar", b"car\nsheep"]))
    def set_class_list(self, flight, classes):
        self.set_file(f"{flight}/classes.txt", classes)

    @rule(flight=flights, content=st.sampled_from([None, b""]))
    def set_marker(self, flight, content):
        self.set_file(f"{flight}/{MARKER}", content)

    @rule(name=names, suffix=st.sampled_from([".jpg", ".txt", ".png"]))
    def remove(self, name, suffix):
        self.set_file(f"{name}{suffix}", None)

    @rule(one=names, other=names, suffix=st.sampled_from([".jpg", ".txt"]))
    def trade_names(self, one, other, suffix):
        one, other, spare = (self.source / f"{name}{suffix}" for name in (one, other, "spare"))
        for old, new in ((one, spare), (other, one), (spare, other)):
            if old.exists():
                old.rename(new)

    def set_file(self, path, content):
        if content is None:
            (self.source / path).unlink(missing_ok=True)
        else:
            put(self.source, {path: content})

    @rule(change=changes)
    def change_recipe(self, change):
        self.recipe |= change

    @rule(after=st.integers(0, 14), name=names, seed=seeds)
    def crash(self, after, name, seed):
        self.put_label(name, seed)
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

    @invariant()
    def a_run_gives_what_a_first_run_would(self):
        waiting = skytile.tile(self.source, self.dest, **self.recipe).waiting
        rows = {p: row for p, row in source_rows(self.dest).items() if row["flight"] not in waiting}
        images = (p.relative_to(self.source) for p in self.source.rglob("*.[jp][pn]g"))
        assert set(rows) == {str(path) for path in images if path.parts[0] not in waiting}
        # A picture stays in its split for as long as it stays under its name.
        drawn = {
            (path, (self.source / path).read_bytes()): row["split"]
            for path, row in rows.items()
            if row["split"] in ("train", "val", "test")
        }
        assert all(self.splits.get(source, split) == split for source, split in drawn.items())
        self.splits = drawn
        if not waiting:  # A waiting flight keeps its past, which a first run does not know.
            for ours, fresh in zip(outline_of(self.dest), self.built_afresh(rows), strict=True):
                assert ours == fresh
        in_use = [path for path, row in rows.items() if row["status"] == "tiled"]
        assert len({(self.source / path).read_bytes() for path in in_use}) == len(in_use)
        assert not skytile.tile(self.source, self.dest).changed
        if self.recipe["split_by"] == "auto" and not waiting:
            self.no_ground_of_the_pan_is_in_two_splits()

        for number in snapshot_numbers(open_store(self.dest))[-3:]:
            tiles = contents(self.dest, number)
            assert self.seen.setdefault(number, tiles) == tiles

    def no_ground_of_the_pan_is_in_two_splits(self):
        owners = {}
        for tile in skytile.open(self.dest).tiles.to_pylist():
            step = self.steps.get((self.source / tile["source"]).read_bytes())
            if step is not None and tile["split"] in SPLITS:
                left = 130 * step + tile["x"]
                for x in range(left, left + tile["width"]):
                    assert owners.setdefault(x, tile["split"]) == tile["split"]

    def built_afresh(self, rows):
        """A dataset with no history, told which splits were drawn and which copies were kept."""
        with (
            tempfile.TemporaryDirectory() as folder,
            patch("skytile.pipeline.split.assigning.split_by_name", as_drawn(self.dest)),
            patch(
                "skytile.pipeline.probe.deduplicate._preference",
                lambda s: rows[s.source.path]["status"] == "duplicate",
            ),
        ):
            skytile.tile(self.source, folder, **self.recipe | {"split_by": "image"})
            return outline_of(folder)


def outline_of(dest):
    """All but class ids, which remember the order in which classes came."""
    classes, tiles = skytile.open(dest).classes, contents(dest)
    for _, _, record in tiles.values():
        record["objects"]["category"] = [classes[each] for each in record["objects"]["category"]]
    snapshot = skytile.open(dest).snapshot
    return source_rows(dest), tiles, [group for group in snapshot.unread if group.loses_labels]


def as_drawn(dest):
    drawn = {source.path: source for source in skytile.open(dest).records()}

    def split(table, *others):
        sources = [drawn[path] for path in table.paths]
        splits = np.array([SPLITS.index(each.split or "train") for each in sources], np.int64)
        zones = {row: each.zones for row, each in enumerate(sources) if each.zones}
        return replace(table, splits=splits, zones=zones), []

    return split


TestScheduled = Scheduled.TestCase
TestScheduled.settings = settings(
    max_examples=int(os.environ.get("SKYTILE_TEST_HISTORIES", 15)),
    stateful_step_count=20,
    derandomize=True,
    phases=[Phase.generate],  # Shrinking a history takes many minutes.
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
