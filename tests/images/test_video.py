"""Every frame that is taken is the one named."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime

import av
import numpy as np
import pytest

from skytile import images
from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError, StorageError
from skytile.images.video import Frame, index_of
from support.videos import X264, counting, encode, mavic_3, number_in, numbered, subtitles

SIZE, COUNT = (192, 128), 40
X265 = {
    "codec": "libx265",
    "options": {"x265-params": "keyint=12:bframes=3:scenecut=0:log-level=none"},
}
UNEVEN = np.cumsum([0, *([1, 1, 5, 2] * 10)]).tolist()
KINDS = {
    "b-frames": {},
    "open gops": {"options": X264 | {"x264-params": X264["x264-params"] + ":open-gop=1"}},
    "no b-frames": {"options": {"x264-params": "keyint=12:bframes=0"}},
    "h.265": X265,
    "h.265 in 10 bits": X265 | {"pix_fmt": "yuv420p10le"},
    "a variable rate": {"times": UNEVEN},
    "a late start": {"times": list(range(50, 90))},
    "mov": {"suffix": "mov"},
    "fragments": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    **{f"turned by {turn}": {"turn": turn} for turn in (90, 180, 270)},
}


def pixels_of(video, number):
    frame = Frame(video, number)
    return images.read_rgb(frame, images.probe(frame))


def made(**kind):
    return MemoryBlob(encode((numbered(number, SIZE) for number in range(COUNT)), **kind))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_frame_in_any_order(kind):
    video = made(**kind)
    order = [*range(COUNT), *random.Random(0).sample(range(COUNT), COUNT)]
    assert [number_in(pixels_of(video, number)) for number in order] == order
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda n: number_in(pixels_of(video, n)), order)) == order
    pixels = pixels_of(video, 7)
    assert pixels.shape == (128, 192, 3)
    assert np.abs(pixels[100, [40, 150]] - np.array([[200, 30, 30], [30, 30, 200]])).max() < 6
    with pytest.raises(BadFileError, match="its last is 39"):
        pixels_of(video, COUNT)


def test_frames_that_an_edit_list_hides_are_not_counted():
    video = made(times=list(range(-5, 35)))
    assert [number_in(pixels_of(video, number)) for number in (20, 0, 34)] == [25, 5, 39]


def test_sampling_goes_by_time():
    assert index_of(made()).sampled(0.5) == [0, 15, 30]
    assert index_of(made(times=UNEVEN)).sampled(0.9) == [0, 12, 24, 36]
    assert index_of(made()).sampled(0.001) == list(range(COUNT))


@dataclass(frozen=True, eq=False)
class Watched:
    data: bytes
    reads: list = field(default_factory=list)
    fails_after: int = 10**6

    @property
    def size(self):
        return len(self.data)

    def read(self, start=0, stop=None):
        if len(self.reads) >= self.fails_after:
            raise StorageError("the bucket is away")
        self.reads.append(len(part := self.data[start:stop]))
        return part


def test_one_frame_of_a_long_video_costs_a_small_part_of_it(monkeypatch):
    monkeypatch.setattr("skytile.images.video.container._AHEAD_BYTES", 1000)
    noise = np.random.default_rng(0).integers(0, 256, (400, 64, 192, 3), np.uint8)
    pictures = (np.vstack([numbered(n, SIZE)[:64], noise[n]]) for n in range(400))
    video = Watched(encode(pictures, options={"preset": "ultrafast", "g": "10", "crf": "10"}))
    assert number_in(pixels_of(video, 305)) == 305
    assert sum(video.reads) < video.size / 8
    for allowed in (0, len(video.reads) // 2, len(video.reads) - 1):
        with pytest.raises(StorageError):
            pixels_of(Watched(video.data, fails_after=allowed), 305)


@pytest.mark.parametrize("lost_bytes", [1, 200, 700, 1100])
def test_a_video_that_is_cut_short_gives_its_sound_frames(lost_bytes):
    video = MemoryBlob(counting(index_first=True)[:-lost_bytes])
    sound = index_of(video).sound
    assert 0 < sound < COUNT
    assert [number_in(pixels_of(video, number)) for number in range(sound)] == list(range(sound))
    with pytest.raises(BadFileError, match=f"ends at {sound / 30:.2f} s, after {sound} of its 40"):
        pixels_of(video, sound)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(lambda: counting()[:-900], "before its index"), (lambda: b"#EXTM3U\n" * 9, "MP4 or MOV")],
)
def test_a_video_that_cannot_be_opened(data, cause):
    with pytest.raises(BadFileError, match=cause):
        index_of(MemoryBlob(data()))


@pytest.mark.parametrize("kind", [{}, X265], ids=["h.264", "h.265"])
def test_damage_is_not_concealed_and_ends_at_the_next_keyframe(kind):
    noise = np.random.default_rng(0).integers(0, 256, (COUNT, 64, 192, 3), np.uint8)
    data = bytearray(
        encode((np.vstack([numbered(n, SIZE)[:64], noise[n]]) for n in range(COUNT)), **kind)
    )
    with av.open(io.BytesIO(data)) as container:
        packet = [each for each in container.demux() if each.is_keyframe][1]
        start, stop = packet.pos + packet.size // 3, packet.pos + packet.size + 99
    data[start:stop] = bytes(stop - start)
    video = MemoryBlob(bytes(data))
    assert number_in(pixels_of(video, 3)) == 3
    with pytest.raises(BadFileError, match="damaged"):
        pixels_of(video, 16)
    assert number_in(pixels_of(video, 38)) == 38


def test_damage_gives_a_frame_or_a_message():
    chance, messages = random.Random(0), 0
    for _ in range(150):
        video, srt = (bytearray(each) for each in (counting(), subtitles([mavic_3()] * 2)))
        for data in (video, srt):
            for _ in range(chance.randint(1, 4)):
                data[chance.randrange(len(data))] = chance.choice(
                    b"\0\1-9.:\x7f" + b"\xff" * (data is video)
                )
        frame = Frame(MemoryBlob(bytes(video)), chance.choice([0, 9, 39]), MemoryBlob(bytes(srt)))
        try:
            header = images.probe(frame)
            assert images.read_rgb(frame, header).shape == (header.height, header.width, 3)
        except BadFileError:
            messages += 1
    assert 0 < messages < 150


AT = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC).timestamp()
# Height, pitch, the lens in mm, and the time
SPELLINGS = {
    "mavic 3": (mavic_3(), (60, -90, 24, AT + 0.25)),
    "zoomed": (mavic_3(zoom=2), (60, -90, 48, AT + 0.25)),
    "air 2s": (
        "SrtCnt : 1, DiffTime : 33ms\n2024-05-06 07:08:09,250,114\n[iso : 100] [fnum : 280] "
        "[focal_len : 240] [dzoom_ratio: 20000, delta:0],[latitude: 50.100000] "
        "[longitude: -8.200000] [rel_alt: 60.000 abs_alt: 512.3]",
        (60, None, 48, AT + 0.25),
    ),
    "mavic 2, whose altitude is above the sea": (
        "[focal_len : 280] [latitude : 50.100000] [longtitude : -8.200000] [altitude: 512.3]",
        (None, None, 28, None),
    ),
    "mavic pro": (
        "HOME(-8.1000,50.0000) 2024.05.06 07:08:09\nGPS(-8.2000,50.1000,16) BAROMETER:60.0\n"
        "ISO:100 Shutter:60 EV: Fnum:2.2",
        (60, None, None, AT),
    ),
    "phantom 4 rtk": (
        "F/5.6, SS 400, ISO 100, EV 0, RTK (-8.2000, 50.1000, 15), HOME (-8.1, 50.0, 452.3m), "
        "D 24.30m, H 60.00m, H.S 1.00m/s, V.S 0.00m/s, F.PRY (2.7°, -7.0°, 110.1°), "
        "G.PRY (-80.0°, 0.0°, 110.4°)",
        (60, -80, None, None),
    ),
    "matrice 300": ("GPS(50.1000,-8.2000,0.0M) BAROMETER:60.0M", (60, None, None, None)),
}


@pytest.mark.parametrize(("text", "expected"), SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_subtitles(text, expected, newline):
    srt = MemoryBlob(b"\xef\xbb\xbf" + subtitles([text]).replace(b"\n", newline))
    header = Frame(MemoryBlob(counting()), 0, srt).header
    tag = header.geotag
    assert (tag.latitude, tag.longitude) == (50.1, -8.2)
    # A 3:2 picture is 36 mm wide on film.
    lens = tag.spread and round(36 / tag.spread, 3)
    assert (tag.height_m, tag.pitch_deg, lens, header.captured_at) == expected


def test_each_frame_takes_the_cue_of_its_time():
    video = MemoryBlob(counting())
    each_frame = MemoryBlob(subtitles([mavic_3(10 + n) for n in range(COUNT)]))
    heights = [Frame(video, n, each_frame).header.geotag.height_m for n in range(COUNT)]
    assert heights == list(range(10, 50))
    each_second = MemoryBlob(subtitles([mavic_3(10), mavic_3(20)], seconds=1))
    assert [Frame(video, n, each_second).header.geotag.height_m for n in (29, 30)] == [10, 20]
    assert Frame(video, 39, MemoryBlob(subtitles([mavic_3()]))).header.geotag is None
