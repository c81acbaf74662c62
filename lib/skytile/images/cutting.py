"""From a source and its windows to tile files."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Ints
from skytile.core.blob import Blob, MemoryBlob
from skytile.images.encoding import Encoding, TileImage, encode_tile
from skytile.images.formats import open_picture
from skytile.images.limits import decoded_bytes, pixel_bytes
from skytile.images.resampling import BATCH_BYTES, PIECE_BYTES, patches
from skytile.sources.header import VIDEO, Header, scaled_size


def cut(
    blob: Blob,
    header: Header,
    windows: Ints,
    scale: float,
    encoding: Encoding,
    needed: Container[int] = (),
) -> list[TileImage | None]:
    """Take (n, 4) x, y, width, height in the upright source resized by `scale`.

    What lies past the right or bottom edge is zeros. A window of nothing but no-data gives None,
    unless its position is among the `needed`.
    """
    size = scaled_size(header.size, scale)
    tiles: dict[int, TileImage | None] = {}
    if header.format in ("jpeg", VIDEO) and encoding.codec in ("auto", "jpeg"):
        encoding = replace(encoding, codec="jpeg")
        if header.format == "jpeg" and size == header.size and len(windows):
            tiles.update(_cut_stream(blob, header, windows, encoding))
    if len(tiles) < len(windows):
        # Top to bottom, so that windows that share a block of the file are read together
        rest = [index for index in np.lexsort(windows.T[:2]).tolist() if index not in tiles]
        optional = [index not in needed for index in rest]
        encoded = _cut_pixels(blob, header, windows[rest], scale, encoding, optional)
        tiles.update(zip(rest, encoded, strict=True))
    return [tiles[index] for index in range(len(windows))]


def working_bytes(header: Header, scale: float) -> int:
    """About the most that one `cut` holds, its tiles included and the file itself not."""
    resampling = 0 if scale == 1 else 8 * PIECE_BYTES
    if header.windowed:
        tiles = 64 * 640 * 640 * pixel_bytes(header)
        return 2 * BATCH_BYTES + tiles + resampling
    decoded = decoded_bytes(header)
    # A progressive JPEG keeps its coefficients, and Pillow a copy; overlap adds half to tiles.
    decoder_share = {"png": 0.3, "tiff": 0.5, "jpeg": 1.0, VIDEO: 4.0}.get(header.format, 2.5)
    tile_share = 0.3 if header.format in ("jpeg", VIDEO) else 1.1
    return int(decoded * (1 + decoder_share + tile_share * scale**2)) + resampling


def _cut_stream(
    blob: Blob, header: Header, windows: Ints, encoding: Encoding
) -> Iterator[tuple[int, TileImage | None]]:
    """The positions and tiles of those windows that need not have the whole JPEG decoded."""
    from skytile.images.jpeg import cut_jpeg

    shown = windows.copy()
    np.minimum(windows[:, 2:], header.size - windows[:, :2], out=shown[:, 2:])
    spliced = cut_jpeg(blob.read(), shown, header.orientation, encoding.quality) or ()
    is_padded = (shown != windows).any(axis=1).tolist()
    for index, tile in enumerate(spliced):
        if not is_padded[index]:
            yield index, tile
        elif tile.lossless:  # Any other would be quantised twice.
            piece = Header("jpeg", *shown[index, 2:].tolist())
            window = windows[[index]] * (0, 0, 1, 1)
            file = MemoryBlob(bytes(tile.data))
            [padded] = _cut_pixels(file, piece, window, 1, encoding, optional=[False])
            yield index, padded


def _cut_pixels(
    blob: Blob,
    header: Header,
    windows: Ints,
    scale: float,
    encoding: Encoding,
    optional: list[bool],
) -> list[TileImage | None]:
    size = scaled_size(header.size, scale)
    # A TIFF's overviews are often made by dropping pixels, which is too rough to train on.
    picture = open_picture(blob, scale if header.format == "jpeg" else 1)
    band_info = (
        picture.band_info if size == header.size else replace(picture.band_info, converted=True)
    )
    tiles: list[TileImage | None] = []
    for (x, y, width, height), (pixels, valid), may_go in zip(
        windows.tolist(), patches(picture, windows, size), optional, strict=True
    ):
        if may_go and valid is not None and not valid.any():
            tiles.append(None)
            continue
        if pixels.shape[:2] != (height, width):
            pixels = np.pad(
                pixels, ((0, height - len(pixels)), (0, width - pixels.shape[1]), (0, 0))
            )
        tiles.append(encode_tile(pixels, band_info, encoding, tile_transform(header, x, y, scale)))
    return tiles


def tile_transform(header: Header, x: int, y: int, scale: float) -> tuple[float, ...] | None:
    """From the pixels of the tile at x, y to the map, if the source is on one."""
    if header.georeference is None:
        return None
    a, b, c, d, e, f = header.georeference.transform
    width, height = scaled_size(header.size, scale)
    across, down = header.width / width, header.height / height
    a, b, d, e = a * across, b * down, d * across, e * down
    return a, b, a * x + b * y + c, d, e, d * x + e * y + f
