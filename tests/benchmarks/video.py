"""Sampling a 4K video, beside ffmpeg and then `tile`: python tests/benchmarks/video.py"""

import shutil
import subprocess
import sys

from harness import SCRATCH, header, job, real_data, row, timed

SECONDS, MAX_MB = 12, 1000
# As DJI records: no B-frames. With a keyframe every 2 s, half of the samples are far from one.
CODINGS = {
    "H.264, a keyframe every 30 frames": ("libx264", 30),
    "H.264, every 48 frames": ("libx264", 48),
}


def film(path, codec, gop):
    """A slow pan over a real frame, at about 60 Mbit/s."""
    [still] = real_data().glob("frames/garfield_*")
    pan = f"loop={SECONDS * 30}:1,crop=3840:2160:2*n:3*n,format=yuv420p"
    coding = (
        "-c:v",
        codec,
        "-preset",
        "ultrafast",
        "-coder",
        "1",
        "-deblock",
        "0:0",
        "-b:v",
        "60M",
    )
    ffmpeg(
        "-framerate",
        30,
        "-i",
        still,
        "-vf",
        pan,
        "-frames:v",
        SECONDS * 30,
        *coding,
        "-g",
        gop,
        path,
    )


def ffmpeg(*arguments, run=subprocess.check_call):
    return run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)])


def main():
    header("Video", "`--video-every 1s`, s", "Peak MB", "ffmpeg, s", "Then `tile`, s")
    is_met = True
    for title, coding in CODINGS.items():
        video, stills = SCRATCH / "in/video/v.mp4", SCRATCH / "in/stills"
        for folder in (video.parent, stills):
            folder.mkdir(parents=True)
        film(video, *coding)
        own = job("tile", video.parent, SCRATCH / "in/a", "--video-every=1s")
        every = ("-vf", r"select=not(mod(n\,30))", "-vsync", "vfr", "-q:v", 2)
        extracted = ffmpeg("-i", video, *every, stills / "%06d.jpg", run=timed)
        tiled = job("tile", stills, SCRATCH / "in/b")
        assert own.result["tiles"] == tiled.result["tiles"] > 0
        row(title, own.seconds, round(own.peak_mb), extracted.seconds, tiled.seconds)
        is_met &= own.seconds <= extracted.seconds + tiled.seconds and own.peak_mb < MAX_MB
        shutil.rmtree(SCRATCH / "in")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
