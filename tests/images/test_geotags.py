import numpy as np
import pytest

from skytile.core.blob import MemoryBlob
from skytile.images import probe
from support.pictures import WatchedBlob, exif, saved, scene

HERE = {
    "GPSLatitudeRef": "N",
    "GPSLatitude": (46, 30, 36),
    "GPSLongitudeRef": "E",
    "GPSLongitude": (7, 15, 0),
}
SENSOR = {"FocalLength": 5, "FocalPlaneXResolution": 640, "FocalPlaneResolutionUnit": 4}
STATED = {"ExifImageWidth": 4000, "ExifImageHeight": 3000}
PIX4D = 'xmlns:Camera="http://pix4d.com/camera/1.0/" '


def geotag(gps=HERE, xmp="", camera=None, size=(40, 30), orientation=None):
    data = saved(scene(*size), "JPEG", exif=exif(orientation, gps, camera), xmp=xmp.encode())
    return probe(MemoryBlob(data)).geotag


def dji(**values):
    return " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in values.items())


POSITIONS = {
    "north east": (HERE, "", (46.51, 7.25)),
    "south west": ({**HERE, "GPSLatitudeRef": "S", "GPSLongitudeRef": "W"}, "", (-46.51, -7.25)),
    "spelt out": ({**HERE, "GPSLatitudeRef": "south"}, "", (-46.51, 7.25)),
    "decimal degrees": ({**HERE, "GPSLatitude": (46.51,)}, "", (46.51, 7.25)),
    "on the meridian": ({**HERE, "GPSLongitude": (0, 0, 0)}, "", (46.51, 0)),
    "in XMP alone": (None, dji(GpsLatitude=-3.5, GpsLongtitude=120), (-3.5, 120)),
    "no fix yet": ({**HERE, "GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)}, "", None),
    "void fix": ({**HERE, "GPSStatus": "V"}, "", None),
    "off the globe": ({**HERE, "GPSLatitude": (255, 0, 0)}, "", None),
    "half a position": ({"GPSLatitude": (46, 0, 0)}, "", None),
    "none": (None, dji(RelativeAltitude=40), None),
}


@pytest.mark.parametrize(("gps", "xmp", "expected"), POSITIONS.values(), ids=POSITIONS)
def test_position(gps, xmp, expected):
    tag = geotag(gps, xmp)
    assert (tag and (tag.latitude, tag.longitude)) == (expected and pytest.approx(expected))


# XMP, then height, heading and pitch
POSES = {
    "dji": (
        dji(RelativeAltitude=40, GimbalYawDegree=-132, GimbalPitchDegree=-89, FlightYawDegree=5),
        (40, 228, -89),
    ),
    "dji as elements": (
        "<drone-dji:RelativeAltitude>+61.5</drone-dji:RelativeAltitude>"
        "<drone-dji:GimbalYawDegree>10</drone-dji:GimbalYawDegree>",
        (61.5, 10, None),
    ),
    "gimbal that reports nothing": (
        dji(GimbalYawDegree=0, GimbalPitchDegree=0, FlightYawDegree=77),
        (None, 77, None),
    ),
    "gimbal that reports no yaw": (
        dji(GimbalYawDegree=0, GimbalPitchDegree=-90, FlightYawDegree=77),
        (None, 77, -90),
    ),
    "gimbal rolled over": (
        dji(GimbalYawDegree=-100, GimbalPitchDegree=-90, GimbalRollDegree=180),
        (None, 260, -90),
    ),
    "airframe alone": (dji(FlightYawDegree=30, FlightPitchDegree=-4), (None, 30, None)),
    "below the take-off point": (dji(RelativeAltitude=-12), (None, None, None)),
    "altitude above the sea": (dji(AbsoluteAltitude=410), (None, None, None)),
    "sensefly": ("<sensefly:Height>74.5</sensefly:Height>", (74.5, None, None)),
    "a height in pixels": ('crs:Height="3000"', (None, None, None)),
    "parrot": (
        PIX4D + 'Camera:AboveGroundAltitude="101/2" drone-parrot:CameraYawDegree="12.0"'
        ' drone-parrot:CameraPitchDegree="-88.0"',
        (50.5, 12, -88),
    ),
    "pix4d angles": (PIX4D + "Camera:Yaw='97' Camera:Pitch='6'", (None, None, -84)),
    "sensefly angles": (
        'xmlns:Camera="http://ns.sensefly.com/Camera/1.0/" Camera:Pitch="0" Camera:Roll="-20"',
        (None, None, -70),
    ),
    "skydio, after the airframe's": (
        '<drone-skydio:CameraOrientationNED drone-skydio:Pitch="-70" drone-skydio:Yaw="-20"/>'
        '<drone-skydio:VehicleOrientationNED drone-skydio:Pitch="3" drone-skydio:Yaw="9"/>',
        (None, 340, -70),
    ),
    "not numbers": ('drone-dji:RelativeAltitude="n/a"', (None, None, None)),
}


@pytest.mark.parametrize(("xmp", "expected"), POSES.values(), ids=POSES)
def test_pose(xmp, expected):
    tag = geotag(xmp=xmp)
    assert (tag.height_m, tag.heading_deg, tag.pitch_deg) == expected


ROLLS = {
    "dji": (dji(GimbalYawDegree=10, GimbalRollDegree=180), 1, 180),
    "parrot": ('drone-parrot:CameraYawDegree="10" drone-parrot:CameraRollDegree="-2"', 1, 358),
    "stored upside down": (dji(GimbalYawDegree=10), 3, 180),
    "stored on its side": (dji(GimbalYawDegree=10, GimbalRollDegree=5), 6, 275),
}


@pytest.mark.parametrize(("xmp", "orientation", "roll"), ROLLS.values(), ids=ROLLS)
def test_roll_is_that_of_the_upright_picture(xmp, orientation, roll):
    tag = geotag(xmp=xmp, orientation=orientation)
    assert (tag.heading_deg, tag.roll_deg) == (10, roll)


def test_a_mirrored_picture_has_no_heading():
    assert geotag(xmp=dji(GimbalYawDegree=10), orientation=2).heading_deg is None


@pytest.mark.parametrize(
    ("text", "seconds"), [("1970:01:02 00:01:05", 86_465), ("0000:00:00 00:00:00", None)]
)
def test_capture_time(text, seconds):
    data = saved(scene(), "JPEG", exif=exif(1, None, {"DateTimeOriginal": text}))
    assert probe(MemoryBlob(data)).captured_at == seconds


SPREADS = {
    "sensor, in a resized copy": ({**SENSOR, **STATED}, (40, 30), 1.25),
    "sensor, in a turned copy": ({**SENSOR, **STATED}, (30, 40), 1.25),
    "sensor in inches": (
        {"FocalLength": 5, "FocalPlaneXResolution": 16256, **STATED},
        (40, 30),
        1.25,
    ),
    "pixel size rewritten": ({**SENSOR, "ExifImageWidth": 40}, (40, 30), None),
    "pixel size rewritten, with an equivalent": (
        {**SENSOR, "ExifImageWidth": 2000, "FocalLengthIn35mmFilm": 28},
        (40, 30),
        1.236,
    ),
    "equivalent, 3:2": ({"FocalLengthIn35mmFilm": 24}, (45, 30), 1.5),
    "digital zoom": ({"FocalLengthIn35mmFilm": 24, "DigitalZoomRatio": 2}, (45, 30), 0.75),
    "zoom of 0, for none": ({"FocalLengthIn35mmFilm": 24, "DigitalZoomRatio": 0}, (45, 30), 1.5),
    "equivalent, 4:3": ({"FocalLengthIn35mmFilm": 24}, (40, 30), 1.442),
    "equivalent, 16:9 crop": ({"FocalLengthIn35mmFilm": 24}, (64, 36), 1.442),
    "equivalent unknown": ({"FocalLengthIn35mmFilm": 0, "FocalLength": 5}, (40, 30), None),
}


@pytest.mark.parametrize(("camera", "size", "spread"), SPREADS.values(), ids=SPREADS)
def test_spread(camera, size, spread):
    assert geotag(camera=camera, size=size).spread == (spread and pytest.approx(spread, abs=0.001))


def test_broken_exif_never_sets_an_image_aside():
    sound = exif(1, HERE, {**SENSOR, **STATED, "FocalLengthIn35mmFilm": 28})
    data = saved(scene(32, 32), "JPEG", exif=sound)
    random = np.random.default_rng(0)
    for _ in range(2000):
        broken = np.frombuffer(sound, np.uint8).copy()
        broken[random.integers(6, len(sound), 4)] = random.choice([0, 1, 5, 11, 12, 128, 255], 4)
        header = probe(MemoryBlob(data.replace(sound, broken.tobytes())))
        assert header.size == (32, 32)
        assert header.geotag is None or abs(header.geotag.latitude) <= 90


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP"])
def test_a_probe_reads_only_the_start_of_the_file(kind):
    noise = np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)
    blob = WatchedBlob(saved(noise, kind, exif=exif(1, HERE)))
    assert probe(blob).size == (800, 600)
    assert blob.size > 128 << 10
    assert blob.reads == [(0, 128 << 10)]


def test_a_header_longer_than_the_first_read_is_followed():
    data = saved(scene(), "JPEG", exif=exif(1, HERE))
    thermal_data = (b"\xff\xe3\xff\xff" + b"\xff\xc0" * 32766 + b"\0") * 6
    header = probe(MemoryBlob(data[:2] + thermal_data + data[2:]))
    assert (header.size, header.geotag.longitude) == ((200, 100), 7.25)
