"""Chooses the cheapest way to each window's tile."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.encoding import TileImage
from skytile.images.formats.jpeg_segments import with_end_marker
from skytile.images.jpeg.geometry import Orientation
from skytile.images.jpeg.header import JpegHeader, damaged, read_header
from skytile.images.jpeg.regions import Rectangle, group_windows
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, read_scan
from skytile.images.jpeg.splice import splice
from skytile.images.jpeg.transcode import MOST_BLOCKS, transcode


def cut_jpeg(
    data: bytes, windows: Ints, exif_orientation: int, quality: int
) -> list[TileImage] | None:
    """One upright JPEG for each window, or None for a kind of JPEG that must be decoded.

    `windows` is (n, 4): x, y, width and height in upright pixels. The whole stream is checked even
    when n is 0, and damage raises BadFileError. `quality` is for windows off the MCU grid.
    """
    if not (parsed := read_header(data := bytes(data))):
        return None
    header, start = parsed
    stored, orientation = header.geometry, Orientation.of(exif_orientation)
    size, mcu_size = orientation.upright(stored.size), orientation.upright(stored.mcu_size)
    windows = np.array(windows, np.int64, order="C").reshape(-1, 4)
    origins, sizes = windows[:, :2], windows[:, 2:]
    if ((origins < 0) | (sizes < 1) | (sizes > size - origins)).any():
        raise damaged(f"its frame of {size[0]}x{size[1]} is not the size that its header gave")
    origins += orientation.margin(stored)
    by_phase: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, phase in enumerate((origins % mcu_size).tolist()):
        by_phase[tuple(phase)].append(index)
    # A set of windows is spliced from the source's own scan, or from that of a region around them.
    groups: list[tuple[Rectangle | None, list[int]]] = []
    for phase, members in by_phase.items():
        if not any(phase) and not orientation.changes:
            groups.append((None, members))
        elif regions := group_windows(
            windows, members, mcu_size, len(stored.mcu_components), MOST_BLOCKS
        ):
            groups += regions
        else:
            return None
    if not (scan := _read(data, header, start)):
        return None
    on_grid = (origins % mcu_size == 0).all(1).tolist()
    tiles = {}
    for rectangle, members in groups:
        if rectangle:
            inside = windows[members] - (*rectangle[:2], 0, 0)
            files = splice(*transcode(header, scan, orientation, rectangle, quality), inside)
        else:
            files = splice(header, scan, windows[members])
        for index, file in zip(members, files, strict=True):
            tiles[index] = TileImage(file, "jpg", lossless=on_grid[index])
    return [tiles[index] for index in range(len(windows))]


def dc_luma(data: bytes) -> Bytes | None:
    """The grey picture at an eighth of its size, as stored: the mean of each block of luma."""
    if not (parsed := read_header(data := bytes(data))):
        return None
    header, start = parsed
    stored = header.geometry
    if header.is_rgb or (stored.mcu_size != 8 * stored.samplings[0]).any():
        return None
    if (values := _read_dc(data, header, start)) is None:
        return None
    (columns, rows), (across, down) = stored.mcus, stored.samplings[0]
    by_mcu = values.reshape(rows, columns, -1)
    levels = np.empty((rows * down, columns * across), np.int32)
    for place, (y, x) in enumerate(product(range(down), range(across))):
        levels[y::down, x::across] = by_mcu[..., place]
    levels *= header.components[0].quant_table[0]
    levels += 4 + 128 * 8
    levels >>= 3
    width, height = -(-stored.size // 8)
    return np.asarray(levels[:height, :width].clip(0, 255), np.uint8)


def _read_dc(data: bytes, header: JpegHeader, start: int) -> NDArray[Any] | None:
    if header.progressive:
        from skytile.images.jpeg.progressive import dc_values

        return dc_values(with_end_marker(data, start), header)
    scan = _read(data, header, start)
    return scan.dc if scan else None


def _read(data: bytes, header: JpegHeader, start: int) -> Scan | None:
    if len(data) > LONGEST_STREAM:
        return None
    data = with_end_marker(data, start)
    if header.progressive:
        from skytile.images.jpeg.progressive import merge_scans

        return merge_scans(data, header)
    return read_scan(header, np.frombuffer(data, np.uint8, offset=start))
