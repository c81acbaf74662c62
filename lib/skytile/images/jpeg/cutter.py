"""Chooses the cheapest way to each window's tile."""

import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.markers import Layout, damaged, read_header
from skytile.images.jpeg.recode import MOST_BLOCKS, recode
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, read_scan
from skytile.images.jpeg.splice import splice
from skytile.images.jpeg.turning import Turn
from skytile.images.tiles import TileImage


def cut_jpeg(data: bytes, windows: Ints, orientation: int, quality: int) -> list[TileImage] | None:
    """One upright JPEG for each window, or None for a kind of JPEG that must be decoded.

    `windows` is (n, 4): x, y, width and height in upright pixels. The whole stream is checked even
    when n is 0, and damage raises BadFileError. `quality` is for windows off the MCU grid.
    """
    if not (source := _open(data)):
        return None
    layout, scan = source
    turn = Turn.of(orientation)
    windows = np.array(windows, np.int64).reshape(-1, 4)
    origins, sizes = windows[:, :2], windows[:, 2:]
    if ((origins < 0) | (sizes < 1) | (sizes > turn.upright(layout.size) - origins)).any():
        raise damaged(f"its {layout.width}x{layout.height} pixels do not hold every window")
    origins += turn.margin(layout)
    mcu_size = turn.upright(layout.mcu_size)
    most_mcus = MOST_BLOCKS // len(layout.owners)
    phases = origins % mcu_size @ (1, mcu_size[0])  # 0 on the grid
    files: dict[int, memoryview] = {}
    for phase in set(phases.tolist()):
        members = np.flatnonzero(phases == phase)
        if not phase and not turn.changes:
            files.update(zip(members.tolist(), splice(layout, scan, windows[members]), strict=True))
            continue
        for some, patch in _patches(windows[members], mcu_size, most_mcus):
            if _count_mcus(patch, mcu_size) > most_mcus:
                return None
            inside = windows[members[some]] - (*patch[:2], 0, 0)
            made = splice(*recode(layout, scan, turn, patch, quality), inside)
            files.update(zip(members[some].tolist(), made, strict=True))
    return [TileImage(files[i], "jpg", not phase) for i, phase in enumerate(phases.tolist())]


def coarse_luma(data: bytes) -> Bytes | None:
    """The grey picture at an eighth of its size, as stored: the mean of each block of luma."""
    if not (source := _open(data)):
        return None
    layout, scan = source
    luma = layout.components[0]
    across, down = luma.sampling
    if layout.is_rgb or (layout.mcu_size != (8 * across, 8 * down)).any():
        return None
    columns, rows = layout.mcus
    by_mcu = scan.dc.reshape(rows, columns, -1)[..., : across * down]
    dc = by_mcu.reshape(rows, columns, down, across).swapaxes(1, 2).reshape(rows * down, -1)
    width, height = -(-layout.size // 8)
    levels = (dc[:height, :width] * np.int32(luma.steps[0]) + 1028) >> 3
    return np.asarray(levels.clip(0, 255), np.uint8)


def _open(data: bytes) -> tuple[Layout, Scan] | None:
    if len(data) > LONGEST_STREAM or not (header := read_header(data)):
        return None
    layout, start = header
    stream = np.frombuffer(memoryview(data).toreadonly()[start:], np.uint8)
    scan = read_scan(layout, stream)
    return (layout, scan) if scan else None


def _count_mcus(windows: Ints, mcu_size: Ints) -> int:
    return int((-(-windows[..., 2:] // mcu_size)).prod(-1).sum())


def _patches(windows: Ints, mcu_size: Ints, most_mcus: int) -> list[tuple[slice, Ints]]:
    """Rectangles to recode, and the windows in each: one around them all, if that is less work."""
    corner = windows[:, :2].min(0)
    around = np.concatenate([corner, (windows[:, :2] + windows[:, 2:]).max(0) - corner])
    if _count_mcus(around, mcu_size) <= min(_count_mcus(windows, mcu_size), most_mcus):
        return [(slice(None), around)]
    return [(slice(i, i + 1), window) for i, window in enumerate(windows)]
