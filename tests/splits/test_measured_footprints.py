"""Generated surveys whose headers leave something out, or are wrong, so that pixels must tell."""

from dataclasses import replace

import pytest

from support.surveys import judge, split_files, survey, without_height, write

SMALL = {"size": (400, 300)}
HEADERS = {
    "no height": {"says": without_height},
    "no height, in a wind": {"says": without_height, "sway": 5, "gps_noise": 3},
    "take-off from a cliff": {"says": lambda tag: replace(tag, height_m=30)},
    "camera mounted sideways": {"says": lambda tag: replace(tag, heading_deg=tag.heading_deg + 90)},
    "heading stuck on the way back": {"says": lambda tag: replace(tag, heading_deg=0)},
}


@pytest.mark.parametrize("flown", HEADERS.values(), ids=HEADERS)
def test_pixels_correct_the_headers(tmp_path, flown):
    shots = survey("a", 11, 16, **SMALL, **flown)
    write(shots, tmp_path)
    sources, _ = split_files([shot.source for shot in shots], tmp_path, tile=(64, 64))
    verdict = judge(shots, sources, tile=(64, 64))
    assert verdict.leak < 0.01
    assert verdict.withheld < 0.5
    assert verdict.sources["val"] > 0.05


def test_a_flight_that_cannot_be_measured_stays_whole(tmp_path):
    shots = survey("a", 5, 5, overlap=(-0.5, -0.5), says=without_height, **SMALL)
    write(shots, tmp_path)
    (tmp_path / shots[12].source.path).write_bytes(b"damaged")
    sources, remarks = split_files([shot.source for shot in shots], tmp_path)
    assert {(source.split, source.status) for source in sources} == {("train", "tiled")}
    assert remarks[0].startswith("Kept whole: a.")
    assert "--footprint" in remarks[0]


def test_separate_sites_need_no_pixels(tmp_path):
    shots = [
        shot
        for n in range(10)
        for shot in survey(f"s{n}", 2, 3, at=(2000 * n, 0), says=without_height)
    ]
    # The files do not exist, so that a read would raise.
    sources, remarks = split_files([shot.source for shot in shots], tmp_path)
    assert not remarks
    assert judge(shots, sources).sources == {"train": 0.8, "val": 0.1, "test": 0.1}


def test_a_poor_receiver_does_not_discredit_good_headings(tmp_path):
    shots = survey("a", 10, 16, sway=2, gps_noise=3, **SMALL)
    write(shots, tmp_path)
    sources, _ = split_files([shot.source for shot in shots], tmp_path, tile=(64, 64))
    verdict = judge(shots, sources, tile=(64, 64))
    assert verdict.leak < 0.02
    assert verdict.withheld < 0.25
