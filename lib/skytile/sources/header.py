"""What is known about a source before its pixels are read."""

from dataclasses import dataclass

from skytile.geometry.grid import Grid

VIDEO = "video"  # the format of a frame


@dataclass(frozen=True, slots=True)
class Geotag:
    """Where the camera was. Whatever the file does not say is None."""

    latitude: float
    longitude: float
    height_m: float | None = None  # above the ground, never GPS altitude
    heading_deg: float | None = None  # yaw, clockwise from north
    pitch_deg: float | None = None  # -90 looks straight down
    spread: float | None = None  # ground seen along the long side, per metre of height
    roll_deg: float = 0  # of the upright picture about the optical axis, clockwise


@dataclass(frozen=True, slots=True)
class Georeference:
    crs: str
    # x = a * column + b * row + c and y = d * column + e * row + f, as in rasterio
    transform: tuple[float, float, float, float, float, float]
    # Longitude and latitude of the corners, clockwise from the top left, where the CRS gives them
    corners: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Header:
    format: str  # by content, not by name: "jpeg", "png", "tiff", ...
    width: int  # upright
    height: int
    orientation: int = 1  # EXIF
    bands: int = 3
    dtype: str = "uint8"
    windowed: bool = False  # too large to fetch whole, so it is read window by window
    geotag: Geotag | None = None
    georeference: Georeference | None = None
    blank: Grid | None = None  # 1 where a cell is known to hold only no-data
    captured_at: float | None = None  # seconds since 1970, by the camera's clock
    # Metres a pixel by a world file or --source-gsd, for a source that states none itself
    given_gsd: float | None = None
    keyframe: int | None = None  # the frame of its video at which decoding starts

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def scaled_size(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
