"""What goes into a cut, and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

from skytile.core.recipe import Codec


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: Codec = "auto"
    quality: int = 95


class TileImage(NamedTuple):
    data: bytes | memoryview  # a whole image file
    extension: str  # jpg, png or tif
    lossless: bool
