"""A video's frames and their times, from its container alone."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer

from skytile.core.arrays import Ints
from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.limits import within_limits
from skytile.images.video.container import Span, VideoFile, damage_reported, open_container
from skytile.sources.header import VIDEO, Header
from skytile.sources.source import HEAD_BYTES, head_checksum

MAX_FRAMES = 2_000_000
_MAX_BOXES = 100_000
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


@dataclass(frozen=True, slots=True, eq=False)
class VideoIndex:
    size: tuple[int, int]  # upright
    quarter_turns: int  # anticlockwise, that make it so
    time_base: Fraction
    pts: Ints  # of each frame, ascending
    key_pts: Ints  # of each keyframe, ascending; an edit list may hide the first
    sound: int  # how many frames, from the first, the file still holds
    created_at: float | None
    head_checksum: str

    def seconds(self, number: int) -> float:
        return float(int(self.pts[number] - self.pts[0]) * self.time_base)

    def keyframe_pts(self, number: int) -> int:
        """Where decoding must start. For a B-frame that leads its GOP, that is the GOP before."""
        return int(self.key_pts[max(0, self.key_pts.searchsorted(self.pts[number], "right") - 1)])

    def sampled(self, every_s: float) -> list[int]:
        """The sound frame that is nearest to each multiple of the interval."""
        times = (self.pts[: self.sound] - self.pts[0]) * float(self.time_base)
        if len(times) < 2:
            return list(range(len(times)))
        # Each frame is the nearest from halfway after the last until halfway to the next.
        ends = np.append((times[1:] + times[:-1]) / 2, times[-1] + (times[-1] - times[-2]) / 2)
        return np.flatnonzero(np.diff(ends // every_s, prepend=-1)).tolist()

    def check(self, number: int) -> None:
        if number >= len(self.pts):
            raise BadFileError(
                f"the video has no such frame: its last is {len(self.pts) - 1}; "
                "use the video that was labelled"
            )
        if number >= self.sound:
            raise BadFileError(
                f"the video is cut short: it ends at {self.seconds(self.sound):.2f} s, after "
                f"{self.sound:,} of its {len(self.pts):,} frames; copy it again from the original"
            )

    def header(self, number: int) -> Header:
        self.check(number)
        return Header(
            VIDEO,
            *self.size,
            captured_at=self.created_at and self.created_at + self.seconds(number),
            keyframe=int(self.pts.searchsorted(self.keyframe_pts(number))),
        )


def read_index(blob: Blob) -> VideoIndex:
    file = VideoFile(blob)
    media = _media_spans(file)
    with damage_reported(), open_container(file) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        within_limits(Header(VIDEO, max(codec.width, 1), max(codec.height, 1)))
        if stream.frames > MAX_FRAMES:
            raise BadFileError(f"the video is over the limit of {MAX_FRAMES:,} frames; divide it")
        # Only a decoded frame shows the rotation tag, and the size after cropping.
        packet = av.Packet(bytes(next(container.demux(stream))))  # A copy is never hidden.
        frames = stream.decode(packet) + stream.decode(None) if packet.size else []
        first = next(iter(frames), None)
        time_base, created_at = stream.time_base, _created_at(container)
    if first is None or time_base is None:
        raise BadFileError("the video has no frame that can be decoded; copy it again")
    turns = round(first.rotation / 90) % 4
    size = (first.height, first.width) if turns % 2 else (first.width, first.height)

    pts, is_key, is_hidden, end = _packets(file, media).T
    shown = np.sort(pts[is_hidden == 0])
    if not (len(shown) and is_key.any() and np.diff(shown).all()):
        raise BadFileError("the video's frames have no times of their own; encode it again")
    # A frame needs the packets before its own, so none is sound from the first that is missing.
    lost = pts[np.maximum.accumulate(end) > blob.size]
    sound = int(shown.searchsorted(lost.min())) if len(lost) else len(shown)
    head = head_checksum(blob.size, blob.read(0, HEAD_BYTES))
    keys = np.sort(pts[is_key == 1])
    tick_s = Fraction(time_base.numerator, time_base.denominator)
    return VideoIndex(size, turns, tick_s, shown, keys, sound, created_at, head)


def _packets(file: VideoFile, media: list[Span]) -> Ints:
    """(n, 4) in the order of decoding: time, keyframe, hidden by an edit list, last byte."""
    file.size = max([file.size, *(stop for _, stop in media)])
    file.seek(0)
    rows: list[tuple[int, ...]] = []
    with damage_reported(), open_container(file) as container:
        file.hollow = media
        for packet in container.demux(video=0):
            if packet.pts is not None and packet.pos is not None and len(rows) < MAX_FRAMES:
                end = packet.pos + packet.size + packet.is_corrupt
                rows.append((packet.pts, packet.is_keyframe, packet.is_discard, end))
    return np.array(rows, np.int64).reshape(-1, 4)


def _media_spans(file: VideoFile) -> list[Span]:
    """Where the `mdat` boxes say that they lie, which is past the end of a file cut short."""
    spans, kinds, at = [], set[bytes](), 0
    for _ in range(_MAX_BOXES):
        file.seek(at)
        start = file.read(16)
        start += file.read(16 - len(start))
        size, kind, heading = int.from_bytes(start[:4]), start[4:8], 8
        if size == 1:
            size, heading = int.from_bytes(start[8:]), 16
        size = size or file.size - at
        if not at and kind not in _FIRST_BOXES:
            raise BadFileError("the file does not start as an MP4 or MOV does; convert it to one")
        if len(start) < heading or not heading <= size < 2**50:
            break
        if kind == b"mdat":
            spans.append((at + heading, at + size))
        if at + size <= file.size:
            kinds.add(kind)
        at += size
    if b"moov" not in kinds:
        raise BadFileError(
            f"the video is cut short at {file.size:,} bytes, before its index, so no frame can be "
            "found; copy it again, or rebuild the index with a tool such as untrunc"
        )
    file.seek(0)
    return spans


def _created_at(container: InputContainer) -> float | None:
    with suppress(KeyError, ValueError):
        time = datetime.fromisoformat(container.metadata["creation_time"])
        return time.replace(tzinfo=UTC).timestamp() or None
    return None
