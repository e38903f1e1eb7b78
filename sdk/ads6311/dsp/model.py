"""What the numpy reference and the fast kernels both start from: a unit's tables, and a frame's conditions."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ads6311.dsp.air import AirModel
from ads6311.dsp.depth import Floats
from ads6311.dsp.method import Echoes, Estimate
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.tables import SEGMENTS, TILE_ROWS, Curve, floats, optics_of, timing_of
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SEGMENT_COLS

if TYPE_CHECKING:
    from ads6311.calibration import Calibration
    from ads6311.calibration.illumination import Illumination
    from ads6311_drivers.frames import Sampling

DUST_SR = 50.0  # extinction over backscatter: fog has 20, so what is clear in dust is clear in fog
USUAL_WHITE_FLUX = 5.0  # scales fog where the calibration has no better figure
FEWEST_SURFACES = 20  # daylight makes fewer; so many show that the laser fired

Ints = NDArray[np.int64]


class Bands(NamedTuple):
    """Which pixels are lit and read together."""

    rows: Ints
    """[channel, segment, 6]: the rows that it reads, and then -1."""
    beam: Floats
    """[channel, 192, segment]: its light on a row, over the light by which that row was measured."""
    tile: Ints
    """[channel]: which row of `Optics.glare` it is in."""
    lit_cols: Ints
    """[segment, 2]: the first column that is lit together with it, and the one after the last."""


class Conditions(NamedTuple):
    """What holds for a whole frame."""

    shots: float
    bands: Bands
    drift: float
    window: Curve
    window_flux: Floats
    """[192, 256]: the echo of the unit's window is `window` times this and `strength`."""
    fog: Curve
    white_flux: Floats
    """[192, 256]: the direct light of a white surface at 1 m, at calibration. Fog's is `fog` times this."""
    spread: float
    """All the light that a pixel gets from an even wall, over its direct light."""
    strength: float
    """Of the laser now; 0 where the calibration has no `white_flux`."""
    laser_seen: bool
    extinction_per_m: float
    farthest_m: float
    """The bins hold every surface up to here; 0 if they begin too late to hold the nearest."""


class Model:
    """The base of both forms of the default method."""

    echoes, window_bins, predicts_glare = 4, 16, True

    def __init__(self, calibration: Calibration, parameters: Parameters | None = None) -> None:
        self.parameters = parameters or Parameters()
        with threadpool_limits(1):  # BLAS threads spin on a busy machine, and make this ten times slower
            self.timing, self.optics = timing_of(calibration), optics_of(calibration)
        self._spread = 1 + float(self.optics.focus.sum()) + self.optics.scatter
        self._air = AirModel(calibration, self.timing, self._spread)
        self._unknown_white = np.full((ROWS, COLS), USUAL_WHITE_FLUX)
        self._layout: tuple[Illumination, Sampling, Bands, Floats] | None = None

    def conditions(self, echoes: Echoes) -> Conditions:
        lit, timing, sampling, layout = echoes.illumination, self.timing, echoes.sampling, self._layout
        assert lit is not None and echoes.shots is not None
        if not (layout and layout[0] is lit and layout[1] == sampling):
            white = floats(self._unknown_white if lit.white_flux is None else lit.white_flux)
            self._layout = layout = lit, sampling, _bands(lit, sampling), white
        air = self._air(echoes, layout[3])
        farthest_m = max(echoes.last_bin - timing.trail - timing.zero, 0) * timing.m_per_bin
        return Conditions(
            shots=float(echoes.shots),
            bands=layout[2],
            drift=air.drift,
            window=Curve(self._air.window.table * np.float32(air.strength), self._air.window.first),
            window_flux=self._air.window_flux,
            fog=air.fog,
            white_flux=layout[3],
            spread=self._spread,
            strength=0.0 if lit.white_flux is None else air.strength,
            laser_seen=air.seen,
            extinction_per_m=air.backscatter * DUST_SR,
            farthest_m=farthest_m if sampling.first_bin <= timing.zero + 1 else 0.0,
        )


def unless_dark(estimate: Estimate, conditions: Conditions) -> Estimate:
    """Nothing is known to be clear in a frame that does not show that the laser fired."""
    if conditions.laser_seen or np.count_nonzero(estimate.confidence) >= FEWEST_SURFACES:
        return estimate
    return estimate._replace(clear_range_m=np.zeros((ROWS, COLS), np.float32))


def _bands(lit: Illumination, sampling: Sampling) -> Bands:
    reads = (lit.channel == np.arange(len(lit.beam))[:, None, None]).swapaxes(1, 2)
    rows = np.argsort(~reads, 2, kind="stable")[..., :BAND_ROWS]
    first = np.arange(SEGMENTS) * SEGMENT_COLS
    first -= (first - sampling.band_first_col) % sampling.band_cols
    return Bands(
        np.ascontiguousarray(np.where(np.take_along_axis(reads, rows, 2), rows, -1), np.int64),
        floats(lit.beam / lit.own_beam),
        (reads.sum(1) @ np.arange(ROWS) // np.maximum(reads.sum((1, 2)), 1) // TILE_ROWS).astype(np.int64),
        np.stack([first, first + sampling.band_cols], 1).clip(0, COLS).astype(np.int64),
    )
