"""Chooses the cheapest way to each window's tile."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.formats.jpeg_segments import with_end_marker
from skytile.images.jpeg.geometry import Turn
from skytile.images.jpeg.layout import Layout, damaged, read_header
from skytile.images.jpeg.patches import Rectangle, group_windows
from skytile.images.jpeg.recode import MOST_BLOCKS, recode
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, read_scan
from skytile.images.jpeg.splice import splice
from skytile.images.tiles import TileImage


def cut_jpeg(data: bytes, windows: Ints, orientation: int, quality: int) -> list[TileImage] | None:
    """One upright JPEG for each window, or None for a kind of JPEG that must be decoded.

    `windows` is (n, 4): x, y, width and height in upright pixels. The whole stream is checked even
    when n is 0, and damage raises BadFileError. `quality` is for windows off the MCU grid.
    """
    if not (header := read_header(data := bytes(data))):
        return None
    layout, start = header
    stored, turn = layout.geometry, Turn.of(orientation)
    size, mcu_size = turn.upright(stored.size), turn.upright(stored.mcu_size)
    windows = np.array(windows, np.int64, order="C").reshape(-1, 4)
    origins, sizes = windows[:, :2], windows[:, 2:]
    if ((origins < 0) | (sizes < 1) | (sizes > size - origins)).any():
        raise damaged(f"its frame of {size[0]}x{size[1]} is not the size that its header gave")
    origins += turn.margin(stored)
    by_phase: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, phase in enumerate((origins % mcu_size).tolist()):
        by_phase[tuple(phase)].append(index)
    # A set of windows is spliced from the source's own scan, or from that of a patch around them.
    groups: list[tuple[Rectangle | None, list[int]]] = []
    for phase, members in by_phase.items():
        if not any(phase) and not turn.changes:
            groups.append((None, members))
        elif patches := group_windows(windows, members, mcu_size, len(stored.owners), MOST_BLOCKS):
            groups += patches
        else:
            return None
    if not (scan := _read(data, layout, start)):
        return None
    on_grid = (origins % mcu_size == 0).all(1).tolist()
    tiles = {}
    for rectangle, members in groups:
        if rectangle:
            inside = windows[members] - (*rectangle[:2], 0, 0)
            files = splice(*recode(layout, scan, turn, rectangle, quality), inside)
        else:
            files = splice(layout, scan, windows[members])
        for index, file in zip(members, files, strict=True):
            tiles[index] = TileImage(file, "jpg", lossless=on_grid[index])
    return [tiles[index] for index in range(len(windows))]


def coarse_luma(data: bytes) -> Bytes | None:
    """The grey picture at an eighth of its size, as stored: the mean of each block of luma."""
    if not (header := read_header(data := bytes(data))):
        return None
    layout, start = header
    stored = layout.geometry
    if layout.is_rgb or (stored.mcu_size != 8 * stored.samplings[0]).any():
        return None
    if (values := _read_dc(data, layout, start)) is None:
        return None
    (columns, rows), (across, down) = stored.mcus, stored.samplings[0]
    by_mcu = values.reshape(rows, columns, -1)
    levels = np.empty((rows * down, columns * across), np.int32)
    for place, (y, x) in enumerate(product(range(down), range(across))):
        levels[y::down, x::across] = by_mcu[..., place]
    levels *= layout.components[0].steps[0]
    levels += 4 + 128 * 8
    levels >>= 3
    width, height = -(-stored.size // 8)
    return np.asarray(levels[:height, :width].clip(0, 255), np.uint8)


def _read_dc(data: bytes, layout: Layout, start: int) -> NDArray[Any] | None:
    if layout.progressive:
        from skytile.images.jpeg.progressive import dc_values

        return dc_values(with_end_marker(data, start), layout)
    scan = _read(data, layout, start)
    return scan.dc if scan else None


def _read(data: bytes, layout: Layout, start: int) -> Scan | None:
    if len(data) > LONGEST_STREAM:
        return None
    data = with_end_marker(data, start)
    if layout.progressive:
        from skytile.images.jpeg.progressive import merge_scans

        return merge_scans(data, layout)
    return read_scan(layout, np.frombuffer(data, np.uint8, offset=start))
