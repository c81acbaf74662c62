"""Farmland from above: fields, a track and hedges."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw

from skytile.core.arrays import Floats
from skytile.demo.sprites import draw_tree, place

FIELD_PX = (760, 620)
# The colour of the ground, and of its rows where it has a crop
PASTURES = (((104, 134, 66), None), ((120, 142, 72), None), ((92, 126, 64), None))
CROPS = (
    ((190, 168, 104), (172, 148, 86)),
    ((134, 106, 78), (112, 88, 66)),
    ((122, 114, 76), (78, 116, 56)),
)
# Width in pixels and colour, from the verge inwards to the grass between the ruts
TRACK = ((104, (112, 130, 72)), (48, (150, 142, 108)), (36, (180, 166, 138)), (8, (146, 144, 104)))
GROUND_SHRINK = 2  # the ground is drawn small, as enlarging it smooths its edges
TREE_KINDS = 6


@dataclass(frozen=True, slots=True)
class Landscape:
    picture: Image.Image
    pastures: list[Floats]  # four corners each
    track: Floats  # (n, 2)


def draw_landscape(size: tuple[int, int], random: Generator) -> Landscape:
    lattice = _field_corners(size, random)
    ground = Image.new("RGB", (size[0] // GROUND_SHRINK, size[1] // GROUND_SHRINK))
    pen = ImageDraw.Draw(ground)
    pastures = []
    for row, column in product(range(len(lattice) - 1), range(lattice.shape[1] - 1)):
        corners = lattice[[row, row, row + 1, row + 1], [column, column + 1, column + 1, column]]
        grazed = (row + column) % 2 == 0 or random.random() < 0.2
        soil, crop = (PASTURES if grazed else CROPS)[random.integers(3)]
        pen.polygon(_ground_pixels(corners), soil)
        if crop:
            a, b, c, d = np.roll(corners, random.integers(2), axis=0)
            for line in np.linspace([a, d], [b, c], 52):
                pen.line(_ground_pixels(line), crop, 3)
        else:
            pastures.append(corners)
    track = lattice[len(lattice) // 2]
    for width, colour in TRACK:
        pen.line(_ground_pixels(track), colour, width // GROUND_SHRINK, joint="curve")
    picture = _add_value_noise(ground, random).resize(size, Image.Resampling.BILINEAR)
    _plant_hedges(picture, lattice, random)
    return Landscape(picture, pastures, track)


def _field_corners(size: tuple[int, int], random: Generator) -> Floats:
    """(rows, columns, 2): an uneven, tilted lattice that reaches past every edge."""
    lattice = np.stack(np.meshgrid(np.arange(7) - 3.0, np.arange(7) - 3.0), axis=-1)
    lattice += random.uniform(-0.14, 0.14, lattice.shape) + random.uniform(-0.3, 0.3, 2)
    tilt = random.uniform(-0.4, 0.4)
    turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    return np.asarray(lattice * FIELD_PX @ turn + np.divide(size, 2))


def _ground_pixels(points: Floats) -> list[float]:
    return list((points / GROUND_SHRINK).ravel())


def _add_value_noise(ground: Image.Image, random: Generator) -> Image.Image:
    """Lighter and darker patches of every size, each layer laid over the coarser ones."""
    light = np.full((2, 2), 128, np.float32)
    for patch_px, depth in ((128, 7), (32, 4), (8, 3.5), (2, 4.5)):
        size = (ground.width // patch_px, ground.height // patch_px)
        light = np.array(Image.fromarray(light).resize(size, Image.Resampling.BICUBIC))
        light += depth * random.standard_normal(light.shape, np.float32)
    shade = Image.fromarray(light).convert("L").resize(ground.size, Image.Resampling.BILINEAR)
    grain = random.integers(0, 14, (ground.height, ground.width), np.uint8)
    shade = Image.fromarray(np.asarray(shade) + grain)
    return ImageChops.add(ground, shade.convert("RGB"), offset=-135)


def _plant_hedges(picture: Image.Image, lattice: Floats, random: Generator) -> None:
    middle = len(lattice) // 2
    hedges = [pair for row in np.delete(lattice, middle, axis=0) for pair in pairwise(row)]
    for column in lattice.swapaxes(0, 1):  # these stop short of the track
        for half in (column[middle:].copy(), column[middle::-1].copy()):
            half[0] += (half[1] - half[0]) * 0.16
            hedges += pairwise(half)
    spots = np.vstack([np.linspace(start, end, 56) for start, end in hedges])
    spots += random.normal(0, 3.5, spots.shape)
    spots = spots[((spots > -60) & (spots < np.add(picture.size, 60))).all(axis=1)]
    bushes = [draw_tree(random.uniform(13, 21), random) for _ in range(TREE_KINDS)]
    trees = [draw_tree(random.uniform(32, 54), random) for _ in range(TREE_KINDS)]
    for sprites, chosen, shadow_px in ((bushes, spots, 8), (trees, spots[::23], 24)):
        kinds = random.integers(TREE_KINDS, size=len(chosen))
        planted = zip(kinds, chosen.astype(int).tolist(), strict=True)
        place(picture, [(sprites[kind], x, y) for kind, (x, y) in planted], shadow_px)
