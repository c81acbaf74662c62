"""Counts and positions on drawn herds, and agreement between real frames. It times nothing.

python tests/benchmarks/counting.py [drawn] [harder] [real]
"""

import json
import shutil

import numpy as np
from harness import SCRATCH, header, real_data, row, run_cases

import skytile
from support import herds

SEEDS = range(3)


def counted(name, kind, seeds=SEEDS, **options):
    counts, sightings, misses = [], [], []
    for seed in seeds:
        _, animals = herds.draw_herds(SCRATCH / "in", kind, seed=seed, **options)
        skytile.predict(herds.detect, SCRATCH / "in", SCRATCH / "found.geojson", mode="whole")
        shutil.rmtree(SCRATCH / "in")
        features = json.loads((SCRATCH / "found.geojson").read_text())["features"]
        counts.append(len(features))
        sightings += [feature["properties"]["sightings"] for feature in features]
        if placed := [feature for feature in features if feature["geometry"]]:
            misses.append(f"{np.median(herds.misses_m(placed, animals)):.2f}")
    row(name, f"{np.mean(sightings):.1f}", ", ".join(map(str, counts)), ", ".join(misses) or "-")


def drawn():
    header("Survey", "Sightings of each", "Counted, of 300", "Median error, m")
    for kind in ("nadir", "obliques", "unstated obliques", "no GPS"):
        counted(kind, kind)


def harder():
    header("Survey", "Sightings of each", "Counted, of 300", "Median error, m")
    counted("15% of sightings missed", "nadir", missed=0.15)
    counted("animals move 0.3 m", "nadir", move_m=0.3)
    counted("rows of crops", "nadir", ground="crops")


def real():
    header("Survey", "Pairs of frames", "Stated poses: worst pair, m", "Refined: median", "worst")
    for name in ("brighton_beach",):
        stated, refined = herds.disagreements_m(real_data() / "surveys" / name)
        row(name, len(refined), float(max(stated)), float(np.median(refined)), float(max(refined)))


if __name__ == "__main__":
    run_cases({"drawn": drawn, "harder": harder, "real": real})
