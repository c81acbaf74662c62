"""Videos in which each frame shows its own number, and DJI's subtitles for them."""

import tempfile
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np

BITS = 12
X264 = {"preset": "veryfast", "x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}


def numbered(number, size):
    """Its bits are stripes across the top half. Below them is a red half and a blue one."""
    width, height = size
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2] = (number >> np.arange(width) * BITS // width & 1)[:, None] * 255
    pixels[height // 2 :, : width // 2] = 200, 30, 30
    pixels[height // 2 :, width // 2 :] = 30, 30, 200
    return pixels


def number_in(pixels):
    height, width, _ = pixels.shape
    stripes = pixels[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return int((stripes > 128) @ (1 << np.arange(BITS)))


def encode(pictures, *, codec="libx264", options=X264, times=None, turn=0, suffix="mp4", **more):
    """`times` are in 30ths of a second. `turn` is the rotation tag, in degrees anticlockwise."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"v.{suffix}")
        with av.open(path, "w", options=more.get("muxer", {})) as container:
            stream = container.add_stream(codec, 30, options)
            stream.codec_context.pix_fmt = more.get("pix_fmt", "yuv420p")
            stream.codec_context.colorspace = 1  # BT.709, as drones use
            if turn:
                stream.set_display_rotation(turn)
            for number, picture in enumerate(pictures):
                stored = np.ascontiguousarray(np.rot90(picture, -turn // 90))
                if not number:
                    stream.codec_context.height, stream.codec_context.width = stored.shape[:2]
                frame = av.VideoFrame.from_ndarray(stored)
                frame = frame.reformat(format=stream.codec_context.pix_fmt, dst_colorspace="ITU709")
                frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 30)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path.read_bytes()


@cache
def counting(count=40, size=(192, 128), start=0, index_first=False):
    muxer = {"movflags": "faststart"} if index_first else {}
    return encode((numbered(start + n, size) for n in range(count)), muxer=muxer)


def subtitles(texts, seconds=1 / 30):
    def clock(cue):
        ms = int(cue * seconds * 1000)
        return f"00:{ms // 60_000:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    cues = (f"{n + 1}\n{clock(n)} --> {clock(n + 1)}\n{text}\n\n" for n, text in enumerate(texts))
    return "".join(cues).encode()


def mavic_3(height=60, latitude=50.1, zoom=1):
    return (
        '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2024-05-06 07:08:09.250\n'
        f"[iso: 100] [shutter: 1/500.0] [fnum: 2.8] [focal_len: 24.00] [dzoom_ratio: {zoom:.2f}], "
        f"[latitude: {latitude:.6f}] [longitude: -8.200000] [rel_alt: {height:.3f} abs_alt: 512.3] "
        "[gb_yaw: -90.0 gb_pitch: -90.0 gb_roll: 0.0] </font>"
    )
