import base64
import json
import shutil

import numpy as np
import pytest

import skytile
from skytile.dataset.prune import prune
from skytile.images import decode
from skytile.report import write_report
from skytile.storage import open_store
from support.flights import SMALL, flight, picture, put, run_job, tree, yolo
from support.pictures import geotiff, mean_error, scene, tiff


def one(boxes, name="train/a", image=None, suffix="jpg"):
    return {
        f"{name}.{suffix}": image or picture(name),
        f"{name}.txt": yolo(boxes),
        "classes.txt": b"cow\ncar\n",
    }


def pixels_of(image):
    return decode(base64.b64decode(image["src"].partition(",")[2]))


def test_sizes_and_classes_are_those_of_the_labels(report):
    files = one([(0, 0, 0, 10, 20), (0, 40, 0, 70, 40)]) | one([(1, 0, 0, 50, 90)], "val/b")
    page = report(files)
    text = page.text("objects").replace("\u00d7", "x")
    assert "median 30 x 40 px" in text
    assert "cow 2 0 20 x 30 car 0 1 50 x 90" in text
    assert sum(dots["d"].count("M") for dots in page.find("objects", "path", "dots")) == 3
    assert "test is empty" in page.text("summary")


def test_the_advice_is_the_dry_run_s(report, tmp_path):
    files = flight("north", 3) | one([(0, 0, 0, 99, 99)], "north/bad", b"no image")
    page = report(files | one([(1, 0, 0, 80, 80)], "north/large"), drop_class="car")
    advice = skytile.tile(tmp_path / "source", tmp_path / "dest", dry_run=True).advice
    assert advice.large_px < 80
    assert str(advice) in page.text("objects")


def test_boxes_outlines_and_ignored_pieces_are_drawn_where_they_are(report):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 320, "height": 240}],
        "categories": [{"id": 1, "name": "cow"}],
        "annotations": [
            {"image_id": 1, "category_id": 1} | each
            for each in [
                {"bbox": [10, 20, 30, 40], "segmentation": [[10, 20, 40, 20, 25, 60]]},
                {"bbox": [50, 5, 8, 9], "iscrowd": 1},
            ]
        ],
    }
    page = report({"a.jpg": picture(0), "labels.json": json.dumps(coco).encode()}, background=0)
    drawn = {path["class"].split()[0]: path["d"] for path in page.find("tiles", "path")}
    assert drawn == {
        "box": "M10 20h30v40h-30z",
        "shape": "M10 20 40 20 25 60z",
        "ignored": "M50 5h8v9h-8z",
    }
    assert mean_error(pixels_of(*page.find("tiles", "img")), decode(picture(0))[:128, :128]) < 4
    assert len(page.find("grid", "rect")) == 1
    assert "5 windows not used" in page.text("grid")


def test_what_was_left_out_comes_with_reasons(report):
    files = one([(0, 0, 0, 300, 230), (0, 5, 5, 20, 20)]) | one([], "train/bad", b"no image")
    text = report(files | one([], "train/copy", files["train/a.jpg"])).text("left-out")
    assert "train/a.jpg 1 larger than a tile" in text
    assert "train/bad.jpg train/bad.jpg" in text
    assert "1 source left out as identical" in text


def test_no_loss_is_claimed_only_while_every_label_is_used(report):
    assert "No object was lost" in report(one([(0, 5, 5, 20, 20)])).text("left-out")
    text = report({"train/<b>gone.txt": yolo([(0, 5, 5, 20, 20)])}).text("left-out")
    assert "No object was lost" not in text
    assert "1 file not used train/<b>gone.txt" in text


@pytest.mark.parametrize("settings", [{}, {"format": "parquet", "scales": "0.5"}], ids=str)
@pytest.mark.parametrize("fate", ["gone", "replaced"])
def test_without_source_its_picture_is_made_of_tiles(report, tmp_path, settings, fate):
    before = report(one([(0, 5, 5, 20, 20)]), background="all", **settings)
    shutil.rmtree(tmp_path / "source")
    put(tmp_path / "source", {"train/a.jpg": picture("other")} if fate == "replaced" else {})
    after = report()
    whole, pieced = (pixels_of(*page.find("grid", "img")) for page in (before, after))
    whole = whole[::2, ::2] if "scales" in settings else whole
    assert mean_error(whole, pieced) < 8
    assert ["pieced together" in page.text("grid") for page in (before, after)] == [False, True]


def test_changes_are_counted_and_named(report, tmp_path):
    box = [(0, 5, 5, 20, 20)]
    files = {path: data for name in "abcdf" for path, data in one(box, f"train/{name}").items()}
    assert "first snapshot" in report(files, background=0, split="train=1").text("changes")
    for suffix in ("jpg", "txt"):
        (tmp_path / f"source/train/a.{suffix}").unlink()
    later = one(box, "val/e") | one([*box, (1, 30, 5, 50, 20)], "train/b")
    later |= one([(1, 5, 5, 20, 20)], "train/f")
    text = report(later | one(box, "train/c", b"no image"), quality=90).text("changes")
    for expected in [
        "6 tiles added and 2 removed",
        "--quality went from 95 to 90.",
        "1 source added val/e.jpg",
        "1 source removed train/a.jpg",
        "1 source with more objects train/b.jpg",
        "1 source went from train to set aside train/c.jpg",
        "1 source with corrected labels train/f.jpg",
        "train tiles 5 3 -2",
    ]:
        assert expected in text
    assert "train/d.jpg" not in text

    (tmp_path / "dest/snapshots/000001.json").rename(tmp_path / "kept.json")
    put(tmp_path / "dest", {"snapshots/000001.json": b"{"})
    assert "cannot be compared" in report().text("changes")
    (tmp_path / "kept.json").replace(tmp_path / "dest/snapshots/000001.json")
    prune(open_store(tmp_path / "dest"), keep=1)
    assert "Snapshot 1 has been pruned" in report().text("changes")


@pytest.mark.parametrize(
    ("files", "settings", "section", "expected"),
    [
        pytest.param(flight("a", 1), {}, "map", "No source is geotagged", id="no geotags"),
        pytest.param(
            flight("a", 1, labelled=False),
            {},
            "objects",
            "No source has a labelled",
            id="unlabelled",
        ),
        pytest.param(
            flight("a", 1, labelled=False),
            {"skip_unlabelled": True},
            "tiles",
            "no tiles",
            id="no tiles",
        ),
        pytest.param(
            one([(0, 1, 1, 9, 9)]),
            {"drop_class": "cow"},
            "tiles",
            "no objects",
            id="only background",
        ),
        pytest.param(
            one([(0, 9, 9, 9.4, 9.4), (0, 0, 0, 2, 2)]),
            {},
            "objects",
            "2 objects,",
            id="under a pixel",
        ),
        pytest.param(
            flight("a", 1), {"edge": "pad", "tile": 512}, "grid", "1 train tile", id="padded"
        ),
    ],
)
def test_unusual_datasets_get_a_page(report, files, settings, section, expected):
    assert expected in report(files, **settings).text(section)


@pytest.mark.parametrize(("bands", "dtype"), [(1, "uint16"), (5, "uint16"), (3, "float32")])
def test_deep_pictures_are_shown(report, bands, dtype):
    page = report(one([(0, 5, 5, 20, 20)], image=tiff(scene(320, 240, bands, dtype)), suffix="tif"))
    for image in page.find("tiles", "img") + page.find("grid", "img"):
        assert np.ptp(pixels_of(image)) > 10


def test_a_mosaic_is_on_the_map_and_only_a_part_of_it_in_the_grid(report):
    mosaic = geotiff(scene(3200, 240), tiled=True)
    page = report(one([(0, 300, 5, 304, 20)], image=mosaic, suffix="tif"))
    assert "Only 2688\u00d7240 px from 512, 0" in page.text("grid")
    shown = pixels_of(*page.find("grid", "img"))
    np.testing.assert_allclose(shown[:, 0].mean(0), scene(3200, 240)[:, 512].mean(0), atol=4)
    assert len(page.find("map", "path", "area")) == 1


def test_a_sample_of_many_objects_says_that_it_is_one(report):
    boxes = [(0, x, y, x + 2, y + 2) for x in range(0, 300, 3) for y in range(0, 210, 3)]
    page = report(one(boxes))
    assert "of the 7,000 objects" in page.text("objects")
    assert "300 drawn" in page.text("tiles")
    assert "2,000 of its 7,000 objects" in page.text("grid")


def test_dest_and_out_are_any_location(place, tmp_path, parse):
    skytile.tile(put(tmp_path / "source", flight("a", 2)), f"{place}/dest", **SMALL)
    written = write_report(skytile.open(f"{place}/dest"), f"{place}/pages/a.html")
    page = tree(f"{place}/pages")["a.html"]
    assert written.bytes == len(page)
    assert "sources 2" in parse(page.decode()).text("summary")


def test_no_file_of_the_dataset_can_be_overwritten(report, tmp_path):
    report(flight("a", 1))
    with pytest.raises(skytile.UsageError, match=r"ends in \.html"):
        write_report(skytile.open(tmp_path / "dest"), tmp_path / "dest/README.md")


def test_the_job_gives_the_same_page_for_an_older_snapshot(report, tmp_path):
    report(flight("a", 2))
    first = (tmp_path / "page.html").read_bytes()
    report(flight("b", 2))
    (tmp_path / "source").rename(tmp_path / "moved")
    done = run_job("report", "dest", "--snapshot=1", "--source=moved", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["snapshot"] == 1
    assert (tmp_path / "report.html").read_bytes() == first
