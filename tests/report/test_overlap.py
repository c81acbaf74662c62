import re

import numpy as np
import pytest
from PIL import Image

import skytile
from skytile.overlap.graph import Graph
from skytile.report.overlap_graph import draw_graph
from skytile.sources.header import Header
from skytile.sources.source import Source
from support.drawn import draw
from support.flights import flight
from support.leaks import TrueGeometry, judge
from support.pictures import saved

AUTO = {"split_by": "auto", "tile": 64, "overlap": 0.2, "background": "all", "shard_size": "9MB"}


def drawn(kind, tmp_path, frames=48):
    return draw(kind, tmp_path / "source", frames=frames, size=(400, 300), ground="generated")


def points_of(path):
    return np.array(re.findall(r"[-\d.]+", path.replace("h0", "")), float).reshape(-1, 2) @ [1, 1j]


def test_a_survey_with_no_gps_is_drawn_as_it_was_flown(report, tmp_path):
    survey = drawn("no_gps", tmp_path)
    page = report({}, **AUTO)
    html = (tmp_path / "page.html").read_text()
    dots = re.findall(r'class="dot node" d="([^"]*)"><title>([^<]*)', html)
    assert len(dots) > 0.9 * len(survey.shots)
    shown = np.concatenate([points_of(path) for path, _ in dots])
    # The page's y runs down, and a mirror image would not fit.
    truth = np.array([survey.shots[name].camera.at @ [1, -1j] for _, name in dots])
    shown, truth = shown - shown.mean(), truth - truth.mean()
    misses_m = abs(shown * np.vdot(shown, truth) / np.vdot(shown, shown) - truth)
    assert np.median(misses_m) < 4

    data = skytile.open(tmp_path / "dest")
    share = judge(data, TrueGeometry(survey)).withheld
    lost = sum(data.snapshot.counts.lost.values())
    text = page.text("overlap")
    assert "of val is also in train 0%" in text
    assert f"windows withheld {round(share * 48 * 48):,} objects withheld {lost}" in text
    assert min(share, lost) > 0
    assert page.find("overlap", "path", "crossing")[0]["d"]


def test_the_leak_of_given_splits_is_stated(report, tmp_path):
    drawn("public_set", tmp_path, frames=24)
    page = report({}, **AUTO)
    assert re.search(
        r"val is also in train 0% of test is also in train (99|100)%", page.text("overlap")
    )
    assert re.search(r"worst leak found (99|100)%", page.text("summary"))
    assert "2 matched pairs in 2 groups" in page.text("overlap")


def test_sources_that_could_not_be_checked_are_named(report, tmp_path):
    drawn("logo", tmp_path, frames=20)
    fog = saved(Image.new("L", (400, 300), 200), "PNG")
    text = report({"photos/<i>fog.png": fog, "photos/<i>fog.txt": b""}, **AUTO).text("overlap")
    assert re.search(r"sources not checked [1-9]", text)
    assert "photos/<i>fog.png" in text


@pytest.mark.parametrize(
    ("settings", "said"), [({}, "was not measured"), ({"split": "train=1"}, "nothing can leak")]
)
def test_nothing_is_claimed_that_was_not_measured(report, settings, said):
    page = report(flight("a", 10), **settings)
    assert said in page.text("overlap")
    assert "leak" not in page.text("summary")


def test_a_ring_of_turning_pictures_closes_and_a_large_graph_is_sampled():
    count, header = 40_000, Header("jpeg", 400, 400)
    turn = np.exp(-2j * np.pi / count)
    shift = 0.5 + 0.5j - turn * (0.8 + 0.5j)
    step = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    rows = np.arange(count)
    graph = Graph(rows, np.roll(rows, -1), np.tile(step, (count, 1, 1)), np.zeros((count, 2)))
    sources = [Source(f"{row}.jpg", "", 1, "", header=header, split="train") for row in rows]
    drawing = draw_graph(graph, sources)
    [(path, _)] = drawing.panels[0].dots["train"]
    assert drawing.is_sampled
    assert len(points_of(path)) == 25_000
    assert abs(points_of(path) - (500 + 375j)) == pytest.approx(315, abs=5)


def test_resolution_by_flight_and_lengths_in_metres(report, tmp_path):
    draw("geotagged", tmp_path / "source/low", frames=2, size=(800, 600), ground="generated")
    text = report({}).text("objects")
    assert re.search(r"low/survey 2 12\.\dcm", text)
    assert "--gsd" not in text
    assert re.search(r"\d [12]\.\d+m ", text)
    draw("geotagged", tmp_path / "source/high", frames=3, size=(400, 300), ground="generated")
    assert re.search(r"factor of 2\.0, .* --gsd 2[45]\.?\d?cm", report({}).text("objects"))
