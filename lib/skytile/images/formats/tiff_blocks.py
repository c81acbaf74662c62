"""Parts of one TIFF page, read from only the tiles or strips that they touch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TiffPage

from skytile.core.arrays import Ints
from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.damage import damage_reported, damaged
from skytile.images.formats.tiff_pages import unreadable
from skytile.images.pictures import Pixels

MAX_BLOCKS = 4_000_000
REQUEST_BYTES = 16 << 20
GAP_BYTES = 256 << 10  # cheaper to fetch and discard than to ask again
_LEAST_KERNEL_PIXELS = 128 * 128


@dataclass(frozen=True, slots=True)
class Blocks:
    blob: Blob
    page: TiffPage
    size: tuple[int, int]  # of one block
    offsets: Ints  # (planes, down, across)
    lengths: Ints  # 0 for a block that a sparse file leaves out
    raw_rows: bool

    @classmethod
    def of(cls, blob: Blob, page: TiffPage) -> Self:
        planes, _, height, width, samples = page.shaped
        size = (page.tilewidth, page.tilelength) if page.is_tiled else (width, page.rowsperstrip)
        if not all(0 < side < 1 << 32 for side in (*size, planes, height, width, samples)):
            raise damaged("the TIFF's picture or its blocks have no size")
        if page.dtype is None or not isinstance(page.bitspersample, int):
            raise unreadable("type of sample")
        shape = (planes, -(-height // size[1]), -(-width // size[0]))
        if len(page.dataoffsets) > MAX_BLOCKS:
            raise BadFileError(
                f"the TIFF has more than {MAX_BLOCKS:,} blocks; save it with larger tiles"
            )
        if min(len(page.dataoffsets), len(page.databytecounts)) < (count := math.prod(shape)):
            raise damaged("the TIFF lists too few blocks")
        offsets = _whole_numbers(page.dataoffsets[:count]).reshape(shape)
        lengths = _whole_numbers(page.databytecounts[:count]).reshape(shape)
        if (np.minimum(offsets, lengths) < 0).any() or (lengths > blob.size - offsets).any():
            raise damaged("the TIFF's pixels reach past the end of the file")
        if ((offsets == 0) != (lengths == 0)).any() or (not lengths.any() and not page.is_tiled):
            raise damaged("the TIFF does not say where its pixels are")
        raw_rows = (
            page.compression == COMPRESSION.NONE
            and page.photometric != PHOTOMETRIC.YCBCR
            and page.bitspersample == 8 * np.dtype(page.dtype).itemsize
            and (page.predictor, page.fillorder, page.is_tiled) == (1, 1, False)
            and bool(lengths.max() > REQUEST_BYTES)
        )
        if raw_rows:  # many programs write one strip, however large the picture
            row_bytes = width * samples * page.bitspersample // 8
            strip, row = np.divmod(np.arange(height), size[1])
            if (lengths[:, strip, 0] < (row + 1) * row_bytes).any():
                raise damaged("a strip of the TIFF is too short")
            offsets = offsets[:, strip] + row[:, None] * row_bytes
            size, lengths = (width, 1), np.full_like(offsets, row_bytes)
        return cls(blob, page, size, offsets, lengths, raw_rows)

    @property
    def decoded_bytes(self) -> int:
        """Of one block."""
        return (
            self.size[0] * self.size[1] * self.page.shaped[4] * np.dtype(self.page.dtype).itemsize
        )

    @property
    def _is_plain_lzw(self) -> bool:
        """Decoded whole, that is at least twice as fast as block by block."""
        page = self.page
        return (
            (page.index, page.compression, page.shaped[0]) == (0, COMPRESSION.LZW, 1)
            and page.dtype in (np.uint8, np.uint16)
            and page.bitspersample in (8, 16)
            and bool(self.lengths.all())
        )

    def read(self, xyxy: Ints, fill: float) -> list[Pixels]:
        """(height, width, samples) for each box. A block is decoded once, however many need it."""
        boxes = xyxy.tolist()
        if boxes == [[0, 0, self.page.imagewidth, self.page.imagelength]] and self._is_plain_lzw:
            return [self._decode_whole()]
        samples = self.page.samplesperpixel
        parts = [np.empty((y1 - y0, x1 - x0, samples), self.page.dtype) for x0, y0, x1, y1 in boxes]
        width, height = self.size
        planes, down, across = self.offsets.shape
        users: dict[int, list[int]] = {}
        for user, (x0, y0, x1, y1) in enumerate(boxes):
            for row in range(y0 // height, -(-y1 // height)):
                for column in range(x0 // width, -(-x1 // width)):
                    users.setdefault(row * across + column, []).append(user)
        needed = np.add.outer(np.arange(planes) * down * across, np.fromiter(users, np.int64))
        for index, data in self.fetch(needed.ravel()):
            plane, place = divmod(index, down * across)
            top, left = place // across * height, place % across * width
            bands = slice(plane, plane + 1) if planes > 1 else slice(None)
            block = self._decode(data, index) if data else None
            for user in users[place]:
                x0, y0, x1, y1 = boxes[user]
                xa, xb = max(x0, left), min(x1, left + width)
                ya, yb = max(y0, top), min(y1, top + height)
                target = parts[user][ya - y0 : yb - y0, xa - x0 : xb - x0, bands]
                if block is None:
                    target[:] = fill
                    continue
                shared = block[ya - top : yb - top, xa - left : xb - left]
                if shared.shape != target.shape:
                    raise damaged("a block of the TIFF is too small")
                target[:] = shared
        return parts

    def requests(self, indices: Ints) -> list[Ints]:
        """Start, stop and index of the stored blocks, grouped where they lie close together."""
        offsets, lengths = self.offsets.ravel()[indices], self.lengths.ravel()[indices]
        spans = np.column_stack([offsets, offsets + lengths, indices])[lengths > 0]
        spans = spans[np.argsort(spans[:, 0], kind="stable")]
        apart = spans[1:, 0] - spans[:-1, 1] > GAP_BYTES
        full = np.diff(spans[:, 0] // REQUEST_BYTES) > 0
        return np.split(spans, np.flatnonzero(apart | full) + 1) if len(spans) else []

    def fetch(self, indices: Ints) -> Iterator[tuple[int, bytes]]:
        yield from ((index, b"") for index in indices[self.lengths.ravel()[indices] == 0].tolist())
        for run in self.requests(indices):
            first = int(run[0, 0])
            data = self.blob.read(first, int(run[:, 1].max()))
            for start, stop, index in run.tolist():
                yield index, data[start - first : stop - first]

    def _decode_whole(self) -> Pixels:
        data = self.blob.read()
        if (pixels := self._decode_strips(data)) is not None:
            return pixels
        with damage_reported():
            pixels = np.atleast_3d(imagecodecs.tiff_decode(data))
        if (pixels.shape, pixels.dtype) != (self.page.shaped[2:], self.page.dtype):
            raise damaged("the TIFF's tags contradict each other")
        return pixels

    def _decode_strips(self, data: bytes) -> Pixels | None:
        """Faster than libtiff. None for a small, unusual or damaged file, which is left to that."""
        page = self.page
        height, width, samples = page.shaped[2:]
        if (
            height * width < _LEAST_KERNEL_PIXELS
            or page.is_tiled
            or page.fillorder != 1
            or page.predictor not in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
            or page.photometric == PHOTOMETRIC.YCBCR
        ):
            return None
        from skytile.images.formats.lzw import decode_strips

        stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
        rows = np.diff([*range(0, height, self.size[1]), height])
        sizes = rows * width * samples * stored.itemsize
        decoded = decode_strips(data, self.offsets.ravel(), self.lengths.ravel(), sizes)
        if decoded is None:
            return None
        pixels = decoded.view(stored).astype(page.dtype, copy=False).reshape(height, width, samples)
        if page.predictor == PREDICTOR.HORIZONTAL:
            imagecodecs.delta_decode(pixels, axis=1, out=pixels)
        return pixels

    def _decode(self, data: bytes, index: int) -> Pixels:
        page = self.page
        if self.raw_rows:
            stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(1, self.size[0], -1)
        if page.compression == COMPRESSION.JPEG and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise damaged("a JPEG block of the TIFF has no end marker")
        with damage_reported():
            block, *_ = page.decode(
                data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader
            )
        return np.asarray(block)[0]  # type: ignore[no-any-return]


def _whole_numbers(values: Sequence[int]) -> Ints:
    numbers = np.asarray(values)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise damaged("the TIFF does not say where its pixels are")
    return numbers.astype(np.int64)
