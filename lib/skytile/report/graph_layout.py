"""Where the pictures of a connected overlap graph lie, from its homographies alone.

Rotation averaging and then translation averaging, in the plane. Points are x + iy, in long sides
of a picture, so a turn with a scaling is one product.
"""

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Floats
from skytile.overlap.graph import CENTRE, Graph, mapped

Complex = NDArray[np.complex128]

_STEP = 0.01
# Toward equal scales: along a line of obliques, each picture looks larger than the one before.
_SCALE_PRIOR = 0.3
_ANCHOR = 1e-9  # fixes the turn and the shift of the whole, which the pairs leave free


def centres(graph: Graph, sizes: Floats) -> Floats:
    """(n, 2) for pictures of these (n, 2) sizes, with the longest extent across."""
    ours, theirs, turn = _similarities(graph, sizes / sizes.max(1, keepdims=True))
    count = len(sizes)
    # Angles wrap, so a spanning tree gives them roughly, and least squares spreads its errors.
    rough = _angles_along_tree(graph, np.angle(turn), count)
    misses = np.angle(turn * np.exp(1j * (rough[graph.second] - rough[graph.first])))
    angles = rough + _fit_differences(graph, misses, count, _ANCHOR)
    scales = _fit_differences(graph, np.log(abs(turn)), count, _SCALE_PRIOR)
    poses = np.exp(scales + 1j * angles)
    steps = poses[graph.second] * theirs - poses[graph.first] * ours
    points = _fit_differences(graph, np.column_stack([steps.real, steps.imag]), count, _ANCHOR)
    flat = (points - points.mean(0)) @ [1, 1j]
    flat *= np.exp(-0.5j * np.angle((flat**2).sum()))
    return np.column_stack([flat.real, flat.imag])


def _similarities(graph: Graph, sides: Floats) -> tuple[Complex, Complex, Complex]:
    """A point that each pair shares, from either picture's centre, and the turn and scale there."""
    other_centre = np.hstack(mapped(graph.reversed().matrix, CENTRE))
    shared = ((other_centre + 0.5) / 2).clip(0, 1)
    from_shared = np.tile(np.eye(3), (len(graph), 1, 1))
    from_shared[:, :2, 2] = shared
    x, y = mapped(graph.matrix @ from_shared, np.array([[0, _STEP, 0], [0, 0, _STEP], [1, 1, 1]]))
    (width, height), there = sides[graph.first].T, sides[graph.second]
    theirs, right, below = ((x - 0.5) * there[:, :1] + 1j * (y - 0.5) * there[:, 1:]).T
    turn = ((right - theirs) / width - 1j * (below - theirs) / height) / (2 * _STEP)
    ours = ((shared - 0.5) * sides[graph.first]) @ [1, 1j]
    # A point near the horizon would throw its picture far away.
    theirs /= np.maximum(abs(theirs), 1)
    return ours, theirs, abs(turn).clip(0.1, 10) * np.exp(1j * np.angle(turn))


def _angles_along_tree(graph: Graph, turns: Floats, count: int) -> Floats:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order

    links = coo_array((np.ones(len(graph)), (graph.first, graph.second)), (count, count))
    order, parents = breadth_first_order(links.tocsr(), 0, directed=False)
    pairs = zip(graph.first.tolist(), graph.second.tolist(), strict=True)
    turn_of = dict(zip(pairs, turns.tolist(), strict=True))
    angles = np.zeros(count)
    for row, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        turn = turn_of[row, parent] if (row, parent) in turn_of else -turn_of[parent, row]
        angles[row] = angles[parent] + turn
    return angles


def _fit_differences(graph: Graph, differences: Floats, count: int, prior: float) -> Floats:
    """Least-squares values for which each pair's first less its second is the difference."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import spsolve

    identity = eye_array(count, format="csr")
    incidence = identity[graph.first] - identity[graph.second]
    laplacian = (incidence.T @ incidence + prior * identity).tocsc()
    return np.asarray(spsolve(laplacian, incidence.T @ differences))
