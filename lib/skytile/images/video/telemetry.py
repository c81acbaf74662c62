"""Position, height, lens and time from the subtitles that DJI writes beside a video."""

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.geotags import is_position, spread_of_lens
from skytile.sources.header import Geotag

MAX_SRT_BYTES = 256 << 20
_CLOCK = r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3})"
_CUE = re.compile(rf"^[ \t]*{_CLOCK} *--> *{_CLOCK}", re.MULTILINE)
_NUMBER = r"[-+]?\d{1,9}(?:\.\d{1,20})?"
_FIELD = re.compile(rf"(?<![\w.])([a-z_]{{1,20}})(?: ?[:=] ?| )({_NUMBER})(ft)?(?![\d/]|,\d)")
_POSITION = re.compile(rf"(?:gps|rtk) ?\( ?({_NUMBER}), ?({_NUMBER})(?:, ?{_NUMBER}(m)?)?")
_GIMBAL = re.compile(rf"g\.pry ?\(({_NUMBER})°?, ?({_NUMBER})°?, ?({_NUMBER})")
_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_LONGEST_CUE = 2000
_LATE_S = 1  # past a cue's end, for which it still holds


@dataclass(frozen=True, slots=True)
class Telemetry:
    starts: list[float]
    ends: list[float]
    texts: list[str]

    def at(self, seconds: float, size: tuple[int, int]) -> tuple[Geotag | None, float | None]:
        """Where the camera was, and when by its own clock."""
        # Cues are timed to the millisecond, and the oldest start a second in.
        cue = max(0, bisect_right(self.starts, seconds + 0.002) - 1)
        if not self.texts or not self.starts[cue] - _LATE_S <= seconds <= self.ends[cue] + _LATE_S:
            return None, None
        text = self.texts[cue].lower()
        time = _time(text)
        return _geotag(text, size), time and round(time + seconds - self.starts[cue], 3)


def read_telemetry(blob: Blob) -> Telemetry:
    if blob.size > MAX_SRT_BYTES:
        raise BadFileError(f"its SRT file is over the limit of {MAX_SRT_BYTES >> 20} MiB; move it")
    try:
        text = blob.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFileError("its SRT file is not UTF-8 text; save it as UTF-8") from None
    _, *fields = _CUE.split(text.replace("\r", "\n"))
    cues = sorted(
        (_seconds(fields[at : at + 4]), _seconds(fields[at + 4 : at + 8]), fields[at + 8])
        for at in range(0, len(fields), 9)
    )
    return Telemetry(
        [cue[0] for cue in cues], [cue[1] for cue in cues], [cue[2][:_LONGEST_CUE] for cue in cues]
    )


def _seconds(clock: list[str]) -> float:
    hours, minutes, seconds, fraction = clock
    return int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")


def _time(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if match := _TIME.search(text):
            year, month, day, hour, minute, second, ms = map(int, match.groups("0"))
            return datetime(year, month, day, hour, minute, second, ms * 1000, UTC).timestamp()
    return None


def _geotag(text: str, size: tuple[int, int]) -> Geotag | None:
    text = " ".join(text.split())
    found = _FIELD.findall(text)
    said = {name: float(value) * (0.3048 if feet else 1) for name, value, feet in found}
    latitude, longitude = said.get("latitude"), said.get("longitude", said.get("longtitude"))
    if match := _POSITION.search(text):
        # The longitude comes first, except from the Matrice, which ends with a height in "M".
        longitude, latitude = map(float, match.group(2, 1) if match[3] else match.group(1, 2))
    if latitude is None or longitude is None or not is_position(latitude, longitude):
        return None
    # `altitude` and `abs_alt` are above the sea.
    height = next((said[name] for name in ("rel_alt", "h", "barometer", "hb") if name in said), 0)
    angles = [said.get(name) for name in ("gb_pitch", "gb_roll", "gb_yaw")]
    pitch, roll, yaw = map(float, gimbal.groups()) if (gimbal := _GIMBAL.search(text)) else angles
    # Older aircraft write whole numbers: 240 for 24 mm, and 10000 for a zoom of 1.
    in_tenths = any(name == "focal_len" and "." not in value for name, value, _ in found)
    focal_mm = said.get("focal_len", 0)
    focal_mm /= 10 if in_tenths and focal_mm >= 100 else 1
    zoom = said.get("dzoom_ratio", said.get("dzoom", 1))
    zoom = max(1, zoom / 10_000 if zoom >= 1000 else zoom)
    return Geotag(
        latitude,
        longitude,
        height_m=height if 0 < height < 20_000 else None,
        heading_deg=None if yaw is None else yaw % 360,
        pitch_deg=pitch if pitch is not None and abs(pitch) <= 180 else None,
        spread=spread_of_lens(focal_mm * zoom, size) if focal_mm > 5 else None,
        roll_deg=(roll or 0) % 360,
    )
