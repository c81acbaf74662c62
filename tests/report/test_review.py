"""`--tiles`, `--flight` and `--class`: paging through chosen tiles."""

import subprocess

import pytest

import skytile
from report.test_browser import CHROMIUM, FLAGS
from support.flights import SMALL, flight, put
from support.training import job, result


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    source = put(folder / "in", flight("north", 7) | flight("south", 3))
    skytile.tile(source, folder / "out", **SMALL, background="all")
    return skytile.open(folder / "out")


@pytest.fixture
def review(data, parse, tmp_path):
    def make(*flags):
        result("report", data.store.url, "--out", tmp_path / "page.html", *flags)
        return parse((tmp_path / "page.html").read_text("utf-8"))

    return make


def keys_on(page):
    return [image["alt"] for image in page.find("tiles", "img")]


def test_as_many_tiles_as_asked_for_come_in_pages_by_source(data, review):
    page = review("--tiles=50")
    assert len(set(keys_on(page))) == 50 < len(data)
    sources = [data[key].record.source for key in keys_on(page)]
    assert sources == sorted(sources)
    ids = [f"#{each['id']}" for each in page.find("tiles", "div", "page")]
    assert ids == sorted({link["href"] for link in page.find("tiles", "a")})
    assert len(ids) == 3


def test_every_tile_of_a_selection_is_shown(data, review):
    page = review("--tiles=500", "--flight=south", "--class=car")
    expected = [t.key for t in data if t.record.flight == "south" and 1 in t.categories]
    assert sorted(keys_on(page)) == sorted(expected) != []
    assert "a selection from snapshot 1" in page.text("head")
    assert "1 car" in page.text("tiles")


def test_an_unknown_flight_is_named(data, tmp_path):
    code, _, error = job("report", data.store.url, "--out", tmp_path / "a.html", "--flight=east")
    assert (code, "the dataset has north, south" in error) == (2, True)


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
@pytest.mark.parametrize(("anchor", "shown"), [("", 1), ("#tiles-2", 2)])
def test_a_browser_shows_one_page_at_a_time(review, tmp_path, anchor, shown):
    review("--tiles=50")
    # The page forbids scripts, so this copy drops its policy to ask what is displayed.
    html = (tmp_path / "page.html").read_text("utf-8").replace("Content-Security-Policy", "")
    shown_ids = "[...document.querySelectorAll('.page')].filter(p => p.offsetHeight).map(p => p.id)"
    probe = f"<script>onload = () => document.title = {shown_ids}</script>"
    (tmp_path / "probe.html").write_text(html + probe, "utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    url = (tmp_path / "probe.html").as_uri() + anchor
    done = subprocess.run([*command, url], capture_output=True, check=True, timeout=120)
    assert f"<title>tiles-{shown}</title>".encode() in done.stdout
