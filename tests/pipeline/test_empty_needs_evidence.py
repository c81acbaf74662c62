"""An image is published as empty only where a file says so."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skytile
from support.flights import SMALL, contents, flight, picture, put, source_rows, yolo
from support.scenes import voc

pytestmark = pytest.mark.slow

BOX = yolo([(0, 5, 5, 25, 25)])
LABELLED = ("train", "val", "test")


def without_labels(site, flight_name, numbers):
    for number in numbers:
        (site.source / f"{flight_name}/{number:03d}.txt").unlink()


def test_images_not_yet_labelled_stay_out_of_every_split(site):
    without_labels(site, "north", range(3, 12))
    outcome = site.tile(strict=True)
    assert [site.splits()[f"north/{i:03d}.jpg"] for i in range(3, 12)] == ["unlabelled"] * 9
    assert any("(9)" in each and "--missing-labels empty" in each for each in outcome.remarks)
    assert "unlabelled" not in site.tile(missing_labels="empty").counts.splits


BESIDE_NO_LABELS = {
    "a sidecar": {"east/000.jpg.xml": b"<metadata><iso>100</iso></metadata>"},
    "a note": {"east/000.txt": b"Windy. Fly this one again."},
    "a class list": {"east/classes.txt": b"cow"},
}


@pytest.mark.parametrize("files", BESIDE_NO_LABELS.values(), ids=BESIDE_NO_LABELS)
def test_a_flight_with_no_labels_is_never_empty(site, files):
    site.put(flight("east", 3, labelled=False) | files)
    outcome = site.tile(missing_labels="empty", strict=True)
    assert outcome.counts.splits["unlabelled"].sources == 3


def test_a_test_folder_with_no_labels(tmp_path):
    files = flight("train/images", 3) | flight("test/images", 2, labelled=False)
    outcome = skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **SMALL)
    assert {name: each.sources for name, each in outcome.counts.splits.items()} == {
        **dict.fromkeys(("train", "val", "test"), 1),  # a lone train folder gives no split
        "unlabelled": 2,
    }


def test_images_that_a_table_leaves_out_can_be_called_empty(tmp_path):
    table = {"cows.csv": b"image,xmin,ymin,xmax,ymax\n000.jpg,5,5,25,25"}
    source = put(tmp_path / "in", {f"{i:03d}.jpg": picture(i) for i in range(3)} | table)
    assert skytile.tile(source, tmp_path / "out", **SMALL).counts.splits["unlabelled"].sources == 2
    assert (
        "unlabelled"
        not in skytile.tile(source, tmp_path / "out", missing_labels="empty").counts.splits
    )


@pytest.mark.parametrize("missing", ["unlabelled", "empty"])
def test_other_bands_of_a_labelled_shot_are_never_empty(tmp_path, missing):
    names = ["20240102030405_0001_W", "20240102030406_0001_T", "20240102030409_0002_W"]
    files = {f"DJI_{name}.JPG": picture(name) for name in names} | {f"DJI_{names[0]}.txt": BOX}
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", missing_labels=missing, **SMALL)
    unlabelled = [row["split"] == "unlabelled" for row in source_rows(tmp_path / "out").values()]
    assert unlabelled == [False, True, missing == "unlabelled"]


def test_a_held_out_split_with_no_object_is_said_to_have_none(tmp_path):
    files = flight("train", 2) | {"val/a.jpg": picture("a"), "val/a.txt": b""}
    outcome = skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **SMALL)
    assert "The split val holds no object, so a score on it means nothing." in outcome.remarks


def test_a_dataset_with_no_object_at_all_is_refused(site):
    site.tile()
    site.put({str(path.relative_to(site.source)): b"" for path in site.source.rglob("0*.txt")})
    with pytest.raises(skytile.SkytileError, match="every label file that was read is empty"):
        site.tile(allow_shrink=True)


@pytest.mark.parametrize("fate", ["emptied", "deleted", "deleted, and taken as empty"])
def test_losing_most_objects_needs_leave(site, fate):
    site.tile(missing_labels="empty" if "taken" in fate else "unlabelled")
    for path in sorted(site.source.rglob("0*.txt"))[1:-1]:
        path.write_bytes(b"") if fate == "emptied" else path.unlink()
    site.put(flight("east", 30))  # which makes up for none of them
    with pytest.raises(
        skytile.SkytileError, match=r"(36 of the dataset's 40|18 of) .*--allow-shrink"
    ):
        site.tile()
    assert site.tile(allow_shrink=True).counts.objects == 4 + 60


def test_a_renamed_flight_loses_no_objects(site):
    site.tile()
    shutil.move(site.source / "north", site.source / "renamed")
    outcome = site.tile()
    assert (outcome.counts.objects, outcome.added, outcome.removed) == (40, ["renamed"], ["north"])


# What may lie beside the image `NAME.jpg`, and whether it says that the image is empty.
COMPANIONS = {
    "{}.txt": [
        (BOX, False),
        (b"", True),
        (b"0 .5 .5 0 0", False),
        (b"a note", False),
        (b"0 9 9 1 1", False),
    ],
    "{}.xml": [(voc([], size=(320, 240)).encode(), True), (b"<metadata/>", False), (b"<", False)],
    "{}.jpg.xml": [(b"<metadata/>", False)],
    "{}.json": [(b'{"shapes": []}', True), (b"{}", False), (b'{"objects": []}', False)],
    "{}_renamed.txt": [(BOX, False), (b"", False)],
    "{}_mask.png": [(picture("mask", kind="PNG"), False)],
}
companions = st.sampled_from(
    [(name, *each) for name, kinds in COMPANIONS.items() for each in kinds]
)
places = st.sampled_from([("n", "n"), ("s/images", "s/labels"), ("val/images", "val/labels")])
# A row of the table, or an entry of the COCO file, may give the image a box, or nothing.
listings = st.sampled_from([None, None, "table", "empty row", "coco", "empty entry"])
trees = st.lists(
    st.tuples(places, st.lists(companions, max_size=2), listings), min_size=1, max_size=6
)


@settings(max_examples=120, derandomize=True, database=None, deadline=None)
@given(trees)
def test_no_image_is_published_as_empty_unless_a_file_says_so(tree):
    files, said_empty = {"z/a.jpg": picture("z"), "z/a.txt": BOX}, set()
    rows, images, boxes = [], [], []
    for number, ((folder, label_folder), beside, listing) in enumerate(tree):
        image = f"{folder}/{number}.jpg"
        files[image] = picture(number)
        own = {f"{label_folder}/{name.format(number)}": rest for name, *rest in beside}
        files |= {path: data for path, (data, _) in own.items()}
        if any(is_empty for _, is_empty in own.values()) or listing in ("empty row", "empty entry"):
            said_empty.add(image)
        if listing in ("table", "empty row"):
            rows.append(f"{image},5,5,25,25" if listing == "table" else image)
        elif listing:
            images.append({"id": number, "file_name": image})
            if listing == "coco":
                boxes.append({"image_id": number, "category_id": 0, "bbox": [5, 5, 20, 20]})
    if rows:
        files["cows.csv"] = "\n".join(["image,xmin,ymin,xmax,ymax", *rows]).encode()
    if images:
        files["cows.json"] = json.dumps({"images": images, "annotations": boxes}).encode()
    with tempfile.TemporaryDirectory() as folder:
        dest = Path(folder, "out")
        skytile.tile(put(f"{folder}/in", files), dest, background="all", **SMALL)
        tiles = [record for split, _, record in contents(dest).values() if split in LABELLED]
    with_objects = {record["source"] for record in tiles if record["objects"]["id"]}
    assert {record["source"] for record in tiles} - with_objects <= said_empty
