"""JPEG files of every baseline kind, from a plain-loop encoder, and ways to judge their tiles."""

import io
import struct
from collections import Counter
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.fft import dctn

SAMPLINGS = {
    "grey": ((1, 1),),
    "grey marked 2x2": ((2, 2),),
    "444": ((1, 1), (1, 1), (1, 1)),
    "422": ((2, 1), (1, 1), (1, 1)),
    "440": ((1, 2), (1, 1), (1, 1)),
    "420": ((2, 2), (1, 1), (1, 1)),
    "411": ((4, 1), (1, 1), (1, 1)),
    "410": ((4, 2), (1, 1), (1, 1)),
    "3x1": ((3, 1), (1, 1), (1, 1)),
    "422 as 2x2 1x2 1x2": ((2, 2), (1, 2), (1, 2)),
    "uneven chroma": ((2, 2), (2, 1), (1, 1)),
    "coarse luma": ((1, 1), (2, 2), (2, 2)),
}
ZIGZAG = [
    (row, diagonal - row)
    for diagonal in range(15)
    for row in (range(8) if diagonal % 2 else range(7, -1, -1))
    if 0 <= diagonal - row < 8
]
UPRIGHT = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}


@dataclass(frozen=True)
class Style:
    sampling: str = "420"
    restart: int = 0  # MCUs
    # "optimised": short codes for the symbols used. "long": 16 bits for most of them.
    # "crowded": optimised, with no room for more DC codes. "alike": one pair for all components.
    # "separate": a pair for each.
    tables: str = "optimised"
    step: float = 2  # of quantisation, for the DC; higher frequencies get more
    rgb: bool = False

    @property
    def factors(self):
        factors = SAMPLINGS[self.sampling]
        return np.array(factors if len(factors) > 1 else [(1, 1)])

    @property
    def mcu_size(self):
        return 8 * self.factors.max(0)


def scene(rng, width, height, grain=6):
    """RGB pixels with coloured patches, sharp edges and grain, so that any shift shows."""
    patches = rng.integers(30, 226, (height // 11 + 2, width // 13 + 2, 3), np.uint8)
    smooth = np.asarray(Image.fromarray(patches).resize((width, height), Image.Resampling.BILINEAR))
    edges = rng.integers(-25, 26, (height // 5 + 1, width // 7 + 1, 1)).repeat(5, 0).repeat(7, 1)
    noise = rng.normal(0, grain, (height, width, 1))
    return (smooth + edges[:height, :width] + noise).clip(0, 255).astype(np.uint8)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def pillow_jpeg(pixels, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, options.pop("format", "JPEG"), **options)
    return file.getvalue()


def decode(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).astype(int)


def crop(pixels, window):
    x, y, width, height = window
    return pixels[y : y + height, x : x + width]


def inner_error(tile, expected):
    """The largest difference inside the border of 2 px, where chroma is interpolated."""
    pixels = decode(tile)
    assert pixels.shape == expected.shape
    return abs(pixels - expected)[2:-2, 2:-2].max(initial=0)


def psnr(pixels, expected, allowance=0):
    return 10 * np.log10(255**2 / (np.mean((pixels - expected) ** 2) + allowance + 1e-9))


def plain_psnr(expected, **options):
    """What decoding and encoding reaches, were it not spared the rounding of `expected`.

    It starts from the very pixels that it is judged against. The cutter starts from the exact
    values, which differ from those by the rounding of luma, chroma and RGB to whole levels.
    """
    again = decode(pillow_jpeg(expected.astype(np.uint8), **options))
    return psnr(again, expected, allowance=0.25)


def encode(pixels, style, tamper=None):
    """`tamper` may change the symbols: a list for each interval, of (table, symbol, value bits)."""
    count = len(style.factors)
    slots = {"alike": [0, 0, 0], "separate": [0, 1, 2]}.get(style.tables, [0, 1, 1])[:count]
    rows, columns = np.mgrid[:8, :8]
    steps = [
        np.rint(style.step * (1 + c + rows + columns / 2) ** 0.8).clip(1) for c in range(count)
    ]
    intervals = _symbols(_mcus(pixels, style, steps), style.restart, slots)
    if tamper:
        tamper(intervals)
    used = Counter((table, symbol) for symbols in intervals for table, symbol, _ in symbols)
    head, codes = b"\xff\xd8", {}
    if style.rgb:
        head += segment(0xEE, b"Adobe\0\x64\0\0\0\0\0")
    for c, table in enumerate(steps):
        wide, values = int(table.max() > 255), [int(table[at]) for at in ZIGZAG]
        head += segment(0xDB, struct.pack(">B64H" if wide else "65B", 16 * wide + c, *values))
    frame, scan = struct.pack(">BHHB", 8, *pixels.shape[:2], count), bytes([count])
    for c, (across, down) in enumerate(SAMPLINGS[style.sampling]):
        frame += bytes([c + 1, 16 * across + down, c])
        scan += bytes([c + 1, 17 * slots[c]])
    head += segment(0xC1 if style.tables == "separate" or np.max(steps) > 255 else 0xC0, frame)
    for table in sorted({table for table, _ in used}):
        symbols = [symbol for (owner, symbol), _ in used.most_common() if owner == table]
        body, codes[table] = _table(symbols, style.tables, is_dc=table < 16)
        head += segment(0xC4, bytes([table]) + body)
    if style.restart:
        head += segment(0xDD, struct.pack(">H", style.restart))
    stream = b""
    for number, symbols in enumerate(intervals):
        bits = "".join(codes[table][symbol] + value for table, symbol, value in symbols)
        bits += "1" * (-len(bits) % 8)
        stream += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
        stream += bytes([0xFF, 0xD0 + number % 8])
    return head + segment(0xDA, scan + b"\0\x3f\0") + stream[:-1] + b"\xd9"


def _mcus(pixels, style, steps):
    """Each MCU's blocks, as (component, coefficients in zigzag order)."""
    image = Image.fromarray(pixels)
    samples = np.asarray(image if style.rgb else image.convert("YCbCr")) - 128.0
    pad_x, pad_y = -np.array(image.size) % style.mcu_size
    samples = np.pad(samples, ((0, pad_y), (0, pad_x), (0, 0)), "edge")
    columns, rows = samples.shape[1::-1] // style.mcu_size
    planes = []
    for c, (across, down) in enumerate(style.factors):
        shape = rows, down, 8, -1, columns, across, 8, style.mcu_size[0] // (8 * across)
        blocks = samples[..., c].reshape(shape).mean((3, 7)).transpose(0, 3, 1, 4, 2, 5)
        values = np.rint(dctn(blocks, axes=(4, 5), norm="ortho") / steps[c]).astype(int)
        planes.append(values[..., *np.transpose(ZIGZAG)].reshape(rows * columns, -1, 64).tolist())
    return [
        [(c, block) for c, blocks in enumerate(mcu) for block in blocks]
        for mcu in zip(*planes, strict=True)
    ]


def _symbols(mcus, restart, slots):
    def coded(table, zeros, value):
        size = abs(value).bit_length()
        bits = format((value - (value < 0)) % 2**size, f"0{size}b") if size else ""
        return table, 16 * zeros + size, bits

    intervals = []
    for number, mcu in enumerate(mcus):
        if number % (restart or len(mcus)) == 0:
            symbols, last = [], [0, 0, 0]
            intervals.append(symbols)
        for c, (dc, *ac) in mcu:
            symbols.append(coded(slots[c], 0, dc - last[c]))
            last[c], zeros = dc, 0
            for value in ac:
                if value:
                    symbols += [coded(16 + slots[c], 15, 0)] * (zeros // 16)
                    symbols.append(coded(16 + slots[c], zeros % 16, value))
                zeros = 0 if value else zeros + 1
            if zeros:
                symbols.append(coded(16 + slots[c], 0, 0))
    return intervals


def _table(symbols, kind, is_dc):
    """A DHT body and the codes, for symbols from the most common to the least."""
    if kind == "long":
        lengths = [1, 13, *[16] * len(symbols)][: len(symbols)]
    elif kind == "crowded" and is_dc:  # Fill every length, with repeats of a symbol never used.
        symbols, lengths = (symbols + [15] * 16)[:16], list(range(1, 17))
    else:
        lengths = [2 * (rank + 2).bit_length() - 2 for rank in range(len(symbols))]
    codes, code = {}, 0
    for symbol, length, before in zip(symbols, lengths, [0, *lengths], strict=False):
        code <<= length - before
        codes[symbol] = format(code, f"0{length}b")
        code += 1
    return bytes([lengths.count(length) for length in range(1, 17)] + symbols), codes


def random_style(rng, **fixed):
    drawn = {
        "sampling": str(rng.choice(list(SAMPLINGS))),
        "restart": int(rng.choice([0, 0, 1, 2, 5, 17])),
        "tables": str(rng.choice(["optimised", "long", "crowded", "alike", "separate"])),
        "step": float(rng.choice([0.1, 1, 2, 8, 60])),
    }
    return Style(**drawn | fixed)


def random_windows(rng, size, count, grid=(1, 1)):
    """Some end at the image's edge, and some inside it."""
    origins = rng.integers(0, size, (count, 2)) // grid * grid
    sizes = np.minimum(rng.integers(1, np.add(size, 1), (count, 2)), size - origins)
    return np.hstack([origins, sizes])


def stream_start(data):
    """For files without a thumbnail."""
    at = data.index(b"\xff\xda") + 2
    return at + int.from_bytes(data[at : at + 2])
