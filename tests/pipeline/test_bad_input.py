import shutil

import pytest

import skytile
from skytile.pipeline.write import cutting
from support.flights import SMALL, contents, flight, picture, put, source_rows, tree, yolo

GOOD = picture("north3")
BAD_FILES = {
    "cut in half": ({"north/003.jpg": GOOD[: len(GOOD) // 2]}, "north/003.jpg: "),
    "empty": ({"north/003.jpg": b""}, "north/003.jpg: "),
    "a bad label": ({"north/003.txt": b"0 .5 .5 .1 .1\n0 .5 .5\n"}, "north/003.txt:2"),
}


@pytest.mark.parametrize(("files", "reason"), BAD_FILES.values(), ids=BAD_FILES)
def test_one_bad_file_stops_nothing_and_is_tiled_once_mended(site, files, reason):
    site.put(files)
    with pytest.raises(skytile.SkytileError, match=reason):
        site.tile(strict=True)
    assert not (site.dest / "snapshots").exists()

    assert site.tile(split="train=1").set_aside == 1
    row = source_rows(site.dest)["north/003.jpg"]
    assert (row["status"], row["reason"][: len(reason)]) == ("set_aside", reason)
    north = [r for _, _, r in contents(site.dest).values() if r["flight"] == "north"]
    assert "north/003.jpg" not in {record["source"] for record in north}
    labelled = sum(bool(record["objects"]["id"]) for record in north)
    assert len(north) - labelled == round(0.3 * labelled)
    with pytest.raises(skytile.SkytileError, match=reason):
        site.tile(strict=True)

    site.put(flight("north", 4))
    assert site.tile(strict=True).set_aside == 0
    assert source_rows(site.dest)["north/003.jpg"]["status"] == "tiled"


@pytest.mark.parametrize("name", ["003.jpg", "003.txt"])
def test_a_broken_link_is_not_an_empty_file(site, name):
    (site.source / "north" / name).unlink()
    (site.source / "north" / name).symlink_to("nowhere")
    assert site.tile().reasons == [f"north/{name}: is a link to a file that does not exist"]


UNUSABLE = {
    "does not exist": {},
    "holds no images": {"a.txt": b""},
    "a.heic: .heic files cannot": {"a.heic": b"x"},
    "no source can be used": {"a.jpg": GOOD[:2000]},
}


@pytest.mark.parametrize(("message", "files"), UNUSABLE.items(), ids=UNUSABLE)
def test_a_run_with_no_usable_source_fails(tmp_path, message, files):
    with pytest.raises(skytile.SkytileError, match=message):
        skytile.tile(put(tmp_path / "in", files), tmp_path / "out")
    assert not (tmp_path / "out/snapshots").exists()


def test_litter_is_neither_image_nor_label(site):
    names = ["._000.jpg", "._000.txt", ".DS_Store", "Thumbs.db", "@eaDir/x.jpg", ".cache/y.jpg"]
    site.put({f"north/{name}": b"\0\5\26\7" for name in names})
    outcome = site.tile()
    assert (outcome.sources, outcome.set_aside, outcome.remarks) == (20, 0, [])


def test_folder_keys_on_s3_are_not_files(s3):
    bucket = put(s3.new_bucket(), flight("north", 2))
    s3.files.call_s3("put_object", Bucket=bucket[5:], Key="old.jpg/", Body=b"")
    assert skytile.tile(bucket, f"{bucket}/set").sources == 2


def test_losing_most_sources_needs_leave(site):
    site.tile()
    shutil.rmtree(site.source / "north")
    with pytest.raises(skytile.SkytileError, match=r"12 of the dataset's 20 .* --allow-shrink"):
        site.tile()
    assert site.tile(allow_shrink=True).sources == 8


@pytest.mark.parametrize("dest", ["", "north/set"])
def test_dest_inside_source_is_not_read(site, dest):
    site.dest = site.source / dest
    site.tile(format="parquet")
    assert not site.tile().changed
    skytile.tile(site.source, site.source.parent / "other", **SMALL)
    assert contents(site.source.parent / "other") == contents(site.dest)


def test_files_of_others_in_dest_are_left_alone(site):
    theirs = {"README.md": b"mine", "shards/train/000.tar": b"mine", "snapshots/a.json": b"mine"}
    put(site.dest, theirs)
    assert "README.md" in site.tile(**SMALL).remarks[0]
    assert tree(site.dest).items() > theirs.items()


def test_one_image_can_be_the_source(site):
    outcome = skytile.tile(site.source / "north/001.jpg", site.dest)
    assert (outcome.sources, outcome.counts.objects, outcome.classes) == (1, 2, ("cow", "car"))


def test_labels_elsewhere_are_remembered(tmp_path):
    put(tmp_path / "in", {"a.jpg": GOOD, "classes.txt": b"cow"})
    put(tmp_path / "wrong", {"b.txt": yolo([(0, 1, 1, 9, 9)])})
    with pytest.raises(skytile.SkytileError, match="has labels for no image"):
        skytile.tile(tmp_path / "in", tmp_path / "out", labels=tmp_path / "wrong")
    put(tmp_path / "labels", {"a.txt": yolo([(0, 1, 1, 9, 9)])})
    skytile.tile(tmp_path / "in", tmp_path / "out", labels=tmp_path / "labels")
    put(tmp_path / "labels", {"a.txt": yolo([(0, 1, 1, 9, 9), (0, 20, 1, 30, 9)])})
    assert skytile.tile(tmp_path / "in", tmp_path / "out").counts.splits["train"].classes == {
        "cow": 2
    }


def test_identical_files_are_tiled_once_and_the_held_out_copy_stays(tmp_path):
    source = put(tmp_path / "in", flight("train", 3) | flight("valid", 1))
    skytile.tile(source, tmp_path / "out")
    put(source, {"valid/copy.jpg": picture("train1"), "valid/copy.txt": yolo([(0, 1, 1, 9, 9)])})
    skytile.tile(source, tmp_path / "out")
    rows = source_rows(tmp_path / "out")
    assert (rows["train/001.jpg"]["status"], rows["valid/copy.jpg"]["split"]) == (
        "duplicate",
        "val",
    )
    assert "train/001.jpg" not in {r["source"] for _, _, r in contents(tmp_path / "out").values()}


def test_a_copy_takes_over_in_the_same_split(site):
    site.tile()
    path = next(path for path, split in site.splits().items() if split == "val")
    copy = {
        f"a/x{end}": (site.source / path).with_suffix(end).read_bytes() for end in (".jpg", ".txt")
    }
    site.put(copy | {"a/classes.txt": b"cow\ncar\n"})
    assert site.tile().shards_written == 0
    assert source_rows(site.dest)["a/x.jpg"]["reason"] == f"same bytes as {path}"
    (site.source / path).unlink()
    site.tile()
    assert site.splits()["a/x.jpg"] == "val"


def test_a_source_that_changes_after_planning_is_read_again(site, monkeypatch):
    write_shard = cutting.write_shard
    size = (200, 140)
    pending = [
        {"north/003.jpg": picture("new", size), "north/003.txt": yolo([(0, 1, 2, 9, 9)], size)}
    ]

    def interfering(*arguments):
        if pending:
            site.put(pending.pop())
        return write_shard(*arguments)

    monkeypatch.setattr(cutting, "write_shard", interfering)
    assert site.tile(workers=1, split="train=1").snapshot == 1
    skytile.tile(site.source, site.dest.parent / "fresh", split="train=1", **SMALL)
    assert contents(site.dest) == contents(site.dest.parent / "fresh")
