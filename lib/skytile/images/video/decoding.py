"""Decodes single frames. Decoders stay open, so that frames taken in order are decoded once."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile

import av
import numpy as np

from skytile.core.arrays import Bytes
from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.core.threads import usable_cores
from skytile.images.video.container import VideoFile, damage_reported, open_container
from skytile.images.video.index import VideoIndex

_FRAMES_KEPT = 4  # since threads ask for neighbours a little out of order
_MOST_DECODERS = 4  # each holds about 100 MB of a 4K video


class _Decoder:
    def __init__(self, video: Blob) -> None:
        self.video = video
        self.keyframe: int | None = None  # the pts of the GOP that it was last given
        self.is_busy = False
        self._container: av.container.InputContainer | None = None
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._recent: deque[av.VideoFrame] = deque(maxlen=_FRAMES_KEPT)
        self._needed_from = 0  # a pts

    def close(self) -> None:
        self._frames = iter(())
        self._recent.clear()
        if self._container:
            self._container.close()
        self._container = None

    def frame(self, index: VideoIndex, number: int) -> av.VideoFrame:
        pts, keyframe = int(index.pts[number]), index.keyframe_pts(number)
        if found := next((each for each in self._recent if each.pts == pts), None):
            return found
        last = self._recent[-1].pts if self._recent else None
        self._needed_from = int(index.pts[max(0, number - _FRAMES_KEPT)])
        before_keyframe = index.pts[max(0, int(index.pts.searchsorted(keyframe)) - 1)]
        if last is None or not before_keyframe <= last < pts:
            self._recent.clear()
            self._frames = self._from_keyframe(keyframe)
        for each in self._frames:
            if each.is_corrupt:
                break
            self._recent.append(each)
            if each.pts == pts and (each.width * each.height == index.size[0] * index.size[1]):
                return each
            if each.pts is None or each.pts >= pts:
                break
        raise BadFileError("the video is damaged at this frame; copy it again from the original")

    def _from_keyframe(self, keyframe: int) -> Iterator[av.VideoFrame]:
        container = self._container = self._container or open_container(VideoFile(self.video))
        stream = container.streams.video[0]
        codec = stream.codec_context
        if not codec.is_open:
            codec.thread_count = 1  # GOPs are the unit of parallel work.
            # H.264 flags a frame whose damage it conceals, and takes an open GOP for an error.
            codec.options = {} if codec.name == "h264" else {"err_detect": "explode"}
        container.seek(keyframe, stream=stream)
        packets = container.demux(stream)
        if (first := next(packets)).pts is None or first.pts > keyframe:
            container.seek(-(2**40), stream=stream)
            first = next(packets := container.demux(stream))
        for packet in dropwhile(lambda each: each.pts != keyframe, chain([first], packets)):
            if packet.is_corrupt:  # The file ends within it.
                yield from codec.decode(None)
                return
            # H.265 may refer to a "non-reference" frame from another layer.
            may_skip = codec.name == "h264" and (packet.pts or 0) < self._needed_from
            codec.skip_frame = "NONREF" if may_skip else "DEFAULT"
            yield from codec.decode(packet if packet.size else None)


_decoders: list[_Decoder] = []  # the most recently used last
_changed = threading.Condition()


def decode_frame(video: Blob, index: VideoIndex, number: int) -> Bytes:
    """Upright RGB."""
    index.check(number)
    with damage_reported(), _decoder_for(video, index.keyframe_pts(number)) as decoder:
        frame = decoder.frame(index, number)
    with damage_reported():
        pixels = av.video.reformatter.VideoReformatter().reformat(frame, format="rgb24", threads=1)
    return np.rot90(pixels.to_ndarray(), index.quarter_turns).astype(np.uint8, copy=False)


@contextmanager
def _decoder_for(video: Blob, keyframe: int) -> Iterator[_Decoder]:
    with _changed:
        decoder = _changed.wait_for(lambda: _choose(video, keyframe))
        assert decoder
        decoder.is_busy, decoder.keyframe = True, keyframe
    try:
        yield decoder
    except BaseException:
        decoder.close()
        raise
    finally:
        with _changed:
            decoder.is_busy = False
            _decoders.sort(key=lambda each: each is decoder)
            _changed.notify_all()


def _choose(video: Blob, keyframe: int) -> _Decoder | None:
    """One GOP has one decoder, so wait for that. Otherwise take an idle one, or open one."""
    own = [each for each in _decoders if each.video == video]
    if same := next((each for each in own if each.keyframe == keyframe), None):
        return None if same.is_busy else same
    if idle := [each for each in own if not each.is_busy]:
        return idle[0]
    if others := [each for each in _decoders if not each.is_busy]:
        others[0].close()
        _decoders.remove(others[0])
    if len(_decoders) >= max(_MOST_DECODERS, usable_cores()):
        return None
    _decoders.append(_Decoder(video))
    return _decoders[-1]
