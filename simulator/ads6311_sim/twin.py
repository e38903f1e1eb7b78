"""A simulated unit with a real one's measured optics, timing and pixels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, ROWS
from ads6311_drivers.settings.lines import LaserLines
from ads6311_sim.halo import Halo, Lobe
from ads6311_sim.optics.laser import NOMINAL_WIDTH_NS, PULSE_STEP_NS, MeasuredBeam, MeasuredPulse, arrival_curve
from ads6311_sim.optics.unit import BLIND_HZ, DeadTime, NearPeak, Unit
from ads6311_sim.scene.lens import Lens
from ads6311_sim.scene.shapes import Floats
from ads6311_sim.scene.world import WHITE_FLUX_AT_1_M

_HOT_HZ = 1e6  # a bad pixel that counts less than this in the dark is dead; one that counts more is blind
_LEAST_PATH = 0.005  # of the near-range peak: weaker paths are the noise of its fit


@dataclass(frozen=True, eq=False)
class _Mode:
    """A measured profile. It is 0 beyond the rows that were measured, which no laser light reaches."""

    table: Floats

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        return np.pad(self.table, ((ROWS - 1 - len(self.table) // 2,) * 2, (0, 0)))


@dataclass(frozen=True, eq=False)
class _Grid:
    """A strength between the knots of an even grid from the first pixel to the last."""

    knots: Floats

    def __call__(self, rows: Floats, cols: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        down, across = (size - 1 for size in self.knots.shape)
        places = [rows * down / (ROWS - 1), cols * across / (COLS - 1)]
        return np.asarray(map_coordinates(self.knots.astype(float), places, order=1, mode="nearest"))


def measured_unit(
    *,
    glare_modes: Floats,
    glare_weights: Floats,
    beam_profile: Floats,
    pulse: MeasuredPulse,
    dead_time: DeadTime,
    skew_ns: Floats,
    dark_hz: Floats,
    bad_pixels: NDArray[np.bool_],
    near_peak: NearPeak | None = None,
    lens: Mapping[str, float] | None = None,
    exposure_unit_ns: float | None = None,
    lines: LaserLines | None = None,
    bin_widths: Floats | None = None,
    channel_power: Floats | None = None,
    white_flux: float | None = None,
    pulse_width_ns: float | None = None,
    seed: int = 0,
) -> Unit:
    """From a calibration's arrays. `seed` chooses the noise.

    `glare_modes` is [modes, odd rows, 511] and `glare_weights` [grid rows, grid columns, modes]. `beam_profile` runs
    from 3 rows above a band to 3 below it. `white_flux` is the photons a shot from white at 1 m on the axis, at that
    trigger width. The other images are [192, 256]. What is not given is nominal, as is the pixels' efficiency.
    """
    lobes = (
        Lobe(_Mode(mode), 1.0, strength=_Grid(glare_weights[..., index])) for index, mode in enumerate(glare_modes)
    )
    dead = bad_pixels & (dark_hz < _HOT_HZ)
    power = 1.0
    if white_flux:
        strength = white_flux / WHITE_FLUX_AT_1_M
        power = strength * NOMINAL_WIDTH_NS / (pulse_width_ns or NOMINAL_WIDTH_NS)
        near_peak = near_peak and replace(near_peak, flux=near_peak.flux / np.float32(strength))
    return Unit(
        seed=seed,
        lens=Lens(**(lens or {})),
        halo=Halo(tuple(lobes)),
        pulse=pulse,
        beam=MeasuredBeam(np.asarray(beam_profile / beam_profile.max(), np.float32)),
        dead_time=dead_time,
        near_peak=near_peak or NearPeak(flux=np.zeros((ROWS, COLS), np.float32)),
        efficiency=(~dead).astype(np.float32),
        dark_hz=np.where(dead, 0, np.minimum(dark_hz, 100 * BLIND_HZ)).astype(np.float32),
        skew_ns=np.asarray(skew_ns, np.float32),
        exposure_unit_ns=exposure_unit_ns or Unit.exposure_unit_ns,
        laser_power=power,
        lines=lines,
        bin_widths=Unit.bin_widths if bin_widths is None else tuple(bin_widths.tolist()),
        channel_power=Unit.channel_power if channel_power is None else tuple(channel_power.tolist()),
    )


def measured_near_peak(flux: Floats, shares: Floats, bin_ns: float, pulse: MeasuredPulse) -> NearPeak | None:
    """The few paths that, with this pulse, best give the peak's share in each bin from bin 0 on."""
    from scipy.optimize import nnls

    start_ns, arrived = arrival_curve(pulse, math.nan)
    paths_ns = np.arange(-start_ns, len(shares) * bin_ns - start_ns, bin_ns / 2)
    edges_ns = bin_ns * np.arange(len(shares) + 1) - start_ns - paths_ns[:, None]
    binned = np.diff(np.interp(edges_ns, PULSE_STEP_NS * np.arange(len(arrived)), arrived))
    whole = binned.sum(axis=1) > 0.5  # a path whose light falls mostly after the last bin is not known
    if not (whole.any() and shares.any()):
        return None
    weights = nnls(binned[whole].T, shares.astype(float), maxiter=100 * len(paths_ns))[0]
    kept = weights > _LEAST_PATH * weights.sum()
    paths = zip(
        paths_ns[whole][kept].tolist(), (weights[kept] * weights.sum() / weights[kept].sum()).tolist(), strict=True
    )
    return NearPeak(flux=np.asarray(flux, np.float32), paths=tuple(paths))
