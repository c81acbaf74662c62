"""Ground sample distance: the metres of ground that one pixel covers."""

import math

from skytile.core.errors import BadFileError
from skytile.sources.header import Geotag, Header

# A source this near to --gsd is not resized, so that its tiles stay lossless.
TOLERANCE = 0.1
MIN_SCALE, MAX_SCALE = 0.01, 4

_EQUATOR_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69438e-3  # WGS 84
# Nearer to the horizon, no one figure describes the picture.
_LEAST_DEPRESSION_DEG = 20


def gsd_of(header: Header) -> float | None:
    """At the picture's centre, by its georeference, or by the camera's height and lens."""
    if header.georeference and (corners := header.georeference.corners):
        gsd = math.sqrt(_area_m2(corners) / (header.width * header.height))
    elif header.geotag and (ground := _long_side_m(header.geotag)):
        gsd = ground / max(header.size)
    else:
        return header.given_gsd
    return float(f"{gsd:.5g}") or None


def resize_factor(header: Header, gsd: float | None, source_gsd: float | None = None) -> float:
    """What brings a source to `gsd`. `source_gsd` is for one that states no resolution."""
    if gsd is None:
        return 1
    if (own := gsd_of(header) or source_gsd) is None:
        raise BadFileError(
            "states no georeference, nor a height and a lens, so --gsd cannot resize it; "
            "give its resolution with --source-gsd"
        )
    factor = own / gsd
    if not MIN_SCALE <= factor <= MAX_SCALE:
        raise BadFileError(
            f"has pixels of {as_text(own)}, so --gsd would resize it by {factor:.3g}, and the "
            f"limits are {MIN_SCALE} and {MAX_SCALE}; use a --gsd nearer to its own"
        )
    return 1 if abs(factor - 1) <= TOLERANCE + 1e-9 else float(f"{factor:.4g}")


def as_text(length_m: float) -> str:
    return f"{length_m:.3g}m" if length_m >= 1 else f"{length_m * 100:.3g}cm"


def _long_side_m(tag: Geotag) -> float | None:
    depression = 90 if tag.pitch_deg is None else 90 - abs(tag.pitch_deg + 90)
    if not (tag.height_m and tag.spread) or depression < _LEAST_DEPRESSION_DEG:
        return None
    return tag.height_m / math.sin(math.radians(depression)) * tag.spread


def _area_m2(corners: tuple[float, ...]) -> float:
    """On the ellipsoid, as a map's own units may be degrees, feet or Web Mercator's."""
    latitude = math.radians(sum(corners[1::2]) / 4)
    flattening = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    east = _EQUATOR_M * math.cos(latitude) / math.sqrt(flattening)
    north = _EQUATOR_M * (1 - _ECCENTRICITY_SQUARED) / math.pow(flattening, 1.5)
    (x0, y0), (x1, y1) = (
        ((corners[i + 4] - corners[i] + 180) % 360 - 180, corners[i + 5] - corners[i + 1])
        for i in (0, 2)
    )
    return abs(x0 * y1 - x1 * y0) / 2 * east * north * math.radians(1) ** 2
