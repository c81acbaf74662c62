"""Sparse Levenberg-Marquardt with a Cauchy loss on whole blocks of residuals.

SciPy's `least_squares` weighs each number on its own, and solves sparse steps only iteratively.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skytile.core.arrays import Floats, Ints

_LENIENCIES = (12, 3, 1)  # A rough first guess must not make outliers of sound measurements.
_MOST_STEPS = 25
_LEAST_GAIN = 1e-3
_NUDGE = 1e-5


class Term(NamedTuple):
    columns: Ints  # (blocks, k) the unknowns that each block depends on
    residuals: Callable[[Floats], Floats]  # from their values to (blocks, m) standard deviations
    outlying: float = 2.5  # the length of a block at which it counts half

    def weights(self, residuals: Floats, leniency: float) -> Floats:
        return np.asarray(1 / (1 + (residuals**2).sum(1) / (self.outlying * leniency) ** 2))


def minimised(terms: Sequence[Term], unknowns: Floats) -> Floats:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import spsolve

    terms = [term for term in terms if len(term.columns)]
    for leniency in _LENIENCIES:
        damping = 1e-6
        for _ in range(_MOST_STEPS):
            now = [term.residuals(unknowns[term.columns]) for term in terms]
            weights = [term.weights(each, leniency) for term, each in zip(terms, now, strict=True)]
            hessian, gradient = _normal_equations(terms, weights, unknowns)
            before = _cost(terms, weights, unknowns)
            while damping < 1e6:
                damped = hessian + diags_array(damping * hessian.diagonal() + 1e-9)
                trial = unknowns - spsolve(damped.tocsc(), gradient)
                if (after := _cost(terms, weights, trial)) <= before:
                    unknowns, damping = trial, damping / 10
                    break
                damping = max(damping * 20, 1e-6)
            else:
                break
            if before - after <= _LEAST_GAIN * before:
                break
    return unknowns


def _cost(terms: Sequence[Term], weights: Sequence[Floats], unknowns: Floats) -> float:
    try:
        with np.errstate(all="ignore"):
            squares = [(term.residuals(unknowns[term.columns]) ** 2).sum(1) for term in terms]
    except np.linalg.LinAlgError:  # a wild step
        return np.inf
    return float(sum(map(np.dot, squares, weights)))


def _normal_equations(
    terms: Sequence[Term], weights: Sequence[Floats], unknowns: Floats
) -> tuple[Any, Floats]:
    from scipy.sparse import coo_array

    count = len(unknowns)
    hessian, gradient = coo_array((count, count)).tocsr(), np.zeros(count)
    for term, weight in zip(terms, weights, strict=True):
        values = unknowns[term.columns]
        residuals = term.residuals(values)
        nudged = [term.residuals(values + nudge) for nudge in np.eye(values.shape[1]) * _NUDGE]
        jacobian = (np.stack(nudged, 1) - residuals[:, None]) / _NUDGE
        weighted = jacobian * weight[:, None, None]
        np.add.at(gradient, term.columns, (weighted @ residuals[..., None])[..., 0])
        rows, columns = np.broadcast_arrays(term.columns[..., None], term.columns[:, None])
        blocks = weighted @ jacobian.transpose(0, 2, 1)
        hessian += coo_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (count, count))
    return hessian, gradient
