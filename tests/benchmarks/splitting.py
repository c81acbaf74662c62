"""What drawing splits costs: alone at scale, and inside a run on real frames."""

import time
from dataclasses import replace

from corpus import flights, real_frames
from harness import EVERY_WINDOW, best, header, real_data, row, run_cases, tiled
from PIL import Image

from support.surveys import jpeg, split, survey, tags_of

SOURCES = 100_000


def timed(name, sources, settled=()):
    began = time.perf_counter()
    drawn, _ = split(sources, settled)
    seconds = time.perf_counter() - began
    row(name, seconds, sum(each.status == "buffer" or each.zones is not None for each in drawn))
    return drawn


def frames(*arguments, **options):
    return [shot.source for shot in survey(*arguments, **options)]


def scale():
    header("Geotagged sources, from headers alone", "Seconds", "Withheld whole or in part")
    places = [(n % 20 * 3e3, n // 20 * 3e3) for n in range(SOURCES // 250)]
    sites = [each for at in places for each in frames(str(at), 10, 25, at=at)]
    drawn = timed(f"{SOURCES:,} on {len(places)} sites", sites)
    timed("250 more on a new site", frames("new", 10, 25, at=(-5e3, 0)), drawn)
    site = frames("one", 200, SOURCES // 200)
    site = [replace(each, flight=str(at // 500)) for at, each in enumerate(site)]
    drawn = timed(f"{SOURCES:,} on one site", site)
    border = [each for each, was in zip(site, drawn, strict=True) if was.zones][:250]
    timed("250 more along a border", border, drawn)
    timed("10,000 of one hover", frames("hover", 1, 10_000, overlap=(1, 1)))


def _auto_against_image(name, folder, *flags):
    image, auto = (
        best(2, lambda by=by: tiled(folder, f"--split-by={by}", *flags)).seconds
        for by in ("image", "auto")
    )
    row(name, image, auto, auto / image)


def _as_shot(data, source):
    """A real frame's picture, with a generated geotag in place of its own EXIF and XMP."""
    tagged = jpeg(Image.new("L", (1, 1)), **tags_of(source.header.geotag))
    while data[3] >> 4 == 0xE:
        data = data[:2] + data[4 + int.from_bytes(data[4:6]) :]
    return tagged[: tagged.index(b"\xff\xdb\0\x43")] + data[2:]


def one_survey():
    header("Dry run, seconds", "By image", "Auto", "Ratio")
    [frame] = (real_data() / "frames").glob("caliterra*")
    files = [_as_shot(frame.read_bytes(), source) for source in frames("a", 20, 25)]
    with flights(files, len(files), per_flight=len(files)) as folder:
        _auto_against_image("500 real frames laid out as a survey", folder, "--dry-run")
        row("The whole run", tiled(folder, "--split-by=image", *EVERY_WINDOW).seconds, "", "")


def overhead():
    header("Whole run, seconds", "By image", "Auto", "Ratio")
    _auto_against_image("cars", real_data() / "cars")
    with flights(real_frames(), 500) as folder:
        _auto_against_image("500 real frames", folder, *EVERY_WINDOW)


if __name__ == "__main__":
    run_cases({"scale": scale, "overhead": overhead, "survey": one_survey})
