"""Small pictures of trees, animals and cars, and putting them on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

OVERSAMPLING = 4
SHADOW = (16, 26, 24)
PAINTS = ((196, 40, 36), (36, 84, 176), (232, 186, 40), (226, 108, 32))
GLASS = (34, 44, 56)


@dataclass(frozen=True, slots=True)
class Sprite:
    picture: Image.Image
    shadow: Image.Image

    @classmethod
    def of(cls, picture: Image.Image) -> Self:
        return cls(picture, Image.fromarray(np.asarray(picture)[..., 3] // 2))

    def corner(self, x: int, y: int) -> tuple[int, int]:
        """The top left that centres it on x, y."""
        return x - self.picture.width // 2, y - self.picture.height // 2


def place(ground: Image.Image, sprites: Sequence[tuple[Sprite, int, int]], shadow_px: int) -> None:
    """All shadows go down first, so that none falls on a sprite."""
    for sprite, x, y in sprites:
        ground.paste(SHADOW, sprite.corner(x + shadow_px, y + shadow_px * 2 // 3), sprite.shadow)
    for sprite, x, y in sprites:
        ground.paste(sprite.picture, sprite.corner(x, y), sprite.picture)


def draw_tree(radius: float, random: Generator) -> Sprite:
    """Clumps of leaves, lighter towards the sun at the top left."""
    side = int(4.8 * radius)
    sprite = Image.new("RGBA", (side, side))
    pen = ImageDraw.Draw(sprite)
    leaf = np.array([56, 88, 44]) + random.uniform(-8, 10, 3)
    count = int(radius * 7)
    reach = np.sqrt(np.linspace(1, 0, count)) * random.uniform(0.75, 1, count)
    places = reach * np.exp(2j * np.pi * random.random(count))
    lights = 1.15 - 0.3 * (places.real + places.imag + reach) + random.normal(0, 0.13, count)
    colours = np.outer(lights.clip(0.55), leaf).astype(int).tolist()
    clumps = random.uniform(0.6, 1.2, count) * (5 + radius / 7)
    for at, clump, colour in zip(places * 1.8 * radius, clumps, colours, strict=True):
        pen.circle((side / 2 + at.real, side / 2 + at.imag), clump, tuple(colour))
    return Sprite.of(sprite.reduce(2))


def draw_cow(random: Generator) -> Image.Image:
    sprite, pen = _canvas(30, 12)
    hide = (30, 28, 30) if random.random() < 0.6 else (112, 54, 30)
    pen.rounded_rectangle((0, 4, 90, 44), 17, hide)
    pen.ellipse((78, 13, 119, 35), hide)
    pen.line((101, 5, 101, 43), hide, 6)
    for left in (random.uniform(8, 18), random.uniform(46, 56)):
        top = random.uniform(5, 19)
        pen.ellipse((left, top, left + random.uniform(16, 26), top + 24), (236, 232, 222))
    pen.ellipse((104, 19, 119, 29), (236, 232, 222))
    return sprite


def draw_sheep(random: Generator) -> Image.Image:
    sprite, pen = _canvas(21, 13)
    wool = int(random.integers(226, 246))
    pen.ellipse((56, 16, 83, 36), (58, 50, 46))
    pen.ellipse((0, 2, 66, 50), (wool - 22, wool - 26, wool - 40))
    pen.ellipse((6, 8, 60, 42), (wool, wool - 3, wool - 14))
    return sprite


def draw_car(random: Generator) -> Image.Image:
    sprite, pen = _canvas(44, 20)
    paint = PAINTS[random.integers(len(PAINTS))]
    pen.rounded_rectangle((0, 2, 175, 77), 20, paint)
    pen.rounded_rectangle((20, 10, 128, 69), 16, GLASS)
    pen.rounded_rectangle((38, 14, 102, 65), 8, tuple(min(255, part + 22) for part in paint))
    for top in (8, 57):
        pen.ellipse((160, top, 173, top + 14), (240, 238, 226))
    return sprite


def rotated(sprite: Image.Image, degrees: float) -> Sprite:
    """An oversampled sprite that faces right, rotated and cropped to what shows at final size."""
    small = sprite.rotate(degrees, expand=True).reduce(OVERSAMPLING)
    return Sprite.of(small.crop(small.getbbox()))


def _canvas(length_px: int, width_px: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    sprite = Image.new("RGBA", (length_px * OVERSAMPLING, width_px * OVERSAMPLING))
    return sprite, ImageDraw.Draw(sprite)
