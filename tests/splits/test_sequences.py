"""Videos with no position, some of which show the same ground from another side."""

import shutil

import pytest

import skytile
from skytile.pipeline.splitting import looking, sequences
from support.flights import put, source_rows
from support.surveys import jpeg, texture

ROW = b"0 0.5 0.5 0.1 0.1\n"


def video(name, scene, *, turn=0, frames=3, start_px=0, pan_px=2, logo=None):
    land, files = texture(scene, (1200, 240)), {}
    for number in range(frames):
        left = start_px + number * pan_px
        image = land.crop((left, 0, left + 320, 240)).rotate(turn, expand=True)
        if logo:
            image.paste(logo, (10, 10))
        files |= {f"{name}/{number:02d}.jpg": jpeg(image), f"{name}/{number:02d}.txt": ROW}
    return files


def videos(count, **options):
    return {
        path: data for n in range(count) for path, data in video(f"v{n:02d}", n, **options).items()
    }


@pytest.fixture
def tiled(tmp_path):
    """Adds files, tiles, and gives each video's one split, or "buffer"."""

    def run(files, **settings):
        put(tmp_path / "in", files)
        skytile.tile(tmp_path / "in", tmp_path / "out", **settings)
        found = {
            (row["flight"], "buffer" if row["status"] == "buffer" else row["split"])
            for row in source_rows(tmp_path / "out").values()
        }
        assert len(dict(found)) == len(found)
        return dict(found)

    return run


@pytest.fixture
def looked_at(monkeypatch):
    paths, features_of = [], looking.features_of

    def recording(store, listed):
        paths.append(listed[0])
        return features_of(store, listed)

    monkeypatch.setattr(looking, "features_of", recording)
    return paths


VIEWS = {
    "from the other side": ({}, {"turn": 180}),
    "across, and half of it": ({}, {"turn": 90, "start_px": 150}),
    "late in a moving video": ({"frames": 18, "pan_px": 45}, {"turn": 180, "start_px": 700}),
}


@pytest.mark.parametrize(("first", "second"), VIEWS.values(), ids=VIEWS)
def test_videos_of_one_place_share_a_split(tiled, first, second):
    splits = tiled(video("a", 1, **first) | video("b", 1, **second) | video("c", 2))
    assert splits == {"a": "train", "b": "train", "c": "val"}


@pytest.mark.parametrize("seed", range(4))
def test_drawing_again_parts_no_other_pair(tiled, seed):
    again = {k: v for n in range(4) for k, v in video(f"w{n:02d}", n, turn=180).items()}
    splits = tiled(videos(4) | again, seed=seed)
    assert [splits[f"v{n:02d}"] for n in range(4)] == [splits[f"w{n:02d}"] for n in range(4)]
    assert set(splits.values()) == {"train", "val", "test"}


def test_a_logo_is_not_ground(tiled):
    logo = texture(99, (150, 100), contrast=90)
    assert set(tiled(videos(3, logo=logo)).values()) == {"train", "val", "test"}


def test_a_later_video_follows_its_ground(tiled):
    before = tiled(videos(3))
    [scene] = [n for n in range(3) if before[f"v{n:02d}"] == "test"]
    assert tiled(video("later", scene, turn=180)) == before | {"later": "test"}


def test_a_later_video_in_the_same_folder_follows_its_ground(tmp_path):
    def splits_after(files):
        put(tmp_path / "in", {path.replace("/", "-"): data for path, data in files.items()})
        skytile.tile(tmp_path / "in", tmp_path / "out")
        return {path: row["split"] for path, row in source_rows(tmp_path / "out").items()}

    before = splits_after(videos(3))
    [scene] = [n for n in range(3) if before[f"v{n:02d}-00.jpg"] == "val"]
    later = {f"later-{n:02d}.jpg": "val" for n in range(3)}
    assert splits_after(video("later", scene, turn=180)) == before | later


def test_a_video_of_the_ground_of_two_splits_is_withheld(tiled):
    before = tiled(video("a", 1) | video("b", 1, start_px=400))
    assert set(before.values()) == {"train", "val"}
    assert tiled(video("c", 1, turn=180, start_px=200)) == before | {"c": "buffer"}


def test_a_video_that_comes_back_to_taken_ground_is_withheld(tiled, tmp_path):
    tiled(video("a", 1) | video("b", 2, frames=4), split="train=1")
    shutil.rmtree(tmp_path / "in/a")
    assert tiled(video("c", 1, turn=180), split="val=1") == {"b": "train", "c": "val"}
    assert tiled(video("a", 1)) == {"a": "buffer", "b": "train", "c": "val"}


def test_a_settled_video_that_cannot_be_read_stops_nothing(tiled, tmp_path):
    before = tiled(videos(3) | {f"v{n:02d}/ready": b"" for n in range(3)}, ready_marker="ready")
    for name in ("ready", "00.jpg"):
        (tmp_path / "in/v00" / name).unlink()
    later = video("later", 1, turn=180) | {"later/ready": b""}
    assert tiled(later, ready_marker="ready") == before | {"later": before["v01"]}


def test_frames_are_read_only_when_videos_would_be_parted(tiled, looked_at):
    tiled(videos(3), split="train=1")
    assert looked_at == []
    tiled(video("later", 7), split="val=1")
    assert sorted(looked_at) == ["later/00.jpg", "v00/00.jpg", "v01/00.jpg", "v02/00.jpg"]
    tiled({})
    tiled({"later/00.txt": ROW * 2})
    assert len(looked_at) == 4


def test_the_frames_that_are_read_are_bounded(tiled, looked_at, monkeypatch):
    monkeypatch.setattr(sequences, "_MOST_SEQUENCES", 3)
    monkeypatch.setattr(sequences, "_MOST_FRAMES", 6)
    tiled(videos(3, frames=8, pan_px=45) | video("short", 9))
    assert sorted(looked_at) == [f"v{n:02d}/{at:02d}.jpg" for n in range(3) for at in (0, 7)]
