"""Videos as sources, from SOURCE to tiles."""

from datetime import datetime

import numpy as np
import pytest
from PIL import Image

import skytile
from skytile import images
from skytile.dataset.reader import source_blob
from skytile.storage import open_store
from support.flights import contents, flight, put, run_job, source_rows
from support.scenes import cvat_box, cvat_video
from support.videos import counting, encode, mavic_3, number_in, subtitles

# One tile is one frame.
WHOLE = {"tile": "192x128", "split": "train=1", "background": "all"}


def mot(*frames):
    return "".join(f"{frame + 1},1,{frame + 1},70,30,40,1,1,1.0\n" for frame in frames).encode()


def frames_in(dest):
    """By source: the number that its tile shows, and its boxes."""
    return {
        record["source"]: (number_in(images.decode_rgb(data)), record["objects"]["bbox"])
        for _, data, record in contents(dest).values()
    }


def as_if_fresh(source, dest, **settings):
    fresh = dest.with_name(f"fresh-{len(list(dest.parent.iterdir()))}")
    skytile.tile(source, fresh, **WHOLE, **settings)
    return contents(dest) == contents(fresh) and source_rows(dest) == source_rows(fresh)


def test_labelled_frames_are_taken_exactly_and_others_by_time(tmp_path):
    tracks = [("cow", cvat_box("cow", 5, 70, 35, 110, 'frame="13"'))]
    files = {
        "n/DJI_0001.MP4": counting(),
        "n/DJI_0001.txt": mot(7, 23),
        "s/v.mp4": counting(start=100),
        "s/annotations.xml": cvat_video(tracks).encode(),
        "s/other.MOV": counting(start=200),
    }
    source, dest = put(tmp_path / "in", files), tmp_path / "out"
    outcome = skytile.tile(source, dest, strict=True, **WHOLE)
    labelled = {
        "n/DJI_0001.MP4#000007": (7, [[8, 70, 30, 40]]),
        "n/DJI_0001.MP4#000023": (23, [[24, 70, 30, 40]]),
        "s/v.mp4#000013": (113, [[5, 70, 30, 40]]),
    }
    assert frames_in(dest) == labelled
    [unused] = map(str, outcome.unread)
    assert unused.startswith("s/other.MOV")
    assert "--video-every" in unused
    assert not any(skytile.open(dest).tiles["lossless"].to_pylist())

    assert skytile.tile(source, dest, video_every="1s").counts.splits["unlabelled"].sources == 6
    assert frames_in(dest).items() > labelled.items()
    assert frames_in(dest)["s/other.MOV#000030"] == (230, [])

    frame = next(each for each in skytile.open(dest).records() if each.path.endswith("#000023"))
    assert number_in(images.read_rgb(source_blob(open_store(source), frame), frame.header)) == 23


def test_each_change_gives_what_a_fresh_run_does(tmp_path):
    source, dest = tmp_path / "in", tmp_path / "out"
    put(source, {"n/v.mp4": counting(), "n/v.txt": mot(7, 8, 9), "n/w.txt": mot(3)})
    skytile.tile(source, dest, **WHOLE)
    steps = [
        {"n/v.txt": mot(7, 8, 30)},
        {"n/w.mp4": counting(start=100)},
        {"n/v.SRT": subtitles([mavic_3(60)] * 40)},
        {"n/v.SRT": subtitles([mavic_3(80)] * 40)},
        {"n/v.mp4": counting(start=200)},
    ]
    for files in steps:
        assert skytile.tile(put(source, files), dest).changed
        assert as_if_fresh(source, dest)
    assert frames_in(dest)["n/v.mp4#000030"][0] == 230
    row = source_rows(dest)["n/v.mp4#000030"]
    assert (row["latitude"], row["altitude"]) == (50.1, 80)
    assert row["captured_at"] == datetime(2024, 5, 6, 7, 8, 9, 250_000)

    (source / "n/w.mp4").unlink()
    skytile.tile(source, dest)
    assert as_if_fresh(source, dest)


def test_a_new_flight_opens_no_other_flights_video(tmp_path, monkeypatch):
    source = put(tmp_path / "in", {"n/v.mp4": counting(), "n/v.txt": mot(7)})
    skytile.tile(source, tmp_path / "out", video_every="1s", **WHOLE)
    monkeypatch.delattr("skytile.images.video._index")
    assert skytile.tile(put(source, flight("s", 1)), tmp_path / "out").added == ["s"]
    assert len(source_rows(tmp_path / "out")) == 4


def test_a_video_that_is_cut_short_says_where_it_ends(tmp_path):
    files = {"a.mp4": counting(index_first=True)[:-500], "b.mp4": counting()[:-900]}
    outcome = skytile.tile(
        put(tmp_path / "in", files), tmp_path / "out", video_every="0.2s", **WHOLE
    )
    taken = frames_in(tmp_path / "out")
    assert [number for number, _ in map(taken.get, sorted(taken))][:4] == [0, 6, 12, 18]
    first, second = sorted(outcome.reasons)
    assert "cut short: it ends at" in first
    assert second.startswith("b.mp4#000000: the video is cut short")


def test_a_folder_with_only_unlabelled_video_says_what_to_pass(tmp_path):
    with pytest.raises(skytile.SkytileError, match="--video-every 1s"):
        skytile.tile(put(tmp_path / "in", {"v.mp4": counting()}), tmp_path / "out")
    assert (
        skytile.tile(tmp_path / "in/v.mp4", tmp_path / "out", video_every="1s").counts.sources == 2
    )


def test_frames_come_from_a_bucket_and_their_shards_can_be_repaired(s3, tmp_path):
    source, dest = (
        put(s3.new_bucket(), {"v.mp4": counting(), "v.txt": mot(7, 30)}),
        tmp_path / "out",
    )
    skytile.tile(source, dest, **WHOLE)
    before = frames_in(dest)
    assert [number for number, _ in map(before.get, sorted(before))] == [7, 30]
    (dest / skytile.open(dest).snapshot.shards[0].path).unlink()
    assert run_job("verify", dest, "--repair").returncode == 0
    assert frames_in(dest) == before


def test_frames_of_a_pan_share_no_ground_between_splits(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (27, 284, 3), np.uint8)
    land = np.asarray(Image.fromarray(noise).resize((1700, 160), Image.BICUBIC))
    video = encode(land[:, 24 * n : 24 * n + 256] for n in range(60))
    source = put(tmp_path / "in", {"v.mp4": video, "v.txt": mot(*range(60))})
    skytile.tile(source, tmp_path / "out", tile=64, background="all", split="train=.8,val=.2")
    ground = {"train": set(), "val": set()}
    for split, _, record in contents(tmp_path / "out").values():
        left = 24 * int(record["source"][-6:]) + record["x"]
        ground[split].update(range(left, left + 64))
    assert len(ground["val"]) > 100
    assert ground["val"].isdisjoint(ground["train"])


def test_a_copy_of_a_video_gives_copies_of_its_frames(tmp_path):
    files = {
        f"{name}/v.{kind}": data
        for name in "ab"
        for kind, data in (("mp4", counting()), ("txt", mot(7, 8)))
    }
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **WHOLE)
    statuses = [row["status"] for row in source_rows(tmp_path / "out").values()]
    assert statuses == ["tiled", "tiled", "duplicate", "duplicate"]


def test_a_shard_holds_whole_gops_in_order(tmp_path):
    source = put(tmp_path / "in", {"v.mp4": counting(48), "v.txt": mot(*range(48))})
    skytile.tile(source, tmp_path / "out", shard_size="120kB", **WHOLE)
    data = skytile.open(tmp_path / "out")
    shards = [
        [int(tile.record.source[-6:]) for tile in data.read(each)] for each in data.snapshot.shards
    ]
    assert len(shards) > 1
    for frames in shards:
        assert frames == [first + n for first in frames[::12] for n in range(12)]
