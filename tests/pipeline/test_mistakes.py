"""A new user's usual mistakes: each is refused or remarked on, and the advice works."""

from pathlib import Path

import pytest

import skytile
from skytile.storage import open_store
from support.flights import SMALL, flight, picture, put, yolo

RAYS_COPY = "session/runtime_resources/working_dir_files/_ray_pkg_0123"
WRONG_SOURCES = {
    "demo": "`demo:` with its colon",
    "cars/*.jpg": "name the folder",
    "cars.zip": "cars.zip holds no images; unpack cars.zip first",
    "downloads": "unpack a.tar.gz first",
    "flight.MP4": "--video-every 1s",
    "photo.heic": "convert them",
    "cars/000.txt": "cars/000.txt holds no images",
    "cars/._000.jpg": "_000.jpg holds no images",
    "notes.md": "notes.md is a file; name a folder",
    "crs": "spelling, and that its disk is mounted",
    f"{RAYS_COPY}/cars": "give an absolute path or a bucket",
    "s3:/raw/flights": "write s3://$",
    Path("s3://raw/flights"): "write s3://, in a str",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    others = "cars.zip downloads/a.tar.gz flight.MP4 photo.heic notes.md cars/._000.jpg"
    monkeypatch.chdir(put(tmp_path, flight("cars", 2) | dict.fromkeys(others.split(), b"x")))
    return tmp_path


@pytest.mark.parametrize(("source", "advice"), WRONG_SOURCES.items(), ids=map(repr, WRONG_SOURCES))
def test_a_wrong_source(folder, source, advice):
    with pytest.raises(skytile.SkytileError, match=advice):
        skytile.tile(source, "out")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("labels", "advice"),
    [("cars.zip", "unpack cars.zip"), ("cars/*.txt", "name the folder"), ("lables", "spelling")],
)
def test_wrong_labels(folder, labels, advice):
    with pytest.raises(skytile.SkytileError, match=f"--labels .*{advice}"):
        skytile.tile("cars", "out", labels=labels)


def test_a_misspelt_prefix_is_not_put_down_to_a_mount(s3):
    bucket = put(s3.new_bucket(), flight("flights", 1))
    with pytest.raises(skytile.SkytileError, match=r"is empty; check its spelling$"):
        skytile.tile(f"{bucket}/flihgts", f"{bucket}/out")


def test_source_and_dest_swapped(site):
    site.tile()
    with pytest.raises(skytile.SkytileError, match=r"skytile dataset .* SOURCE and DEST swapped"):
        skytile.tile(site.dest, site.source)


def test_a_new_flight_given_as_source(site, tmp_path):
    site.tile()
    july = put(tmp_path / "july", flight("east", 2))
    with pytest.raises(skytile.SkytileError, match=f"SOURCE is {site.source}: to add a flight"):
        skytile.tile(july, site.dest)


def test_nothing_is_written_to_rays_copy_of_the_working_folder(site, tmp_path):
    site.dest = tmp_path / RAYS_COPY / "out"
    store = open_store(site.dest)
    for write in (site.tile, lambda: store.write("a", b""), lambda: store.create("a", b"")):
        with pytest.raises(skytile.UsageError, match="absolute path or a bucket"):
            write()
    assert (site.reads, store.list()) == ([], {})
    assert site.tile(dry_run=True).sources == 20


def test_the_demo_may_go_to_rays_copy_of_the_working_folder(tmp_path):
    dest = tmp_path / RAYS_COPY / "out"
    assert skytile.tile("demo:", dest).tiles == len(skytile.open(dest)) > 0


def test_images_without_their_labels_folder(tmp_path):
    put(tmp_path / "in", {"images/a.jpg": picture(1), "labels/a.txt": yolo([(0, 1, 1, 9, 9)])})
    for _ in ("the first run", "an idle one"):
        [remark] = skytile.tile(tmp_path / "in/images", tmp_path / "out", split="train=1").remarks
        assert remark.startswith("No labels were found")
    outcome = skytile.tile(tmp_path / "in", tmp_path / "out")
    assert (outcome.counts.objects, outcome.remarks) == (1, [])


def add_flight_without_a_list(site):
    site.put({"east/a.jpg": picture(1), "east/a.txt": yolo([(0, 1, 1, 9, 9), (1, 20, 1, 29, 9)])})


@pytest.mark.parametrize("fix", ["a list", "renaming"])
def test_numbered_classes_beside_named_ones(site, fix):
    site.tile(split="train=1")
    add_flight_without_a_list(site)
    for _ in ("the first run", "an idle one"):
        [remark] = site.tile().remarks
        assert remark.startswith("Classes in east have numbers for names (0, 1)")
        assert remark.endswith("--rename 0=cow.")
    if fix == "a list":
        site.put({"east/classes.txt": b"cow\ncar\n"})
    else:
        assert site.tile(rename="0=cow").remarks[0].endswith("--rename 1=car.")
        site.tile(rename="0=cow,1=car")
    assert site.tile().remarks == []


def test_a_list_may_call_a_class_by_a_number(site):
    add_flight_without_a_list(site)
    site.put({"east/classes.txt": b"747\ncow\n"})
    assert site.tile().remarks == []


EDGES = {
    "off the grid": ((320, 250), "JPEG", {}, True),
    "on the grid": ((320, 240), "JPEG", {}, False),
    "PNG": ((320, 250), "PNG", {}, False),
    "made JPEG": ((320, 250), "PNG", {"codec": "jpeg"}, False),
    "resized": ((320, 250), "JPEG", {"scales": 0.5}, False),
}


@pytest.mark.parametrize(("size", "kind", "settings", "hinted"), EDGES.values(), ids=EDGES)
def test_snap_is_suggested_only_where_it_helps(tmp_path, size, kind, settings, hinted):
    source = put(tmp_path / "in", {f"a.{kind}": picture(1, size, kind)})
    outcome = skytile.tile(source, tmp_path / "out", **SMALL, **settings)
    assert ("--edge snap" in " ".join(outcome.remarks)) == hinted
    if hinted:
        snapped = skytile.tile(source, tmp_path / "out", edge="snap")
        assert outcome.counts.lossless < snapped.counts.lossless == snapped.tiles


def test_a_changed_recipe_and_classes_without_names_are_pointed_out(tmp_path):
    places = (
        put(tmp_path / "in", {"a.jpg": picture(0), "a.txt": b"0 .5 .5 .1 .1"}),
        tmp_path / "out",
    )
    assert "put a classes.txt in SOURCE" in " ".join(skytile.tile(*places).remarks)
    assert "Settings have changed (tile)" in " ".join(skytile.tile(*places, tile=96).remarks)
    assert "Settings have changed" not in " ".join(skytile.tile(*places).remarks)
