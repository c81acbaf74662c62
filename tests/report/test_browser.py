"""The page in a real browser, with names that would be markup if they were not escaped."""

import json
import math
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.pictures import exif, saved

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
CLASS = "</title></svg><script>document.title='run'</script><img src=bait.png>{{ 7 * 7 }}"
FILE = "\"'><img src=bait.png onerror=alert(1)>&amp;"
COLOUR = (200, 0, 200)
GPS = {"GPSLatitudeRef": "N", "GPSLongitudeRef": "E"} | dict.fromkeys(
    ["GPSLatitude", "GPSLongitude"], (50, 0, 0)
)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]


def test_names_stay_text_pictures_load_and_nothing_is_fetched(report, parse, tmp_path):
    def files(flight, size):
        image = saved(Image.new("RGB", size, COLOUR), "JPEG", exif=exif(gps=GPS))
        coco = {
            "images": [
                {"id": i, "file_name": f"{name}.jpg", "width": size[0], "height": size[1]}
                for i, name in enumerate([FILE, "bad"], 1)
            ],
            "categories": [{"id": 1, "name": CLASS + flight}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}],
        }
        return {
            f"{flight}/{FILE}.jpg": image,
            f"{flight}/bad.jpg": flight.encode(),
            f"{flight}/labels.json": json.dumps(coco).encode(),
        }

    report(files(f"{FILE}1", (320, 240)))
    report(files(f"{FILE}2", (320, 248)))
    outputs = [f"--screenshot={tmp_path}/page.png", "--window-size=1000,3600", "--dump-dom"]
    profile = [f"--user-data-dir={tmp_path}/profile", "--enable-logging=stderr"]
    command = [CHROMIUM, *FLAGS, *profile, *outputs, (tmp_path / "page.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120)
    page = parse(done.stdout)

    for section in ("tiles", "objects", "changes"):
        assert CLASS in page.text(section)
    for section in ("tiles", "map", "grid", "left-out", "changes"):
        assert FILE in page.text(section)
    assert not {tag for _, tag, _ in page.elements} & {"script", "iframe", "object", "embed"}
    attributes = [item for *_, each in page.elements for item in each.items()]
    assert not [name for name, _ in attributes if name in ("onerror", "onload")]

    # The page's own policy forbids every request, and the browser logs each one that it blocks.
    assert "default-src 'none'" in page.find("head", "meta")[1]["content"]
    assert "Content Security Policy" not in done.stderr
    links = [value for name, value in attributes if name in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)

    # Only the pictures have this colour. Tiles lie four abreast, and the source below them.
    screen = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), np.int16)
    rows = np.flatnonzero((abs(screen - COLOUR).max(axis=2) < 24).sum(axis=1) > 100)
    bands = np.count_nonzero(np.diff(rows, prepend=0) > 30)
    assert bands == math.ceil(len(page.find("tiles", "img")) / 4) + 1
