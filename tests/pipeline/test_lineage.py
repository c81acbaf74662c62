"""Pixels keep their split, whatever is done to the files."""

import shutil

import pytest

import skytile
from support.flights import picture, put, source_rows, tree, yolo


def held_out(site):
    return next(path for path, split in site.splits().items() if split == "test")


def copy_of(site, path, name):
    old = site.source / path
    return {f"{name}{end}": old.with_suffix(end).read_bytes() for end in (".jpg", ".txt")}


def test_a_retouched_image_keeps_its_split(site):
    site.tile()
    splits = site.splits()
    for step, data in enumerate((b"broken for a while", None)):
        site.put({path: data or picture((path, step)) for path in list(splits)[::3]})
        site.tile()
    assert site.splits() == splits


def test_renumbered_files_take_their_splits_along(site):
    site.tile(split="train=0.4,val=0.3,test=0.3")
    splits, files = site.splits(), tree(site.source)
    shifted = {f"north/{i:03d}": f"north/{(i + 5) % 12:03d}" for i in range(12)}
    site.put(
        {new + end: files[old + end] for old, new in shifted.items() for end in (".jpg", ".txt")}
    )
    site.tile()
    assert {old: site.splits()[f"{new}.jpg"] for old, new in shifted.items()} == {
        old: splits[f"{old}.jpg"] for old in shifted
    }


def test_a_renamed_flight_is_no_loss(site):
    site.tile()
    splits = site.splits()
    shutil.move(site.source / "north", site.source / "nord")
    site.tile()
    assert {path.replace("nord", "north"): each for path, each in site.splits().items()} == splits


def test_a_copy_in_a_train_folder_does_not_take_a_test_image(site):
    site.tile()
    path = held_out(site)
    site.put(copy_of(site, path, "train/x"))
    site.tile()
    assert (site.splits()[path], site.splits()["train/x.jpg"]) == ("test", None)


def test_a_copy_of_a_source_that_is_set_aside_has_its_split(site):
    site.tile()
    path = held_out(site)
    site.put(copy_of(site, path, "a/x") | {path.replace("jpg", "txt"): b"nonsense"})
    site.tile()
    assert site.splits()["a/x.jpg"] == "test"


def test_objects_that_only_a_copy_has_are_counted(site):
    site.tile()
    files = copy_of(site, "north/000.jpg", "south/x")
    site.put(files | {"south/x.txt": files["south/x.txt"] + yolo([(0, 1, 1, 9, 9)])})
    assert site.tile().lost_objects == 1
    assert "labels differ" in source_rows(site.dest)["south/x.jpg"]["reason"]
    site.put({"south/001.txt": b""})
    assert site.tile().lost_objects == 1


SHRINKING = {
    "no longer has labels": lambda north: [path.unlink() for path in north.glob("*.txt")],
    "north/classes.txt": lambda north: put(north, {"classes.txt": "cow".encode("utf-16")}),
}


@pytest.mark.parametrize(("cause", "harm"), SHRINKING.items(), ids=SHRINKING)
def test_losing_most_labels_needs_leave(site, cause, harm):
    site.tile()
    harm(site.source / "north")
    with pytest.raises(skytile.SkytileError, match=f"--allow-shrink.*\n.*{cause}"):
        site.tile()


def test_another_source_with_the_same_names_needs_leave(site, tmp_path):
    site.tile()
    files = {
        path: picture(path) if "jpg" in path else data for path, data in tree(site.source).items()
    }
    with pytest.raises(skytile.SkytileError, match="--allow-shrink"):
        skytile.tile(put(tmp_path / "tuesday", files), site.dest)


def test_a_link_to_an_unmounted_folder_fails_the_run(site):
    (site.source / "east").symlink_to("/nowhere/east")
    with pytest.raises(skytile.SkytileError, match="east is a link to a file that does not exist"):
        site.tile()
