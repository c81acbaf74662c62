"""The few EXIF tags that place a picture. Pillow takes several times as long to read them."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

Fetch = Callable[[int, int], bytes]  # up to so many bytes from an offset

_IMAGE_TAGS = {0x0112: "Orientation", 0x8769: "Camera", 0x8825: "Gps"}
_CAMERA_TAGS = {
    0x9003: "DateTimeOriginal",
    0x920A: "FocalLength",
    0xA002: "PixelXDimension",
    0xA003: "PixelYDimension",
    0xA20E: "FocalPlaneXResolution",
    0xA210: "FocalPlaneResolutionUnit",
    0xA404: "DigitalZoomRatio",
    0xA405: "FocalLengthIn35mmFilm",
}
_GPS_TAGS = {
    1: "GPSLatitudeRef",
    2: "GPSLatitude",
    3: "GPSLongitudeRef",
    4: "GPSLongitude",
    9: "GPSStatus",
}
_TEXT_TYPES = (2, 7)
_RATIONAL_TYPES = (5, 10)
_NUMBER_CODES = {1: "B", 3: "H", 4: "I", 5: "I", 8: "h", 9: "i", 10: "i", 11: "f", 12: "d", 13: "I"}
_MAX_ENTRIES = 512
_MAX_VALUES = 20


@dataclass(frozen=True, slots=True)
class Exif:
    numbers: dict[str, tuple[float, ...]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, block: bytes) -> Self:
        return cls.read(fetch_from(block.removeprefix(b"Exif\0\0")))

    @classmethod
    def read(cls, fetch: Fetch) -> Self:
        """Whatever is sound: broken tags are common, and say nothing about the pixels."""
        exif = cls()
        start = fetch(0, 8)
        order = {b"II*\0": "<", b"MM\0*": ">"}.get(start[:4])
        if order and len(start) == 8:
            exif._add(fetch, order, struct.unpack(order + "I", start[4:])[0], _IMAGE_TAGS)
            for pointer, names in (("Camera", _CAMERA_TAGS), ("Gps", _GPS_TAGS)):
                if offset := exif.positive(pointer):
                    exif._add(fetch, order, int(offset), names)
        return exif

    def _add(self, fetch: Fetch, order: str, offset: int, names: dict[int, str]) -> None:
        count = int.from_bytes(fetch(offset, 2), "little" if order == "<" else "big")
        entries = fetch(offset + 2, 12 * min(count, _MAX_ENTRIES))
        whole = entries[: len(entries) // 12 * 12]
        for tag, kind, length, inline in struct.iter_unpack(order + "HHI4s", whole):
            if tag not in names or not length:
                continue
            is_text, is_rational = kind in _TEXT_TYPES, kind in _RATIONAL_TYPES
            with suppress(KeyError, struct.error):
                code = "s" if is_text else _NUMBER_CODES[kind]
                layout = f"{order}{min(length, _MAX_VALUES) * (1 + is_rational)}{code}"
                size = struct.calcsize(layout)
                data = inline if size <= 4 else fetch(struct.unpack(order + "I", inline)[0], size)
                values = struct.unpack_from(layout, data)
                if is_text:
                    self.texts[names[tag]] = values[0].decode("latin-1").strip("\0 ").upper()
                elif is_rational:
                    self.numbers[names[tag]] = tuple(map(_ratio, values[::2], values[1::2]))
                else:
                    self.numbers[names[tag]] = values

    def positive(self, name: str) -> float | None:
        """The tag's value, unless it is absent or a camera's way of saying "unknown"."""
        value = self.numbers.get(name, (0,))[0]
        return value if 0 < value < math.inf else None

    @property
    def orientation(self) -> int:
        value = self.positive("Orientation") or 1
        return int(value) if value in range(1, 9) else 1

    @property
    def captured_at(self) -> float | None:
        """Seconds since 1970, were the camera's clock set to UTC."""
        with suppress(KeyError, ValueError):
            text = self.texts["DateTimeOriginal"].replace(":", "-", 2)
            return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
        return None


def fetch_from(data: bytes) -> Fetch:
    return lambda start, count: data[start : start + count]


def _ratio(top: int, bottom: int) -> float:
    """Some receivers write 0/0 for the seconds of a position given in minutes."""
    return top / bottom if bottom else math.nan if top else 0.0
