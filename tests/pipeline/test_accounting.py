"""Every file and every label is used, or is named with the reason."""

import numpy as np
import pytest

import skytile
from skytile.commands.tile_summary import summary
from support.flights import SMALL, picture, put, source_rows, yolo

BOX = yolo([(0, 5, 5, 25, 25)])
NOTHING_LOST = "No object was lost."
LOG = b"image,latitude,longitude,altitude,yaw\n000.jpg,47.1,8.2,120,90\n"


def said(outcome):
    return summary(outcome)[0]


def test_a_clean_run_names_no_file(site):
    site.put({"README.txt": b"1 2 3 4", "north/a.SRT": b"1", "north/000.jgw": b"1", "a.md": b""})
    outcome = site.tile(strict=True)
    assert (outcome.unread_files, NOTHING_LOST in said(outcome)) == (0, True)


HARMLESS = {
    "north/DJI_0001.MP4": (b"x", "has no labelled frame"),
    "north/flight.avi": (b"x", "convert them to MP4"),
    "north/000.dng": (b"x", "convert them"),
    "north/photos.zip": (b"x", "unpack"),
    "north/path.kml": (b"x", ".kml files are not read"),
    "north/flight.csv": (LOG, "holds no labels"),
    "logs/test_flight.csv": ("time,°C\n1,2".encode("latin-1"), "holds no labels"),
    "north/positions.txt": (LOG.replace(b",", b" "), "holds no labels"),
    "north/geo.txt": (b"EPSG:4326\n000.jpg 8.2 47.1 120 0 0 0", "holds no labels"),
    "north/DJIFlightRecord_2026-06-01.txt": (b"\x29\x03\xff\0\x91", "holds no labels"),
    "north/000.json": (b'{"iso": 100}', "holds no labels"),
}


@pytest.mark.parametrize("path", HARMLESS)
def test_a_file_that_holds_no_labels_is_named_and_fails_nothing(site, path):
    data, reason = HARMLESS[path]
    site.put({path: data})
    for _ in ("the first run", "an idle one"):
        outcome = site.tile(strict=True)
        [line] = [line for line in said(outcome).splitlines() if path in line]
        assert (reason in line, outcome.unread_files) == (True, 1)
        assert NOTHING_LOST in said(outcome)


UNUSED_LABELS = {
    "north/099.txt": (BOX, "no image of its name"),
    "west/000.txt": (BOX, "no image of its name"),
    "north/cows.txt": (b"image,x1,y1,x2,y2\n000,1,1,9,9\n001,1,1,9,9", "as annotations.txt"),
    "exports/all.csv": (b"image,x1,y1,x2,y2\n000,1,1,9,9\n001,1,1,9,9", "name it with --labels"),
    "north/more.csv": (b"image,x1,y1,x2,y2\nmay/gone.jpg,1,1,9,9", "were not found"),
    "north/truth.mat": (b"x", ".mat files are not read"),
    "north/labels.zip": (b"x", "unpack"),
    "north/000.json": (b'{"objects": []}', "no label format that is read"),
    "north/masks/000.png": (picture(0, kind="PNG"), "label mask"),
}


@pytest.mark.parametrize("path", UNUSED_LABELS)
def test_labels_that_go_unused_are_named_and_fail_a_strict_run(site, path):
    data, reason = UNUSED_LABELS[path]
    site.put({path: data})
    for _ in ("the first run", "an idle one"):
        with pytest.raises(skytile.SkytileError, match=f"(?s)--strict.*{path}.*{reason}"):
            site.tile(strict=True)
        outcome = site.tile()
        assert (outcome.unread_files, outcome.set_aside, outcome.sources) == (1, 0, 20)
        assert path in said(outcome)
        assert NOTHING_LOST not in said(outcome)
    (site.source / path).unlink()
    assert site.tile(strict=True).unread_files == 0


def test_many_labels_with_no_image_are_all_counted_and_few_are_read(site):
    site.put({f"west/{i:03d}.txt": BOX for i in range(200)})
    assert site.tile().unread_files == 200
    assert sum(path.startswith("west") for path in site.reads) == 20


def test_one_image_as_source_has_no_unused_labels(site):
    assert skytile.tile(site.source / "north/001.jpg", site.dest, strict=True).unread_files == 0


FAULTY_ROWS = {
    "backward": (b"0 .5 .5 -.1 .1", "end before they start"),
    "no area": (b"0 .5 .5 0 .1", "no area"),
    "outside": (b"0 1.5 .5 .1 .1", "outside the image"),
}


@pytest.mark.parametrize(("row", "reason"), FAULTY_ROWS.values(), ids=FAULTY_ROWS)
def test_a_label_that_gives_no_object_is_counted_as_lost(site, row, reason):
    site.put({"north/003.txt": BOX * 2 + row})
    outcome = site.tile()
    assert (outcome.lost_objects, outcome.counts.objects, outcome.set_aside) == (1, 41, 0)
    assert reason in said(outcome)
    assert NOTHING_LOST not in said(outcome)
    assert ("north/003.txt:3: the box" in said(outcome)) == ("before" in reason)


def test_the_objects_of_a_damaged_image_are_counted_as_lost(site):
    site.put({"north/003.jpg": picture("north3")[:2000]})
    assert site.tile().counts.lost == {"in images that were set aside": 2}


def test_nothing_is_claimed_of_labels_that_could_not_be_read(site):
    site.put({"north/003.txt": b"0 .5 .5"})
    assert NOTHING_LOST not in said(site.tile())


def rows(shapes):
    return "\n".join(
        f"0 {' '.join(f'{v:.6f}' for v in np.ravel(each))}" for each in shapes
    ).encode()


def poses(seed, count):
    random = np.random.default_rng(seed)
    centre, size = random.uniform(0.3, 0.7, (2, 2))
    return [centre, size * 0.8, *(centre + size * random.uniform(-0.4, 0.4, (count, 2)))]


def polygon(centre, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return centre + 0.04 * np.column_stack([np.cos(angles), np.sin(angles)])


def flight_of_rows(tmp_path, labels, **settings):
    files = {"boxes/a.jpg": picture("a"), "boxes/a.txt": BOX}
    for number, text in enumerate(labels):
        files |= {f"n/{number}.jpg": picture(number), f"n/{number}.txt": text}
    skytile.tile(
        put(tmp_path / "in", files), tmp_path / "out", allow_shrink=True, **SMALL | settings
    )
    sources = [each for each in skytile.open(tmp_path / "out").records() if each.flight == "n"]
    return [
        "set aside"
        if not each.labels
        else "box"
        if each.labels.objects.outlines is None
        else "outline"
        for each in sources
    ]


@pytest.mark.parametrize("keypoints", [1, 2, 4, 17])
def test_a_flight_of_poses_is_set_aside_whole_until_it_is_said_to_be_one(tmp_path, keypoints):
    labels = [rows([poses(seed, keypoints)]) for seed in range(30)]
    assert set(flight_of_rows(tmp_path, labels)) == {"set aside"}
    assert "--label-format yolo-pose" in source_rows(tmp_path / "out")["n/0.jpg"]["reason"]
    assert set(flight_of_rows(tmp_path, labels, label_format="yolo-pose")) == {"box"}


PROOFS = {
    "another length": (rows([polygon(0.3, 5)]), rows([polygon(0.3, 7)]), "outline"),
    "no box in the image": (rows([polygon(0.3, 5)]), rows([polygon(0.9, 5)]), "outline"),
    "a visibility of 2": (b"0 .5 .5 .2 .2 .5 .5 1", b"0 .5 .5 .2 .2 .5 .5 2", "box"),
}


@pytest.mark.parametrize(("unclear", "proof", "read_as"), PROOFS.values(), ids=PROOFS)
def test_one_file_settles_its_flight_for_as_long_as_it_is_there(tmp_path, unclear, proof, read_as):
    assert flight_of_rows(tmp_path, [unclear] * 2) == ["set aside"] * 2
    assert flight_of_rows(tmp_path, [unclear, unclear, proof]) == [read_as] * 3
    (tmp_path / "in/n/2.jpg").unlink()
    assert flight_of_rows(tmp_path, [unclear] * 2) == ["set aside"] * 2


def test_an_angle_in_one_file_casts_doubt_on_the_confidences_of_its_flight(tmp_path):
    small, large = b"0 .5 .5 .1 .1 0.7", b"0 .5 .5 .1 .1 1.4"
    assert flight_of_rows(tmp_path, [small]) == ["box"]
    assert flight_of_rows(tmp_path, [small, large]) == ["set aside"] * 2
