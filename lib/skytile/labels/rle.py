"""Turns COCO's run-length masks into outlines, without drawing them."""

import numpy as np

from skytile.core.objects import Outline
from skytile.labels.limits import MAX_MASK_RUNS
from skytile.labels.shapes import outline_of


def mask_outline(counts: str | list[int], size: tuple[int, int]) -> Outline:
    """Trace a mask of `size` (width, height). One that cannot be traced gives no outline."""
    import shapely

    width, height = size
    if len(counts) > 6 * MAX_MASK_RUNS:  # Six letters hold a run of 2**29 pixels.
        return []
    runs = _unpack(counts) if isinstance(counts, str) else counts
    if len(runs) > MAX_MASK_RUNS or min(runs, default=-1) < 0 or sum(runs) != width * height:
        return []
    # Runs go down the columns, and alternate between background and object.
    ends = np.cumsum(runs).tolist()
    strips = [
        (x, max(start - x * height, 0), x + 1, min(end - x * height, height))
        for start, end in zip(ends[0::2], ends[1::2], strict=False)
        if end > start
        for x in range(start // height, (end - 1) // height + 1)
    ]
    if not strips:
        return []
    return outline_of(shapely.union_all(shapely.box(*np.transpose(strips))).simplify(0))


def _unpack(text: str) -> list[int]:
    """Each letter holds five bits. After the third, a run is a change from the last but one."""
    runs: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - 48
        value |= (code & 31) << shift
        shift += 5
        if shift > 64:
            return []
        if not code & 32:  # the run's last letter
            if code & 16:  # its sign
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
