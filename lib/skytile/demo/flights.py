"""Simulated survey flights over drawn farms: a lawnmower pattern of geotagged frames."""

import io
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from skytile.core.arrays import Ints
from skytile.demo.landscape import draw_landscape
from skytile.demo.objects import CLASSES, add_objects
from skytile.overlap.footprints import METRES_PER_DEGREE

FRAME = (1600, 1200)
LANDSCAPE = (2560, 1760)
# Left and top of each frame in the landscape, and whether the drone has turned back
SHOTS = ((0, 560, False), (0, 0, False), (960, 0, True), (960, 560, True))
FOCAL_MM, FOCAL_35MM = 4.5, 24
SWATH_PER_HEIGHT = math.hypot(36, 24) * 4 / 5 / FOCAL_35MM  # the long side is 4/5 of a 4:3 diagonal
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"'
    ' drone-dji:RelativeAltitude="{height:+.2f}" drone-dji:GimbalYawDegree="{yaw:+.2f}"'
    ' drone-dji:GimbalPitchDegree="-90.00" drone-dji:FlightYawDegree="{yaw:+.2f}"/>'
    "</rdf:RDF></x:xmpmeta>"
)


@dataclass(frozen=True, slots=True)
class Flight:
    name: str
    latitude: float  # of the landscape's centre
    longitude: float
    heading_deg: float
    height_m: float


FLIGHTS = (
    Flight("2026-05-04/home-farm", 52.412, -2.871, 20, 100),
    Flight("2026-05-04/river-meadows", 52.431, -2.812, 75, 96),
    Flight("2026-05-18/long-acre", 52.378, -2.905, 310, 104),
    Flight("2026-05-18/mill-lane", 52.455, -2.884, 160, 100),
    Flight("2026-06-01/high-pasture", 52.396, -2.768, 245, 108),
    Flight("2026-06-01/west-fields", 52.423, -2.957, 115, 98),
)


def draw_flights() -> dict[str, bytes]:
    """The bytes of each file, by relative path."""
    files = {"classes.txt": "".join(f"{name}\n" for name in CLASSES).encode()}
    with ThreadPoolExecutor() as pool:
        for drawn in pool.map(_draw_flight, FLIGHTS, range(len(FLIGHTS))):
            files |= drawn
    return files


def _draw_flight(flight: Flight, seed: int) -> dict[str, bytes]:
    random = np.random.default_rng(seed)
    frames = np.array([(x, y, x + FRAME[0], y + FRAME[1]) for x, y, _ in SHOTS])
    landscape = draw_landscape(LANDSCAPE, random)
    objects = add_objects(landscape, frames, random)
    files = {}
    for number, (frame, (*_, turned)) in enumerate(zip(frames, SHOTS, strict=True), 1):
        picture = landscape.picture.crop(tuple(frame.tolist()))
        if turned:
            picture = picture.transpose(Image.Transpose.ROTATE_180)
        name = f"DJI_{number:04}"
        files[f"{flight.name}/images/{name}.JPG"] = _geotagged_jpeg(picture, flight, frame, turned)
        files[f"{flight.name}/labels/{name}.txt"] = _yolo_labels(objects, frame, turned)
    return files


def _yolo_labels(objects: Ints, frame: Ints, turned: bool) -> bytes:
    low, high = (objects[:, 1:3] - frame[:2]) / FRAME, (objects[:, 3:] - frame[:2]) / FRAME
    centres = 1 - (low + high) / 2 if turned else (low + high) / 2
    rows = np.hstack([objects[:, :1], centres, high - low])[((low >= 0) & (high <= 1)).all(axis=1)]
    return "".join("{:.0f} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows).encode()


def _geotagged_jpeg(picture: Image.Image, flight: Flight, frame: Ints, turned: bool) -> bytes:
    metres_per_px = flight.height_m * SWATH_PER_HEIGHT / FRAME[0]
    right, down = (frame[:2] + frame[2:] - LANDSCAPE) / 2 * metres_per_px
    heading = math.radians(flight.heading_deg)
    sin, cos = math.sin(heading), math.cos(heading)
    east, north = right * cos - down * sin, -right * sin - down * cos
    latitude = flight.latitude + north / METRES_PER_DEGREE
    longitude = flight.longitude + east / METRES_PER_DEGREE / math.cos(math.radians(latitude))

    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "skytile demo"
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.FocalLength: FOCAL_MM,
        ExifTags.Base.FocalLengthIn35mmFilm: FOCAL_35MM,
    }
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "N" if latitude > 0 else "S",
        ExifTags.GPS.GPSLatitude: _degrees_minutes_seconds(latitude),
        ExifTags.GPS.GPSLongitudeRef: "E" if longitude > 0 else "W",
        ExifTags.GPS.GPSLongitude: _degrees_minutes_seconds(longitude),
    }
    yaw = (flight.heading_deg + 180 * turned + 180) % 360 - 180
    xmp = XMP.format(height=flight.height_m, yaw=yaw).encode()
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88, exif=exif, xmp=xmp)
    return file.getvalue()


def _degrees_minutes_seconds(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return *divmod(minutes, 60), round(seconds, 4)
