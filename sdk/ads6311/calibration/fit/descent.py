"""Robust least squares for many residuals and about a hundred unknowns.

scipy's `least_squares` takes an SVD of the whole Jacobian at each step, and its threads make that ten times slower on a
busy machine. The normal equations take one matrix product.
"""

from collections.abc import Callable

import numpy as np

from ads6311.calibration.spad.counting import Array

OUTLIER_SIGMAS = 3.0  # larger residuals cost in proportion, and not as their square
MOST_STEPS = 40
MOST_DAMPING = 1e12
SETTLED = 1e-4  # a step that gains less than this share of the cost is the last


def descend(errors: Callable[[Array], Array], jacobian: Callable[[Array], Array], start: Array) -> Array:
    """The unknowns, each of order 1, at which the errors (in sigmas) are least: Levenberg's method."""

    def costs(sigmas: Array) -> Array:
        return np.hypot(1, sigmas / OUTLIER_SIGMAS)

    best, sigmas, damping = start, errors(start), 10.0
    for _ in range(MOST_STEPS):
        before = costs(sigmas)
        slopes = jacobian(best) / np.sqrt(before)[:, None]
        normal, pull = slopes.T @ slopes, np.einsum("rk,r->k", slopes, sigmas / np.sqrt(before))
        while damping < MOST_DAMPING:
            trial = best - np.linalg.solve(normal + damping * np.eye(len(best)), pull)
            if (gain := (before - costs(trial_sigmas := errors(trial))).sum()) > 0:
                break
            damping *= 10
        else:
            break
        best, sigmas, damping = trial, trial_sigmas, max(damping / 5, 1e-3)
        if gain < SETTLED * (before - 1).sum():
            break
    return best
