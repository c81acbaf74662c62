"""Generated surveys whose true footprints are known, as headers alone or as files with pixels."""

import io
import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import shapely
from PIL import ExifTags, Image

from skytile.core.groups import by_key
from skytile.geometry.grid import Grid
from skytile.geometry.windows import grid
from skytile.overlap.footprints import footprints_of
from skytile.overlap.graph import Graph
from skytile.recipe import SPLITS, Recipe
from skytile.sources.header import Geotag, Header
from skytile.sources.source import ALL_WITHHELD, MIXED, ZONES
from skytile.splits import remarks
from skytile.splits.by_ground import split_by_ground
from skytile.splits.by_name import split_by_name
from skytile.splits.table import Table, with_given_splits

NAMES = (None, *SPLITS, MIXED)
HOME = (47.0, 11.0)
FILM_FOCAL_MM = 24
SPREAD = math.hypot(36, 24) * 0.8 / FILM_FOCAL_MM
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description drone-dji:RelativeAltitude="{0.height_m}"'
    ' drone-dji:GimbalYawDegree="{0.heading_deg}" drone-dji:GimbalPitchDegree="{0.pitch_deg}"/>'
    "</x:xmpmeta>"
)


@dataclass(frozen=True)
class Source:
    path: str
    header: Header | None
    classes: tuple  # of its objects
    given_split: str | None = None
    split: str | None = None
    zones: Grid | None = None

    @property
    def flight(self):
        return self.path.rpartition("/")[0]

    @property
    def status(self):
        return "buffer" if self.zones == ALL_WITHHELD else "tiled"


@dataclass(frozen=True)
class Shot:
    source: Source
    to_ground: np.ndarray  # the true homography from pixels to metres east and north of HOME

    def ground(self, xywh):
        """Polygons, for windows of this frame."""
        points = xywh[:, None, :2] + xywh[:, None, 2:] * [[0, 0], [1, 0], [1, 1], [0, 1]]
        mapped = points @ self.to_ground[:, :2].T + self.to_ground[:, 2]
        return shapely.polygons(mapped[..., :2] / mapped[..., 2:])


def survey(
    name,
    lines,
    frames,
    *,
    at=(0, 0),
    home=HOME,
    heading=0,
    overlap=(0.75, 0.65),
    height=70,
    pitch=-90,
    size=(4000, 3000),
    gps_noise=1.0,
    sway=0.5,
    says=None,
):
    """Out along one line and back along the next. `says` may change what each geotag states."""
    random = np.random.default_rng(list(name.encode()))
    width = SPREAD * height
    along, across = width * size[1] / size[0] * (1 - overlap[0]), width * (1 - overlap[1])
    shots = []
    for number in range(lines * frames):
        line, step = divmod(number, frames)
        step = frames - 1 - step if line % 2 else step
        place = complex(*at) + complex(line * across, step * along) * np.exp(
            -1j * np.radians(heading)
        )
        yaw = (heading + 180 * line) % 360
        angles = np.array([yaw, pitch + 90, 0]) + random.normal(0, sway, 3) * [2, 1, 1]
        east, north = random.normal([place.real, place.imag], gps_noise).tolist()
        latitude = home[0] + north / 111_320
        longitude = (home[1] + east / 111_320 / np.cos(np.radians(latitude)) + 180) % 360 - 180
        tag = Geotag(latitude, float(longitude), height, yaw, pitch, SPREAD)
        header = Header("jpeg", *size, geotag=says(tag) if says else tag)
        source = labelled(
            f"{name}/{number:05d}.jpg", random.integers(0, 3, random.poisson(4)), header
        )
        shots.append(Shot(source, _camera(place, height, np.radians(angles), size)))
    return shots


def without_height(tag):
    return replace(tag, height_m=None, heading_deg=None, pitch_deg=None)


def labelled(path, categories=(), header=None, **fields):
    return Source(path, header, tuple(categories), **fields)


def _camera(place, height, angles, size):
    (cos_yaw, cos_tilt, cos_roll), (sin_yaw, sin_tilt, sin_roll) = np.cos(angles), np.sin(angles)
    rays = [[1, 0, -size[0] / 2], [0, -1, size[1] / 2], [0, 0, max(size) / SPREAD]]
    roll = [[cos_roll, 0, sin_roll], [0, 1, 0], [-sin_roll, 0, cos_roll]]
    tilt = [[1, 0, 0], [0, cos_tilt, sin_tilt], [0, -sin_tilt, cos_tilt]]
    yaw = [[cos_yaw, sin_yaw, 0], [-sin_yaw, cos_yaw, 0], [0, 0, 1]]
    return (
        np.array([[height, 0, place.real], [0, height, place.imag], [0, 0, 1]])
        @ yaw
        @ tilt
        @ roll
        @ rays
    )


def texture(seed, size, contrast=40):
    """Ground with detail at every scale."""
    random = np.random.default_rng(seed)
    layers = (
        Image.fromarray(random.standard_normal((size[1] // step + 2, size[0] // step + 2), "f4"))
        for step in (3, 7, 17, 41)
    )
    levels = sum(np.asarray(layer.resize(size, Image.Resampling.BICUBIC)) for layer in layers)
    return Image.fromarray((128 + levels * contrast / 2).clip(0, 255).astype(np.uint8))


@cache
def _land(seed):
    return texture(seed, (3000, 3000))


def jpeg(image, **options):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85, **options)
    return file.getvalue()


def write(shots, folder, *, geotags=True, land=0):
    """Photographs of one land, from 250 m south-west of HOME to 950 m north-east, with labels."""
    to_land = np.array([[2.5, 0, 625], [0, -2.5, 2375], [0, 0, 1]])
    for shot in shots:
        header, matrix = shot.source.header, to_land @ shot.to_ground
        terms = (matrix / matrix[2, 2]).ravel()[:8]
        image = _land(land).transform(
            header.size, Image.PERSPECTIVE, terms, Image.Resampling.BILINEAR
        )
        path = folder / shot.source.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg(image, **(tags_of(header.geotag) if geotags else {})))
        path.with_suffix(".txt").write_text("0 0.5 0.5 0.05 0.05\n")


def tags_of(tag):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = FILM_FOCAL_MM
    latitude, longitude = (
        (int(degrees), int(degrees * 60 % 60), round(degrees * 3600 % 60, 4))
        for degrees in (tag.latitude, tag.longitude)
    )
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: latitude, 3: "E", 4: longitude})
    return {"exif": exif} | ({"xmp": XMP.format(tag).encode()} if tag.height_m else {})


def split(sources, settled=(), **settings):
    """From headers alone: the sources as drawn, and the remarks. `settled` ones are only there."""
    recipe, every = Recipe(**settings), [*sources, *settled]
    count, nowhere = len(every), np.zeros(len(every), bool)
    before, given = (
        np.array([NAMES.index(name) - 1 for name in names], np.int64)
        for names in ([each.split for each in every], [each.given_split for each in every])
    )
    table = Table(
        paths=[each.path for each in every],
        flights=by_key(each.flight for each in every),
        flight_names=[each.flight for each in every],
        sizes=np.array([each.header.size if each.header else (1, 1) for each in every]),
        footprints=footprints_of([each.header for each in every], recipe.footprint),
        splits=before,
        given=nowhere,
        in_use=~nowhere,
        unseen=np.arange(count) < len(sources),
        plain=nowhere,
        zones={row: each.zones for row, each in enumerate(every) if each.zones},
        blank={r: s.header.blank for r, s in enumerate(sources) if s.header and s.header.blank},
    )
    table = with_given_splits(table, given, recipe)
    rows = np.repeat(np.arange(count), [len(each.classes) for each in every])
    classes = np.array([kind for each in every for kind in each.classes], np.int64)
    loose = table.loose[rows]
    boxes = np.tile([10.0, 10, 30, 30], (loose.sum(), 1))
    table = replace(
        table, object_rows=rows[loose], object_classes=classes[loose], object_boxes=boxes
    )
    if recipe.split_by == "auto":
        result = split_by_ground(table, Graph.joined([]), recipe)
        after, said = result.table, remarks.on_ground(table, result, Graph.joined([]), recipe)
    else:
        after, strays = split_by_name(table, recipe)
        said = remarks.on_named_units(table, after, strays, recipe)
    return [
        replace(each, split=NAMES[after.splits[row] + 1], zones=after.zones.get(row))
        for row, each in enumerate(sources)
    ], said


def windows_in_use(source, recipe, split):
    windows = grid(source.header.size, recipe)
    if source.zones:
        return windows[source.zones.within(ZONES[split], windows, source.header.size)]
    return windows if source.split == split and source.status != "buffer" else windows[:0]


@dataclass(frozen=True)
class Verdict:
    leak: float  # the largest share of a held-out split's ground that another split shows
    withheld: float  # of the tiles
    tiles: dict  # shares of those in use
    sources: dict


def judge(shots, sources, **settings):
    """By the true footprints of the windows that may be used."""
    recipe, by_path = Recipe(**settings), {source.path: source for source in sources}
    ground, tiles, used = {}, dict.fromkeys(ZONES, 0), dict.fromkeys(ZONES, 0)
    for name in ZONES:
        pieces = []
        for shot in shots:
            source = by_path[shot.source.path]
            windows = windows_in_use(source, recipe, name)
            tiles[name] += len(windows)
            used[name] += len(windows) > 0
            if len(windows) and not source.zones:
                windows = np.array([[0, 0, *source.header.size]])
            pieces += list(shot.ground(windows))
        ground[name] = np.array(pieces, object)
    total = sum(len(grid(shot.source.header.size, recipe)) for shot in shots)
    leaks = [0]
    for name in ("val", "test"):
        ours = shapely.union_all(ground[name])
        theirs = np.concatenate([pieces for other, pieces in ground.items() if other != name])
        shapely.prepare(ours)
        shared = ours.intersection(shapely.union_all(theirs[shapely.intersects(ours, theirs)]))
        leaks.append(shared.area / (ours.area or 1))
    shares = ({k: v / sum(each.values()) for k, v in each.items()} for each in (tiles, used))
    return Verdict(max(leaks), 1 - sum(tiles.values()) / total, *shares)


def labelled_files(images):
    """By name, with no suffix. Each has one object."""
    files = {}
    for name, image in images.items():
        files |= {f"{name}.jpg": jpeg(image), f"{name}.txt": b"0 0.5 0.5 0.1 0.1\n"}
    return files


def video(name, scene, *, turn=0, frames=3, start_px=0, pan_px=2):
    """Frames of 320 x 240 with no position, along a strip of land."""
    land, lefts = texture(scene, (2500, 240)), (start_px + n * pan_px for n in range(frames))
    views = (land.crop((left, 0, left + 320, 240)).rotate(turn, expand=True) for left in lefts)
    return labelled_files({f"{name}/{n:02d}": view for n, view in enumerate(views)})
