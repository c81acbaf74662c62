"""Where a picture was taken and how much ground it shows, from its EXIF and XMP."""

import math
import re

from skytile.images.exif import Exif
from skytile.sources.header import Geotag

# A number as an attribute or as an element. No XML parser: cameras write broken XML.
_XMP_NUMBER = re.compile(
    rb":(RelativeAltitude|AboveGroundAltitude|HeightAboveTakeoff|Height|GimbalYawDegree"
    rb"|GimbalPitchDegree|FlightYawDegree|CameraYawDegree|CameraPitchDegree|Yaw|Pitch|Roll"
    rb"|GimbalRollDegree|CameraRollDegree|GpsLatitude|GpsLongitude|GpsLongtitude)"
    rb"""(?:\s?=\s?["']|>)\s{0,99}([-+]?\d{1,20}(?:\.\d{0,40})?)(?:/(\d{1,20}))?\s{0,99}["'<]"""
)
# Skydio states Yaw, Pitch and Roll several times, each within an element that says of what.
_SKYDIO_CAMERA = re.compile(
    rb":CameraOrientationNED\b(.{0,600}?)(?:/>|:CameraOrientationNED>)", re.S
)
_MM_PER_UNIT = {2.0: 25.4, 3.0: 10.0, 4.0: 1.0, 5.0: 0.001}
_FILM_DIAGONAL_MM = math.hypot(36, 24)
# The top edge of the upright picture, in degrees clockwise from that of the stored one
_TOP_EDGE_DEG = {1: 0, 3: 180, 6: -90, 8: 90}


def read_geotag(exif: Exif, xmp: bytes, size: tuple[int, int]) -> Geotag | None:
    said = _xmp_numbers(xmp)
    position = _position(exif, said)
    if position is None:
        return None
    height = _first(said, "AboveGroundAltitude", "RelativeAltitude", "HeightAboveTakeoff")
    if height is None and b"sensefly" in xmp.lower():  # to others, Height is a count of pixels
        height = said.get("Height")
    yaw, pitch, roll = _attitude(said, xmp)
    top_edge = _TOP_EDGE_DEG.get(exif.orientation)
    return Geotag(
        *position,
        height_m=height if height is not None and 0 < height < 20_000 else None,
        heading_deg=None if yaw is None or top_edge is None else yaw % 360,
        pitch_deg=pitch if pitch is not None and abs(pitch) <= 180 else None,
        spread=_spread(exif, size),
        roll_deg=(roll + (top_edge or 0)) % 360,
    )


def _xmp_numbers(xmp: bytes) -> dict[str, float]:
    return {
        name.decode(): float(value) / (int(divisor or 1) or 1)
        for name, value, divisor in _XMP_NUMBER.findall(xmp)
    }


def _first(said: dict[str, float], *names: str) -> float | None:
    return next((said[name] for name in names if name in said), None)


def _position(exif: Exif, said: dict[str, float]) -> tuple[float, float] | None:
    if exif.texts.get("GPSStatus") == "V":
        return None
    latitude, longitude = _degrees(exif, "GPSLatitude", "S"), _degrees(exif, "GPSLongitude", "W")
    if latitude is None or longitude is None:
        latitude = said.get("GpsLatitude")
        longitude = _first(said, "GpsLongitude", "GpsLongtitude")  # as DJI spelt it for years
    if latitude is None or longitude is None or not is_position(latitude, longitude):
        return None
    return latitude, longitude


def is_position(latitude: float, longitude: float) -> bool:
    """Without a fix, cameras write zeros."""
    return abs(latitude) <= 90 and abs(longitude) <= 180 and not latitude == longitude == 0


def _degrees(exif: Exif, name: str, negative: str) -> float | None:
    if name not in exif.numbers:
        return None
    parts = exif.numbers[name][:3]
    degrees = sum(abs(part) / 60.0**place for place, part in enumerate(parts))
    is_negative = parts[0] < 0 or exif.texts.get(name + "Ref", "").startswith(negative)
    return -degrees if is_negative else degrees


def _attitude(said: dict[str, float], xmp: bytes) -> tuple[float | None, float | None, float]:
    """Yaw, pitch and roll. A wrong heading misplaces tiles, so a doubtful one is None."""
    if skydio := _SKYDIO_CAMERA.search(xmp):
        angles = _xmp_numbers(skydio[1])
        return angles.get("Yaw"), angles.get("Pitch"), angles.get("Roll", 0)
    yaw = _first(said, "GimbalYawDegree", "CameraYawDegree")
    pitch = _first(said, "GimbalPitchDegree", "CameraPitchDegree")
    flight_yaw = said.get("FlightYawDegree")
    if yaw is not None or pitch is not None:
        if not yaw and not pitch and flight_yaw:  # gimbals that report nothing write zeros
            return flight_yaw, None, 0
        roll = _first(said, "GimbalRollDegree", "CameraRollDegree") or 0
        return yaw or (yaw if flight_yaw is None else flight_yaw), pitch, roll
    if "Pitch" in said and re.search(rb"(?i)(pix4d|sensefly)\.com/camera", xmp):
        # These are the airframe's: 0 looks straight down, and the mounting is not stated.
        upright = math.prod(math.cos(math.radians(said.get(name, 0))) for name in ("Pitch", "Roll"))
        return None, round(math.degrees(math.acos(upright)), 6) - 90, 0
    return flight_yaw, None, 0


def _spread(exif: Exif, size: tuple[int, int]) -> float | None:
    for spread in (_spread_from_sensor(exif, size), _spread_from_film(exif, size)):
        if spread is not None and 0.01 < spread < 6:
            # Digital zoom crops the sensor, and the stated lens leaves it out.
            return spread / max(1, exif.positive("DigitalZoomRatio") or 1)
    return None


def _spread_from_sensor(exif: Exif, size: tuple[int, int]) -> float | None:
    focal_mm, density = exif.positive("FocalLength"), exif.positive("FocalPlaneXResolution")
    unit_mm = _MM_PER_UNIT.get(exif.positive("FocalPlaneResolutionUnit") or 2.0)
    if not (focal_mm and density and unit_mm):
        return None
    # The density describes the frame as shot, which a resized copy still states.
    stated = max(exif.positive("PixelXDimension") or 0, exif.positive("PixelYDimension") or 0)
    sensor_mm = (stated or max(size)) / density * unit_mm
    spread = sensor_mm / focal_mm
    # An editor that rewrites the pixel size and keeps the density makes the sensor look small.
    film = _spread_from_film(exif, size)
    return spread if 2.5 < sensor_mm < 120 and spread > 0.8 * (film or 0) else None


def _spread_from_film(exif: Exif, size: tuple[int, int]) -> float | None:
    focal_mm = exif.positive("FocalLengthIn35mmFilm")
    return None if focal_mm is None else spread_of_lens(focal_mm, size)


def spread_of_lens(focal_mm: float, size: tuple[int, int]) -> float:
    """A 35 mm equivalent is matched on the whole sensor's diagonal; 16:9 frames crop a 4:3 one."""
    aspect = max(size) / min(size)
    sensor_aspect = aspect if 1.2 < aspect < 1.6 else 4 / 3
    return _FILM_DIAGONAL_MM / math.hypot(1, 1 / sensor_aspect) / focal_mm
