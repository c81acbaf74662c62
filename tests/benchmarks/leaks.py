"""How much of val and test another split shows, on drawn and real surveys, and what that costs."""

import argparse
import shutil
from itertools import product

from harness import SCRATCH, header, real_data, row, tiled

import skytile
from support.drawn import KINDS, draw
from support.land import GROUNDS
from support.leaks import REAL_SURVEYS, Sift, TrueGeometry, judge, tile_drawn, tile_real

REAL = [name + ending for name in REAL_SURVEYS for ending in ("", "-stripped")]
GROUPS = {"drawn": list(KINDS), "real": REAL}
FOLDER = SCRATCH / "case"


def _judged(case, seed, options):
    settings = {"seed": seed} | dict(each.split("=", 1) for each in options.set)
    if case in KINDS:
        drawing = {"seed": seed, "frames": options.frames, "ground": options.ground}
        survey, data = tile_drawn(case, FOLDER, settings, **drawing)
        return data, judge(data, TrueGeometry(survey))
    frames = real_data() / "surveys" / case.removesuffix("-stripped")
    data = tile_real(frames, FOLDER, settings, seed=seed, metadata=case in REAL_SURVEYS)
    return data, judge(data, Sift(FOLDER / "in"))


def _stated():
    """The worse of the leaks that `tile` itself reports."""
    outcome = skytile.tile(str(FOLDER / "in"), str(FOLDER / "out")).as_dict()
    shares = [share for share in (outcome.get("leaked") or {}).values() if share is not None]
    return f"{max(shares):.1%}" if shares else "none"


def leaks(cases, options):
    leaks = ("Val leaked", "Test leaked", "Stated")
    header("Case", "Seed", "Sources", *leaks, "Withheld", "Val tiles", "Test tiles")
    for case, seed in product(cases, options.seeds):
        data, verdict = _judged(case, seed, options)
        leaked = (f"{share:.1%}" for share in verdict.leaked.values())
        price = (verdict.withheld, verdict.tiles["val"], verdict.tiles["test"])
        row(case, seed, len(data.sources), *leaked, _stated(), *(f"{each:.1%}" for each in price))
        if options.keep:
            shutil.copytree(FOLDER, f"{options.keep}/{case}-{seed}")
        shutil.rmtree(FOLDER)


def scale(kind, counts):
    """On generated ground, of which there is enough for any number of frames."""
    header(f"Frames, {kind}", "Seconds", "Against the first", "Peak MB")
    first = None
    for count in counts:
        draw(kind, FOLDER, frames=count, size=(400, 300), ground="generated")
        run = tiled(FOLDER, "--tile=128")
        first = first or run.seconds
        row(count, run.seconds, run.seconds / first, run.peak_mb)
        shutil.rmtree(FOLDER)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*GROUPS, *KINDS, *REAL]
    add("cases", nargs="*", default=list(GROUPS), help=f"of: {' '.join(names)}")
    add("--seeds", nargs="+", type=int, default=[0])
    add("--frames", type=int, default=120, help="of a drawn survey")
    add("--ground", choices=GROUNDS, help="under drawn surveys; real if SKYTILE_TEST_DATA is set")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of `tile`")
    add("--keep", metavar="FOLDER", help="leave each case's flights and dataset here")
    add("--scale", nargs="+", type=int, metavar="FRAMES", help="time drawn cases at these sizes")
    options = parser.parse_args()
    cases = [case for name in options.cases for case in GROUPS.get(name, [name])]
    if unknown := set(cases) - set(KINDS if options.scale else names):
        parser.error(f"cannot run {', '.join(sorted(unknown))}")
    if options.scale:
        for case in cases:
            scale(case, options.scale)
    else:
        leaks(cases, options)


if __name__ == "__main__":
    main()
