"""True geometry of drawn frames: a lens over uneven ground. It shares no code with skytile."""

import math
from dataclasses import dataclass

import numpy as np

FILM_FOCAL_MM = 24
FOCAL = FILM_FOCAL_MM / (math.hypot(36, 24) * 0.8)  # in widths of the picture
_BARREL = 0.015  # moves a corner by about 1% of its distance from the centre


@dataclass(frozen=True)
class Terrain:
    """Knolls of 2 m, and a valley that runs north-east through `valley_at`."""

    valley_m: float = 0
    valley_at: tuple = (0, 0)

    def height(self, ground):
        east, north = ground[..., 0], ground[..., 1]
        knolls = 2 * np.sin(east / 31 + 1) * np.sin(north / 43)
        if not self.valley_m:
            return knolls
        across = 0.8 * (east - self.valley_at[0]) - 0.6 * (north - self.valley_at[1])
        return knolls - self.valley_m * np.exp(-((across / 60) ** 2))


def rotation(yaw, pitch, roll):
    """From a camera's forward, right and down to north, east and down. Degrees, in ZYX order."""
    angles = np.radians([yaw, pitch, roll])
    (cz, cy, cx), (sz, sy, sx) = np.cos(angles), np.sin(angles)
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    return about_z @ about_y @ np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])


@dataclass(frozen=True, eq=False)
class Camera:
    """Ground is (..., 2) metres east and north. Pixels are (..., 2) x and y from the corner."""

    at: np.ndarray
    height_m: float
    turn: np.ndarray  # as `rotation` gives it
    size: tuple
    terrain: Terrain

    def to_ground(self, pixels):
        lens = (pixels - np.divide(self.size, 2)) / (FOCAL * self.size[0])
        lens = lens * (1 + _BARREL * (lens**2).sum(-1, keepdims=True))
        rays = self.turn[:, 0] + lens @ self.turn[:, 1:].T
        slope = rays[..., 1::-1] / rays[..., 2:]
        ground = self.at + slope * self.height_m
        for _ in range(24 if self.terrain.valley_m else 3):
            ground = self.at + slope * (self.height_m - self.terrain.height(ground))[..., None]
        return ground

    def to_pixels(self, ground):
        """Far outside the picture for ground that lies behind the camera."""
        drop = self.height_m - self.terrain.height(ground)
        rays = np.concatenate([(ground - self.at)[..., ::-1], drop[..., None]], -1) @ self.turn
        lens = straight = (rays[..., 1:] / rays[..., :1].clip(1e-6)).clip(-2, 2)
        for _ in range(3):
            lens = straight / (1 + _BARREL * (lens**2).sum(-1, keepdims=True))
        return lens * FOCAL * self.size[0] + np.divide(self.size, 2)

    def bounds(self):
        """West and south, then east and north, with 3 m to spare."""
        steps = np.linspace(0, 1, 7)
        ground = self.to_ground(np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * self.size)
        return np.array([ground.min(0) - 3, ground.max(0) + 3])
