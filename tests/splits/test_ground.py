"""Surveys of headers alone, judged by their true footprints."""

from dataclasses import replace

import numpy as np
import pytest

import skytile
from skytile.demo import draw_flights
from support.flights import put
from support.surveys import judge, split, survey, without_height

ASKED = {"train": 0.8, "val": 0.1, "test": 0.1}


def sources_of(shots, **fields):
    return [replace(shot.source, **fields) for shot in shots]


def sites(count):
    return [shot for n in range(count) for shot in survey(f"s{n}", 6, 10, at=(2000 * n, 0))]


LARGE = {
    "height and heading": ({}, {}, 0.1),
    "askew, with more overlap": ({"heading": 33, "overlap": (0.8, 0.7)}, {}, 0.25),
    "one tile a frame": ({"size": (400, 300)}, {}, 0.25),
    "no heading": ({"says": lambda tag: replace(tag, heading_deg=None)}, {}, 0.25),
    "the user's footprint": ({"says": without_height}, {"footprint": 101}, 0.25),
    "oblique": ({"pitch": -60}, {}, 0.25),
    "across the date line": ({"home": (-16.8, 179.997)}, {}, 0.25),
    "in the Arctic": ({"home": (79, 12)}, {}, 0.25),
}


@pytest.mark.parametrize(("flown", "settings", "most"), LARGE.values(), ids=LARGE)
def test_a_thousand_frames_are_cut_without_a_leak(flown, settings, most):
    shots = survey("a", 25, 40, **flown)
    verdict = judge(shots, split(sources_of(shots), **settings)[0])
    assert verdict.leak < 1e-3
    assert 0 < verdict.withheld < most
    assert verdict.tiles == pytest.approx(ASKED, abs=0.02)


def test_a_split_by_image_would_leak():
    shots = survey("a", 6, 10)
    assert judge(shots, split(sources_of(shots), split_by="image")[0]).leak > 0.9


def test_ten_more_flights_follow_known_ground():
    shots = survey("a", 25, 40)
    settled, _ = split(sources_of(shots))
    corners = [(0, 0), (600, 0), (700, 600), (-150, 600), (300, 300), (-100, -100), (800, -100)]
    for number, at in enumerate([*corners, (5000, 0), (5100, 100), (9000, 0)]):
        says = (lambda tag: replace(tag, heading_deg=None)) if number % 3 == 2 else None
        flight = survey(f"b{number}", 7, 12, at=at, heading=17 * number, says=says)
        settled += split(sources_of(flight), settled)[0]
        shots += flight
    verdict = judge(shots, settled)
    assert verdict.leak == 0
    assert verdict.withheld <= 0.25
    assert verdict.tiles == pytest.approx(ASKED, abs=0.05)


def test_nothing_moves_when_a_flight_grows():
    shots = survey("a", 12, 16, size=(1400, 1000))
    first, _ = split(sources_of(shots[:128]))
    assert {"buffer", "tiled"} == {source.status for source in first}
    second, _ = split(first + sources_of(shots[128:]), seed=5)
    for before, after in zip(first, second, strict=False):
        assert (after.split, after.status, after.zones) == (
            before.split,
            before.status,
            before.zones,
        )
    assert judge(shots, second).leak == 0


def test_many_sites_go_whole_and_a_second_visit_follows():
    shots = sites(10)
    sources, remarks = split(sources_of(shots))
    verdict = judge(shots, sources)
    assert (verdict.withheld, verdict.sources, remarks) == (0, ASKED, [])
    for source in sources[::60]:
        visit = survey("later", 3, 5, at=(2000 * int(source.flight[1:]) - 90, 0))
        again, _ = split(sources_of(visit), sources)
        assert {(each.split, each.zones, each.status) for each in again} == {
            (source.split, None, "tiled")
        }


@pytest.mark.parametrize("count", [2, 3, 5])
def test_few_sites_are_cut(count):
    shots = sites(count)
    verdict = judge(shots, split(sources_of(shots))[0])
    assert verdict.leak == 0
    assert verdict.tiles == pytest.approx(ASKED, abs=0.03)


def test_a_split_of_a_few_strays_is_filled_by_a_cut():
    strays = [shot for n in (1, 2) for shot in survey(f"s{n}", 1, 1, at=(3000 * n, 0))]
    shots = survey("a", 10, 14, says=lambda tag: replace(tag, heading_deg=None)) + strays
    verdict = judge(shots, split(sources_of(shots))[0])
    assert verdict.leak == 0
    assert verdict.tiles["val"] == pytest.approx(0.1, abs=0.03)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    put(folder, draw_flights())
    return folder


@pytest.mark.parametrize("tile", [256, 320, 416, 512, 640, 1024])
def test_no_cut_is_made_that_withholds_more_than_it_puts_right(demo, tmp_path, tile):
    counts = skytile.tile(demo, tmp_path, tile=tile, dry_run=True).counts
    assert [each.sources for each in counts.splits.values()] == [16, 4, 4]
    assert counts.lost == {}


@pytest.mark.parametrize("seed", range(25))
def test_no_small_survey_leaks_or_loses_more_than_half(seed):
    random = np.random.default_rng(seed)
    size = [(400, 300), (2000, 1500), (3000, 4000)][seed % 3]
    lines, frames, heading = random.integers(1, [7, 12, 360]).tolist()
    shots = survey("a", lines, frames, heading=heading, size=size, gps_noise=0.5)
    sources, remarks = split(sources_of(shots), seed=seed)
    verdict = judge(shots, sources)
    assert verdict.leak == 0
    assert verdict.withheld <= 0.5
    assert verdict.tiles["val"] > 0 or verdict.tiles["train"] == 1
    assert (verdict.tiles["train"] == 1) == any(
        "Everything is in train" in each for each in remarks
    )


def test_a_hover_goes_to_train_and_the_summary_says_what_to_do():
    sources, [remark] = split(sources_of(survey("a", 1, 3000, overlap=(1, 1))))
    assert {(source.split, source.status) for source in sources} == {("train", "tiled")}
    assert remark.startswith("Everything is in train: the sources overlap so much")


def test_loose_frames_keep_clear_of_the_users_own_val():
    given, loose = survey("given", 2, 4, at=(100, 100)), survey("loose", 10, 16)
    sources, _ = split(sources_of(given, given_split="val") + sources_of(loose))
    assert {(each.split, each.zones, each.status) for each in sources[:8]} == {
        ("val", None, "tiled")
    }
    assert judge(given + loose, sources).leak == 0


def test_val_and_test_go_where_the_objects_are():
    shots = survey("a", 20, 30)
    sources = [
        source if int(source.path[2:7]) < 150 else replace(source, classes=())
        for source in sources_of(shots)
    ]
    drawn, _ = split(sources)
    total = sum(len(source.classes) for source in sources)
    for name in ("val", "test"):
        assert 0.03 < sum(len(s.classes) for s in drawn if s.split == name) / total < 0.3
