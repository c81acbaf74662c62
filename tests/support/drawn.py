"""Drawn surveys with true geometry and generated labels: one kind for each way to leak.

    survey = draw("valley", folder, seed=3, frames=60)
    skytile.tile(folder, dest, **survey.settings)

`support.leaks` judges the result.
"""

import math
import zlib
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import ExifTags, Image

from support.cameras import FILM_FOCAL_MM, FOCAL, Camera, Terrain, rotation
from support.land import Land, usual_ground

HOME = (47.0, 11.0)
HEIGHT_M = 70
WIDTH_M = HEIGHT_M / FOCAL
_XMP = (
    'http://ns.adobe.com/xap/1.0/\0<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf='
    '"http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description xmlns:drone-dji='
    '"http://www.dji.com/drone-dji/1.0/" {}/></rdf:RDF></x:xmpmeta>'
)


@dataclass(frozen=True)
class Shot:
    """A camera as it truly was, and what its file states, which may be wrong or None."""

    path: str
    camera: Camera
    fix: tuple | None  # metres east and north of HOME
    height_m: float | None
    gimbal: tuple | None  # yaw, pitch, roll
    second: int | None
    exposure: int  # seeds the light: two shots that share it and a camera have the same pixels
    gamma: float = 1.0
    stamp: object = None  # draws on the picture


@dataclass(frozen=True)
class Pilot:
    random: np.random.Generator
    frames: int
    size: tuple

    def shot(self, path, at, angles, *, second=0, height=HEIGHT_M, terrain=None, size=None):
        """Wind moves and sways the camera, and the file's numbers have errors of their own."""
        normal = self.random.normal
        at, height = np.array([at.real, at.imag]), height + normal(0, 0.5)
        turn = rotation(*angles) @ rotation(*normal(0, 0.7, 3))
        camera = Camera(at, height, turn, size or self.size, terrain or Terrain())
        gimbal = ((angles[0] + normal(2, 1.5) + 180) % 360 - 180, *angles[1:])
        fix, exposure = tuple(normal(at, 1.5)), int(self.random.integers(2**62))
        return Shot(path, camera, fix, height + normal(0, 0.7), gimbal, second, exposure)

    def survey(self, flight="survey", *, pitch=-90, roll=0, overlap=(0.75, 0.65), valley_m=0):
        """Out along one line and back along the next, over ground that is about square."""
        along = WIDTH_M * self.size[1] / self.size[0] * (1 - overlap[0])
        across = WIDTH_M * (1 - overlap[1])
        per_line = math.ceil(self.frames / max(1, round(math.sqrt(self.frames * along / across))))
        heading = self.random.uniform(-25, 25) + 90 * self.random.integers(4)
        terrain = Terrain(valley_m, tuple(self.random.normal(0, along * per_line / 5, 2)))
        middle = complex(across * (self.frames / per_line - 1), along * (per_line - 1)) / 2
        shots = []
        for number in range(self.frames):
            line, step = divmod(number, per_line)
            at = complex(line * across, (per_line - 1 - step if line % 2 else step) * along)
            at = (at - middle + complex(*self.random.normal(0, 1, 2))) / _clockwise(heading)
            angles = (heading + 180 * line + self.random.normal(0, 2), pitch, roll)
            path = f"{flight}/DJI_{number + 1:04d}.JPG"
            shots.append(self.shot(path, at, angles, second=2 * number, terrain=terrain))
        return shots

    def pan(self, paths, step, north=0):
        """Frames of a video, `step` of a width apart, with no metadata."""
        size, phase = (self.size[0], self.size[0] * 9 // 16), self.random.uniform(0, 7)
        shots = []
        for number, path in enumerate(paths):
            east = number * step * WIDTH_M
            at = complex(east, north + 12 * math.sin(east / 70 + phase))
            shots.append(self.shot(path, at, (8 * math.sin(east / 110), -80, 0), size=size))
        return stripped(shots)

    def apart(self, paths):
        """Pictures that share no ground, with no metadata."""
        columns = math.ceil(math.sqrt(len(paths)))
        places = (complex(n % columns * 1.15, n // columns * 0.9) for n in range(len(paths)))
        pairs = zip(paths, places, strict=True)
        return stripped([self.shot(path, at * WIDTH_M, (0, -90, 0)) for path, at in pairs])

    def again(self, shots, flight):
        """The same places on another day: higher, on another heading and in another light."""
        heading, again = self.random.uniform(0, 360), []
        for number, shot in enumerate(shots):
            at = complex(*self.random.normal(shot.camera.at, 4))
            path, second = f"{flight}/DJI_{number + 5001:04d}.JPG", 20 * 86_400 + 2 * number
            new = self.shot(path, at, (heading, -90, 0), second=second, height=1.15 * HEIGHT_M)
            again.append(replace(new, gamma=0.7))
        return again


def _clockwise(degrees):
    return np.exp(1j * np.radians(degrees))


def stripped(shots):
    return [replace(shot, fix=None, height_m=None, gimbal=None, second=None) for shot in shots]


def moved(shots, folder):
    return [replace(shot, path=f"{folder}/{shot.path.rpartition('/')[2]}") for shot in shots]


def _some_without_fix(pilot):
    """A fifth: the first frames, before the receiver has a fix, and others here and there."""
    shots, tenth = pilot.survey(), pilot.frames // 10
    lost = {*range(tenth), *pilot.random.choice(range(tenth, pilot.frames), tenth, replace=False)}
    return [replace(shot, fix=None) if n in lost else shot for n, shot in enumerate(shots)]


def _obliques(pilot):
    """Every third frame looks 30 to 40 degrees ahead, and no file says which way it looks."""
    shots = pilot.survey()
    for n in range(0, len(shots), 3):
        turn = shots[n].camera.turn @ rotation(0, pilot.random.uniform(30, 40), 0)
        shots[n] = replace(shots[n], camera=replace(shots[n].camera, turn=turn))
    return [replace(shot, gimbal=None) for shot in shots]


def _stripped_export(pilot):
    shots = replace(pilot, frames=pilot.frames // 2).survey()
    return shots + stripped(moved(shots, "export"))


def _pan(pilot):
    return pilot.pan([f"pan/frame_{30 * n}.jpg" for n in range(pilot.frames // 2)], 0.2)


def _slow_pans(pilot):
    count = pilot.frames // 3
    pans = [[f"pan{pan}/{n:06d}.jpg" for n in range(count)] for pan in range(3)]
    step = min(0.04, 5 / count)
    return [shot for n, paths in enumerate(pans) for shot in pilot.pan(paths, step, 130 * n)]


def _stale_fix(pilot):
    shots = pilot.survey()
    first = pilot.random.integers(len(shots) - 15)
    stale = [replace(shot, fix=shots[first].fix) for shot in shots[first : first + 15]]
    return shots[:first] + stale + shots[first + 15 :]


def _public_set(pilot):
    """Its val is clean. Its test is pictures of its train, renamed and in another light."""
    shots = pilot.apart([f"img_{n:04d}.jpg" for n in range(pilot.frames // 2)])
    tenth = max(2, len(shots) // 10)
    repeats = [
        replace(shot, path=f"test/shot_{n:03d}.jpg", exposure=n)
        for n, shot in enumerate(shots[-tenth:])
    ]
    return moved(shots[:tenth], "val") + moved(shots[tenth:], "train") + repeats


def _write_on(image, text, x, y, scale, colour=(255, 255, 255)):
    unit = image.shape[1] / 640
    corner = (round(x * image.shape[1]), round(y * image.shape[0]))
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_DUPLEX, scale * unit, colour, 2, cv2.LINE_AA)


def _logo(image, number):
    height, width = image.shape[:2]
    blocks = np.random.default_rng(0).integers(0, 2, (9, 9, 1), np.uint8) * np.uint8([255, 200, 90])
    side = width // 6
    gap = width // 53
    image[gap : gap + side, -gap - side : -gap] = cv2.resize(blocks, (side, side), interpolation=0)
    _write_on(image, "AeroSurvey Ltd", 0.58, (side + width / 16) / height, 0.9)


def _caption(image, number):
    image[-image.shape[0] // 7 :] //= 4
    _write_on(image, "F/2.8  SS 1/640  ISO 100  EV 0  H.S 4.2m/s", 0.02, 0.91, 0.7)
    _write_on(image, f"2024-06-11 10:{number % 60:02d}  North Block Inspection", 0.02, 0.98, 0.7)


def _border(image, number):
    side = image.shape[1] // 16
    blocks = np.random.default_rng(0).integers(0, 256, (36, 48, 3), np.uint8)
    inside = image[side:-side, side:-side].copy()
    image[:] = cv2.resize(blocks, image.shape[1::-1], interpolation=0)
    image[side:-side, side:-side] = inside


def _stamped(stamp):
    def kind(pilot):
        shots = pilot.apart([f"photos/{n:04d}.jpg" for n in range(pilot.frames // 2)])
        return [replace(shot, stamp=stamp) for shot in shots]

    return kind


def _logo_at_two_sizes(pilot):
    """Every other picture is a thumbnail, as in a set gathered from the web."""
    shots, small = _stamped(_logo)(pilot), (pilot.size[0] * 9 // 20, pilot.size[1] * 9 // 20)
    shots[::2] = [replace(shot, camera=replace(shot.camera, size=small)) for shot in shots[::2]]
    return shots


KINDS = {
    "geotagged": Pilot.survey,
    "no_gps": lambda pilot: stripped(pilot.survey()),
    "some_without_fix": _some_without_fix,
    "obliques": _obliques,
    "stripped_export": _stripped_export,
    "pan": _pan,
    "slow_pans": _slow_pans,
    "stale_fix": _stale_fix,
    "valley": lambda pilot: pilot.survey(valley_m=60),
    "roll_180": lambda pilot: pilot.survey(pitch=-60, roll=180),
    "second_flight": Pilot.survey,  # once it is tiled, `Survey.fly_again` adds the folder `train`
    "public_set": _public_set,
    "logo": _stamped(_logo),
    "logo_at_two_sizes": _logo_at_two_sizes,
    "caption": _stamped(_caption),
    "border": _stamped(_border),
}
UNRELATED = ("logo", "logo_at_two_sizes", "caption", "border")


class Survey:
    """Shots of one land, written under `folder`."""

    def __init__(self, shots, folder, pilot, seed=0, ground=None):
        self.folder, self.pilot, self.shots = folder, pilot, {}
        bounds = np.array([shot.camera.bounds() for shot in shots])
        # With room for a second flight.
        bounds = np.array([bounds[:, 0].min(0) - 40, bounds[:, 1].max(0) + 40])
        self._land = Land(bounds, seed, ground or usual_ground())
        self.add(shots)

    @property
    def settings(self):
        return settings_for(self.pilot.size[0])

    def add(self, shots):
        for shot in shots:
            random = np.random.default_rng(shot.exposure)
            image = self._land.photograph(shot.camera, random, shot.gamma)
            if shot.stamp:
                shot.stamp(image, len(self.shots))
            data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
            path = self.folder / shot.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data[:2] + b"".join(_segments(shot)) + data[2:])
            path.with_suffix(".txt").write_text(self._land.labels(shot.camera))
            self.shots[shot.path] = shot

    def fly_again(self, paths, flight="train"):
        self.add(self.pilot.again([self.shots[path] for path in sorted(paths)], flight))


def settings_for(width):
    """Every window, in about the grid that the default recipe lays on a frame of 4,000 px."""
    return {"tile": 16 * math.ceil(width / 100), "background": "all"}


def draw(kind, folder, *, seed=0, frames=120, size=(640, 480), ground=None):
    """Kinds with little or no overlap have half of `frames`. For `ground`, see `Land`."""
    pilot = Pilot(np.random.default_rng([seed, zlib.crc32(kind.encode())]), frames, size)
    return Survey(KINDS[kind](pilot), folder, pilot, int(pilot.random.integers(2**62)), ground)


def _segments(shot):
    """EXIF and XMP, as DJI writes them."""
    if shot.second is None:
        return []
    exif, (day, second) = Image.Exif(), divmod(shot.second + 8 * 3600, 86_400)
    clock = f"{second // 3600:02d}:{second // 60 % 60:02d}:{second % 60:02d}"
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            ExifTags.Base.FocalLengthIn35mmFilm: FILM_FOCAL_MM,
            ExifTags.Base.DateTimeOriginal: f"2024:06:{day + 1:02d} {clock}",
        }
    )
    if shot.fix:
        latitude = HOME[0] + shot.fix[1] / 111_200
        longitude = HOME[1] + shot.fix[0] / 111_500 / math.cos(math.radians(HOME[0]))
        north, east = (
            (int(degrees), int(degrees * 60 % 60), round(float(degrees) * 3600 % 60, 4))
            for degrees in (latitude, longitude)
        )
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: north, 3: "E", 4: east})
    names = ("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")
    said = {"RelativeAltitude": shot.height_m} | dict(zip(names, shot.gimbal or (), strict=False))
    xmp = " ".join(f'drone-dji:{k}="{v:+.2f}"' for k, v in said.items() if v is not None)
    bodies = (exif.tobytes(), _XMP.format(xmp).encode())
    return [b"\xff\xe1" + (len(body) + 2).to_bytes(2) + body for body in bodies]
