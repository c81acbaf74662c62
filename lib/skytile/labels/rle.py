"""Turns run-length masks into outlines, without drawing them."""

from collections.abc import Iterator

import numpy as np

from skytile.geometry.objects import Outline
from skytile.labels.limits import MAX_MASK_RUNS
from skytile.labels.shapes import outline_of


def mask_outline(counts: str | list[int], size: tuple[int, int]) -> Outline:
    """Trace COCO's mask of `size` (width, height). One that cannot be traced gives no outline."""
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


def row_mask_outline(
    runs: list[int], size: tuple[int, int], origin: tuple[float, float] = (0, 0)
) -> Outline:
    """The same for runs that go along the rows, in a box at `origin`, as CVAT's do."""
    parts = mask_outline(runs, size[::-1])
    return [(np.reshape(part, (-1, 2))[:, ::-1] + origin).ravel().tolist() for part in parts]


def brush_outline(packed: bytes, size: tuple[int, int]) -> tuple[tuple[int, ...], Outline]:
    """The box and the outline of one of Label Studio's brush masks."""
    width, height = size
    edges = [0]
    for start, end in _painted(packed, width * height):
        if len(edges) > 1 and edges[-1] == start:
            edges[-1] = end
        else:
            edges += start, end
    if len(edges) == 1:
        return (0, 0, 0, 1), []
    (top, left), (bottom, right) = (
        np.divmod(edges[1::2], width),
        np.divmod(np.subtract(edges[2::2], 1), width),
    )
    across = (0, width) if (top != bottom).any() else (int(left.min()), int(right.max()) + 1)
    box = across[0], int(top[0]), across[1], int(bottom[-1]) + 1
    return box, row_mask_outline(np.diff([*edges, width * height]).tolist(), size)


def _painted(packed: bytes, pixels: int) -> Iterator[tuple[int, int]]:
    """Spans of pixels. The mask is RGBA, and a bit stream gives its values singly or in runs."""
    at = 0

    def take(bits: int) -> int:
        nonlocal at
        start, at = at, at + bits
        if at > 8 * len(packed):
            raise ValueError("the brush mask is cut short; export it again")
        return int.from_bytes(packed[start // 8 : -(-at // 8)]) >> -at % 8 & (1 << bits) - 1

    if take(32) != 4 * pixels:
        raise ValueError("the brush mask is of another size; use the image that was labelled")
    value_bits = take(5) + 1
    count_bits = [take(4) + 1 for _ in range(4)]
    done = 0
    while done < 4 * pixels:
        is_run = take(1)
        count = min(take(count_bits[take(2)]) + 1, 4 * pixels - done)
        for length in [count] if is_run else [1] * count:
            # Of a pixel's four values, the last is its opacity.
            if take(value_bits) and (done + length) // 4 > done // 4:
                yield done // 4, (done + length) // 4
            done += length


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
