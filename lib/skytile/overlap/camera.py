"""A pinhole camera over level ground."""

import numpy as np

from skytile.core.arrays import Floats


def rotation(yaw_deg: Floats, pitch_deg: Floats, roll_deg: Floats) -> Floats:
    """(n, 3, 3) from a camera's forward, right and down to north, east and down.

    The order is ZYX, so roll turns the picture about the optical axis, and never moves that.
    """
    turned = np.eye(3)
    for degrees, (a, b) in ((yaw_deg, (0, 1)), (pitch_deg, (2, 0)), (roll_deg, (1, 2))):
        step, angle = np.tile(np.eye(3), (len(degrees), 1, 1)), np.radians(degrees)
        step[:, a, a] = step[:, b, b] = np.cos(angle)
        step[:, b, a], step[:, a, b] = np.sin(angle), -np.sin(angle)
        turned = turned @ step
    return turned


def to_ground(turn: Floats, sides: Floats) -> Floats:
    """(n, 3, 3) homographies from unit coordinates to east and north of the camera, in heights.

    `sides` are (n, 2): the picture's width and height, in focal lengths.
    """
    rays = np.zeros((len(sides), 3, 3))
    rays[:, 0, 2] = 1
    rays[:, [1, 2], [0, 1]], rays[:, 1:, 2] = sides, -sides / 2
    return np.asarray((turn @ rays)[:, [1, 0, 2]])
