"""What `--split-by auto` costs: inside a run, beside the peers, and the draw alone at scale."""

import time

from corpus import flights, real_frames
from harness import best, header, real_data, row, run_cases, tiled
from versus_peers import PEERS, cached, peer_run

from support.leaks import without_metadata
from support.surveys import judge, split, survey


def _timed(name, shots, settled=()):
    began = time.perf_counter()
    drawn, _ = split([shot.source for shot in shots], settled)
    seconds = time.perf_counter() - began
    row(name, seconds, f"{judge(shots, drawn).withheld:.1%}")
    return drawn


def scale():
    header("Geotagged frames, from headers alone", "Seconds", "Withheld")
    _timed("1,000 on one site", survey("a", 25, 40))
    drawn = _timed("10,000 on one site", survey("a", 80, 125))
    _timed("250 more over its corner", survey("new", 10, 25), drawn)
    _timed("10,000 of one hover", survey("hover", 1, 10_000, overlap=(1, 1)))


def _by_image_and_auto(source):
    return [
        best(2, lambda by=by: tiled(cached(source), f"--split-by={by}")).seconds
        for by in ("image", "auto")
    ]


def peers():
    header("Seconds", "By image", "Default", *PEERS, "Lead of the default")
    with flights(list(map(without_metadata, real_frames())), 300) as source:
        ours = _by_image_and_auto(source)
        theirs = [peer_run(peer, cached(source), "jpg").seconds for peer in PEERS]
        row("300 real frames with no GPS", *ours, *theirs, f"{min(theirs) / ours[1]:.1f}x")


def overhead():
    header("Seconds", "By image", "Default")
    row("49 frames of cars", *_by_image_and_auto(real_data() / "cars"))


if __name__ == "__main__":
    run_cases({"peers": peers, "overhead": overhead, "scale": scale})
