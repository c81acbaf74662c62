"""Reading sources and cutting them into tiles, from bytes, wherever those are stored."""

from skytile.images.blanking import blanked
from skytile.images.cutting import cut, tile_transform, working_bytes
from skytile.images.encoding import Encoding, TileImage
from skytile.images.formats import probe
from skytile.images.reading import decode, decode_rgb, read_rgb, read_small
from skytile.images.tone_mapping import as_rgb8

__all__ = [
    "Encoding",
    "TileImage",
    "as_rgb8",
    "blanked",
    "cut",
    "decode",
    "decode_rgb",
    "probe",
    "read_rgb",
    "read_small",
    "tile_transform",
    "working_bytes",
]
