"""A calibration, laid out for the kernels.

Inside the default method, time is in bins, and names the middle of a pulse's main peak as a pixel without skew would
stamp it.
Light is in photons a shot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS, RANGE_M_PER_NS, ROWS
from ads6311_core.jit.lanes import WIDTH

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

BANDS = ROWS // BAND_ROWS
PHASES = 64  # steps of a shape's table in one bin
TILE_COLS = 16  # sources this close share one GSF
BLOCK_COLS = 8  # the halo of dim sources is worked out on columns this wide
BLOCKS = COLS // BLOCK_COLS
CORE = 2  # pixels about a dim source whose glare is too sharp for those blocks
DIRT_COLS = (12.0, 48.0, np.inf)  # the three parts of what a dirty window scatters fade by e over so many columns
LOOKUP_STEPS = 256
WALK_FLUX = 8.0
EDGE_STEPS = 24
DEAD_ZERO = 2 * WIDTH  # the index of lag 0 in `still_dead`
SHAPE_BINS = 2 * WIDTH  # the most that is read from a shape at once, and so the zeros at each end of its table


class Shape(NamedTuple):
    """A function of time, in bins."""

    table: Floats
    """[phase, n]: its value in the bin that starts at `first + n + phase / PHASES`."""
    first: float


class Timing(NamedTuple):
    """How light becomes counts."""

    pulse: Shape
    """Its share in each bin, with time from its middle."""
    later: Shape
    """How that changes as the pulse comes later."""
    lead: float
    """The pulse begins this long before its middle."""
    trail: float
    """And ends this long after."""
    spread: float
    """The standard deviation of its main part."""
    reach: float
    """Two pulses this far apart no longer pass for one."""
    peak_share: float
    """The most of it that one bin can hold."""
    core_bins: float
    """The bins of daylight that a pulse competes with."""
    template: Floats
    """Its main part in an odd number of bins, of which the middle one holds its own middle."""
    still_dead: Floats
    """The share of fired shots that is not armed n bins later, at `DEAD_ZERO + n`."""
    dead_after_pulse: Shape
    """The same for the shots that a faint pulse fired, with time from its middle."""
    dead_bins: float
    """The sum of `still_dead`."""
    blind_bins: int
    """No shot is back sooner."""
    rearm_bins: float
    afterpulse: float
    flux_by_width: Floats
    """The flux at which pile-up narrows a return to `n / LOOKUP_STEPS` of `width`."""
    width: float
    walk_by_flux: Floats
    """How long after the mean count the pulse's middle is, at a flux of `WALK_FLUX n / (LOOKUP_STEPS - n)`."""
    edge_by_flux: Floats
    """How long before its middle a pulse has brought one photon a shot, at a flux of `exp(n / EDGE_STEPS)`."""
    skew: Floats
    near_flux: Floats
    near: Shape
    """The false near-range peak."""
    near_end: float
    zero: float
    """The time of a return from no distance."""
    m_per_bin: float


class Optics(NamedTuple):
    """Where a source's light goes. `dy` is the target's row minus the source's, plus the reach in rows."""

    fine: Floats
    """[band, source tile, dy, target column - source column + the tile's last column]"""
    coarse: Floats
    """[band, source block, dy, target block], without the core."""
    core: Floats
    """[band, tile, dy + CORE, dx + CORE]"""
    beam: Floats
    """The calibration's `relative_beam`."""
    scatter: float
    """Glare over direct light on an even wall."""
    dirt: Floats
    """[part, target column - source column + COLS]: each part of `Dirt` but the first, which is alike in every row."""
    coarse_dirt: Floats
    """[part, target block - source block + BLOCKS]"""


def timing_tables(calibration: Calibration) -> Timing:
    pulse, pileup, near_peak = calibration.pulse, calibration.pileup, calibration.near_peak
    bin_ns = calibration.holds_for.bin_width_s * 1e9
    (middle_ns, spread_ns), begin_ns, end_ns = pulse.main_peak_ns(bin_ns), *map(pulse.quantile_ns, (1e-6, 1 - 1e-6))
    lead, trail = (middle_ns - begin_ns) / bin_ns, (end_ns - middle_ns) / bin_ns

    spread = max(spread_ns / bin_ns, 0.5)

    def arrived(t: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(pulse.cdf(middle_ns + t * bin_ns), np.float64)

    def share(t: NDArray[np.floating]) -> NDArray[np.float64]:
        return arrived(t + 1) - arrived(t)

    def near(t: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(np.interp(t, np.arange(-1, len(near_shape) + 1), np.pad(near_shape, 1)))

    def dead_after_pulse(t: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(share(t[..., None] - lags) @ still_dead)

    near_shape = np.trim_zeros(near_peak.shape, "b") if near_peak else np.zeros(0)
    t = np.arange(-lead - 1, trail, 1 / PHASES)
    lags = np.arange(1, (calibration.dead_time.dead_ns + 8 * calibration.dead_time.rearm_ns) / bin_ns + 2)
    still_dead = calibration.dead_time.still_dead(lags + 0.5, bin_ns)  # a shot may re-arm and fire in the same bin
    taps = min(np.ceil(2 * spread), WIDTH)

    width = np.sqrt(np.minimum.accumulate(pileup.variance_ns2[0][pileup.flux >= 0.1])) / bin_ns
    steps = np.arange(LOOKUP_STEPS)
    log_flux = np.log(pileup.flux[pileup.flux >= 0.1])
    flux_by_width = np.exp(np.interp(steps / LOOKUP_STEPS * width[0], width[::-1], log_flux[::-1]))
    walk_ns = middle_ns - np.interp(WALK_FLUX * steps / (LOOKUP_STEPS - steps), pileup.flux, pileup.shift_ns[0])
    return Timing(
        pulse=_shape(share, -lead, trail),
        later=_shape(lambda t: (share(t - 0.5 / PHASES) - share(t + 0.5 / PHASES)) * PHASES, -lead, trail),
        lead=float(lead),
        trail=float(trail),
        spread=spread,
        reach=3 * spread,
        peak_share=float(share(t).max()),
        core_bins=float(PHASES / (share(t) ** 2).sum()),
        template=_floats(share(np.arange(-taps, taps + 1) - 0.5)),
        still_dead=_floats(np.pad(still_dead, (DEAD_ZERO + 1, 2 * WIDTH))),
        dead_after_pulse=_shape(dead_after_pulse, 0, len(still_dead)),
        dead_bins=float(still_dead.sum()),
        blind_bins=int((still_dead > 1 - 1e-6).sum()),
        rearm_bins=calibration.dead_time.rearm_ns / bin_ns,
        afterpulse=float(calibration.dead_time.afterpulse),
        flux_by_width=_floats(flux_by_width),
        width=float(width[0]),
        walk_by_flux=_floats(walk_ns / bin_ns),
        edge_by_flux=_floats([(middle_ns - pulse.quantile_ns(s)) / bin_ns for s in np.exp(-steps / EDGE_STEPS)]),
        skew=_floats(calibration.skew_ns / bin_ns),
        near_flux=_floats(near_peak.flux if near_peak else np.zeros((ROWS, COLS))),
        near=_shape(near, 0, len(near_shape)),
        near_end=float(len(near_shape)),
        zero=float(middle_ns / bin_ns),
        m_per_bin=bin_ns * RANGE_M_PER_NS,
    )


def _shape(function: Callable[[NDArray[np.floating]], NDArray[np.float64]], begin: float, end: float) -> Shape:
    first = np.floor(begin) - SHAPE_BINS - 2
    return Shape(
        _floats(function(np.arange(first, end + SHAPE_BINS + 3) + np.arange(PHASES)[:, None] / PHASES)), float(first)
    )


def optics_tables(calibration: Calibration) -> Optics:
    gsf, tiles = calibration.gsf, COLS // TILE_COLS
    beam = _floats(gsf.relative_beam)
    reach = (len(beam) + BAND_ROWS) // 2 - 1
    fine = np.empty((BANDS, tiles, 2 * reach + 1, COLS + TILE_COLS), np.float32)
    coarse = np.empty((BANDS, BLOCKS, 2 * reach + 1, BLOCKS), np.float32)
    core = np.empty((BANDS, tiles, 2 * CORE + 1, 2 * CORE + 1), np.float32)
    near = np.s_[:, reach - CORE : reach + CORE + 1, COLS - 1 - CORE : COLS + CORE]
    # The mean over every pair of a source block's and a target block's columns, by the distance between the blocks.
    apart = np.arange(1 - COLS, COLS)[:, None] / BLOCK_COLS - np.arange(1 - BLOCKS, BLOCKS)
    block_mean = _floats(np.maximum(1 - np.abs(apart), 0) / BLOCK_COLS)
    for band in range(BANDS):
        rows = np.full(tiles, (band + 0.5) * BAND_ROWS - 0.5)
        kernels = gsf.kernels(rows, (np.arange(tiles) + 0.5) * TILE_COLS - 0.5)
        for tile in range(tiles):
            left = COLS - (tile + 1) * TILE_COLS
            fine[band, tile, :, :-1] = kernels[tile, :, left : left + COLS + TILE_COLS - 1]
        rim = kernels[:, reach - 1 : reach + 2, [COLS - 2 - CORE, COLS + CORE]].mean((1, 2))
        core[band] = np.maximum(kernels[near] - rim[:, None, None], 0)
        kernels[near] -= core[band]
        blurred = kernels @ block_mean
        for block in range(BLOCKS):
            coarse[band, block] = blurred[block * tiles // BLOCKS, :, BLOCKS - 1 - block : 2 * BLOCKS - 1 - block]
    fine[..., -1] = 0
    middle = fine[BANDS // 2, tiles // 2]
    lit = np.convolve(beam, np.full(BAND_ROWS, 1 / BAND_ROWS))[::-1]
    scatter = float(lit @ middle.sum(1))
    dirt = np.exp(-np.abs(np.arange(-COLS, COLS)) / np.array(DIRT_COLS)[:, None])
    dirt *= scatter / lit.sum() / dirt[:, COLS // 2 : -COLS // 2].sum(1, keepdims=True)
    return Optics(fine, coarse, core, beam, scatter, _floats(dirt), _floats(dirt[:, ::BLOCK_COLS]))


def _floats(values: object) -> Floats:
    return np.array(values, np.float32, order="C")
