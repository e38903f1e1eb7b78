"""The halo's mean shape: smooth where the readings are noise, and sharp where they show an edge."""

import numpy as np
from scipy import linalg, ndimage, sparse

from ads6311.calibration.fit.spots import Halos
from ads6311.calibration.gsf import KERNEL_COLS
from ads6311.calibration.spad.counting import Array
from ads6311_core.geometry import COLS

LEAST_GLARE = 1e-10
ROUNDS = 14
# Windows of (dy, dx) in which a faint streak, ring or blob would show, and the sigmas by which it must.
WINDOWS = ((1, 9), (1, 45), (3, 45), (7, 1), (21, 1), (21, 3), (21, 9), (21, 27), (3, 3), (7, 9))
MISSED_SIGMAS = 4.3


def mean_shape(halos: Halos, gain: Array) -> Array:
    """The plain mean of the halos, lifted clear of its noise so that it has a logarithm."""
    # Hot pixels count for less.
    weight = halos.events / (1 + halos.dark / np.median(halos.dark[halos.events > 0] + 1e-12))
    total = np.maximum((weight * gain).sum(0), 1e-30)
    mean = (weight * halos.glare).sum(0) / total
    noise = np.sqrt((weight**2 * (halos.dark + 1 / halos.events.clip(1)) / halos.events.clip(1)).sum(0)) / total
    nearest = ndimage.distance_transform_edt(weight.sum(0) == 0, return_distances=False, return_indices=True)
    return np.asarray(np.maximum(np.maximum(mean, noise), LEAST_GLARE)[*nearest])


def fit_shape(halos: Halos, gain: Array, shape: Array) -> Array:
    """Improve a noisy shape by penalised Poisson scoring of its logarithm.

    The penalty on each bend is the inverse of the bends about it, so bends that are only noise die away from one round
    to the next. It is eased wherever the residuals then show that something real was smoothed away.
    """
    rows = shape.shape[0]
    dy, dx = np.ogrid[-(rows // 2) : rows // 2 + 1, 1 - COLS : COLS]
    # The variance of the bends down and across that cost nothing: at first, those of an inverse square.
    free = np.tile((2 / np.maximum(dy**2 + dx**2, 1)) ** 2, (2, 1, 1))
    # Unknowns run down the columns, which keeps the system's band narrow.
    down = sparse.kron(sparse.eye(KERNEL_COLS), _bends(rows), "csr")
    across = sparse.kron(_bends(KERNEL_COLS), sparse.eye(rows), "csr")
    log_shape = np.log(shape)
    for turn in range(ROUNDS):
        expected = np.exp(log_shape) * gain
        precision = halos.precision(expected)
        total, pull = precision.sum(0), (precision * (halos.glare / expected - 1)).sum(0)
        if turn >= ROUNDS // 2:
            free = np.maximum(free, _missed_bends(total, pull))
        bend_down = ndimage.uniform_filter(np.diff(log_shape, 2, 0) ** 2, (1, 9)) + free[0, 1:-1]
        bend_across = ndimage.uniform_filter(np.diff(log_shape, 2, 1) ** 2, (3, 3)) + free[1, :, 1:-1]
        penalty = sum(
            bends.T @ sparse.diags(1 / np.abs(variance).T.ravel()) @ bends
            for bends, variance in ((down, bend_down), (across, bend_across))
        )
        system = sparse.dia_matrix(penalty + sparse.diags(total.T.ravel() + 1e-3))
        bands = np.zeros((2 * rows + 1, shape.size))
        bands[-system.offsets[system.offsets <= 0]] = system.data[system.offsets <= 0]
        step = linalg.solveh_banded(bands, pull.T.ravel() - penalty @ log_shape.T.ravel(), lower=True)
        log_shape = np.maximum(log_shape + np.clip(step.reshape(KERNEL_COLS, rows).T, -1, 1), np.log(LEAST_GLARE))
    return np.asarray(np.exp(log_shape))


def _missed_bends(precision: Array, pull: Array) -> Array:
    """[2, dy, dx]: the variance of the bends, down and across, that would let the shape follow what it has missed."""
    wanted = np.zeros((2, *precision.shape))
    for window in WINDOWS:
        mean_precision, mean_pull = (ndimage.uniform_filter(a, window, mode="constant") for a in (precision, pull))
        mean_precision = np.maximum(mean_precision, 1e-3)
        missed = mean_pull**2 * np.prod(window) > MISSED_SIGMAS**2 * mean_precision
        near = ndimage.maximum_filter(missed / mean_precision, np.add(window, 2))
        # A penalty of precision x width^4 smooths over about three widths.
        wanted = np.maximum(wanted, near * (2 / np.reshape(window, (2, 1, 1))) ** 4)
    return wanted


def _bends(size: int) -> sparse.csr_matrix:
    return sparse.csr_matrix(np.diff(np.eye(size), 2, axis=0))
