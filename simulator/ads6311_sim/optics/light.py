"""The mean light on each pixel of a roll, bin by bin, before any SPAD has fired."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, MAX_BINS, RANGE_M_PER_NS, ROWS, SPADS_PER_SIDE
from ads6311_core.jit.kernels import kernel
from ads6311_core.jit.lanes import WIDTH, load, store
from ads6311_sim.optics.air import backscatter
from ads6311_sim.optics.blocks import in_blocks, scratch
from ads6311_sim.optics.focus import SPADS, Rays, blur_strip
from ads6311_sim.optics.glare import NODES_PER_BIN, Sources, gather_sources, scatter, spread_in_time
from ads6311_sim.optics.laser import NOMINAL_WIDTH_NS, PULSE_STEP_NS, AnyPulse, arrival_curve
from ads6311_sim.optics.lines import lit_rows, rows_into_line
from ads6311_sim.optics.roll import Aim, Flash, Strip
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS, spad_rays
from ads6311_sim.scene.shapes import Floats
from ads6311_sim.scene.world import View, vignetting

_PHASES = 64  # of a return within its bin: steps of 12 ps by default, with straight lines between


class Apart(NamedTuple):
    """The pixels whose SPADs get such different light that each piles up in its own way."""

    pixels: NDArray[np.intp]
    pulsed: NDArray[np.float32]
    """As `Light.pulsed`, for each enabled SPAD of each of those pixels in turn."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Light:
    """Photons a shot on the pixels of a roll, strip after strip."""

    first_bin: int
    pulsed: NDArray[np.float32]
    """[blocks, bins from `first_bin` on, 16 pixels]: the laser's light. The other bins have none."""
    background: NDArray[np.float32]
    """[pixels]: steady light and dark counts in each bin."""
    direct: NDArray[np.float32]
    """[pixels, 9]: all that comes straight from the scene, for each SPAD."""
    glare: NDArray[np.float32]
    """[pixels]: all that the lens scattered there."""
    leak: NDArray[np.float32]
    """[pixels]: all of the false near-range peak."""
    apart: Apart | None = None

    @property
    def nbytes(self) -> int:
        return self.pulsed.nbytes + (self.apart.pulsed.nbytes if self.apart else 0)


class _StripLight(NamedTuple):
    binned: NDArray[np.float32]
    """[kept bins, pixels]"""
    direct: NDArray[np.float32]
    """[pixels, 9]"""
    glare: NDArray[np.float32]
    """[pixels]"""
    uneven: NDArray[np.intp]
    """The pixels whose SPADs pile up apart."""
    by_spad: NDArray[np.float32]
    """[uneven, enabled SPADs, kept bins]"""


def pixel_row(spad_row: int) -> int:
    """The pixel row that a slot overlaps most."""
    return min((spad_row + 1) // SPADS_PER_SIDE, ROWS - 1)


def rays_of(image: NDArray[Any], top: int, strip: Strip) -> NDArray[Any]:
    """[pixels, 9] of a SPAD image [rows from `top` on, 768]. Rows that it lacks are 0."""
    rows = np.minimum(strip.spad_row + np.arange(SPADS_PER_SIDE), SPAD_ROWS - 1) - top
    held = (rows >= 0) & (rows < len(image))
    block = image[rows * held, SPADS_PER_SIDE * strip.first_col : SPADS_PER_SIDE * (strip.first_col + strip.cols)]
    block[~held] = 0
    return block.reshape(SPADS_PER_SIDE, strip.cols, SPADS_PER_SIDE).swapaxes(0, 1).reshape(strip.cols, SPADS)


def lamp_light(view: View, unit: Unit) -> NDArray[np.float32]:
    """[192, 256]: photons a ns and SPAD from the lamps, halos included."""
    light = np.zeros((ROWS, COLS), np.float32)
    for row, col, per_ns in view.lamps:
        light += per_ns * unit.halo.image(row, col)
        if unit.focus:
            light += per_ns * unit.halo.focused * unit.focus.image(row, col)
        else:
            light[row, col] += per_ns * unit.halo.focused
    return light


def light_on(aim: Aim, view: View, unit: Unit, lamps: NDArray[np.float32]) -> Light:
    """Follow the light from the scene to a roll's pixels."""
    laser = _Laser(aim, aim.flash, view, unit) if aim.flash and aim.spads else None
    pulsed = np.zeros((aim.pixels // WIDTH, laser.kept_bins if laser else 0, WIDTH), np.float32)
    background, glare, leak = np.zeros((3, aim.pixels), np.float32)
    direct = np.zeros((aim.pixels, SPADS), np.float32)
    start, uneven, by_spad = 0, [], []
    for strip in aim.strips:
        mine, start = slice(start, start + strip.cols), start + strip.cols
        if strip.spad_row >= SPAD_ROWS or not aim.spads:
            continue
        place = pixel_row(strip.spad_row), slice(strip.first_col, strip.first_col + strip.cols)
        efficiency = unit.efficiency[place]
        steady = rays_of(view.steady_per_ns, view.top, strip)[:, aim.spads].mean(axis=1) + lamps[place]
        background[mine] = (steady * efficiency + unit.dark_hz[place] * 1e-9) * aim.bin_ns
        if laser:
            lit = laser.on(strip, place)
            blocks = (lit.binned * efficiency).reshape(len(lit.binned), strip.cols // WIDTH, WIDTH).swapaxes(0, 1)
            pulsed[mine.start // WIDTH : mine.stop // WIDTH] = blocks
            direct[mine], glare[mine] = lit.direct * efficiency[:, None], lit.glare * efficiency
            leak[mine] = unit.near_peak.flux[place] * laser.strength * efficiency
            if len(lit.uneven):
                uneven.append(mine.start + lit.uneven)
                by_spad.append(np.concatenate(lit.by_spad * efficiency[lit.uneven, None, None]))
    return Light(
        first_bin=laser.first_kept if laser else 0,
        pulsed=pulsed,
        background=background,
        direct=direct,
        glare=glare,
        leak=leak,
        apart=Apart(np.concatenate(uneven), in_blocks(np.concatenate(by_spad))) if uneven else None,
    )


def glare_on(aim: Aim, view: View, unit: Unit) -> Iterator[tuple[tuple[int, slice], Floats, NDArray[np.float32]]]:
    """For each strip of a roll: its pixels, some ranges in metres, and the glare [range, pixel] from each."""
    if aim.flash and aim.spads:
        laser = _Laser(aim, aim.flash, view, unit)
        for strip in (strip for strip in aim.strips if strip.spad_row < SPAD_ROWS):
            place = pixel_row(strip.spad_row), slice(strip.first_col, strip.first_col + strip.cols)
            yield place, laser.nodes * (aim.bin_ns * RANGE_M_PER_NS / NODES_PER_BIN), laser.glare(strip)


class _Laser:
    """The returns of one flash, and the bins that they can fall in."""

    def __init__(self, aim: Aim, flash: Flash, view: View, unit: Unit) -> None:
        self._aim, self._flash, self._view, self._unit = aim, flash, view, unit
        # The energy follows the trigger's width.
        self.strength = unit.laser_power * flash.width_ns / NOMINAL_WIDTH_NS * unit.channel_power[flash.channel]
        start_ns, arrived = arrival_curve(unit.pulse, flash.width_ns)
        self._pulse_start_ns = start_ns + unit.channel_delay_ns[flash.channel]
        self._pulses = binned_pulses(unit.pulse, flash.width_ns, aim.bin_ns)
        # Lags count bins from a return's time of flight, and cover every pixel's pulse.
        earliest_ns = self._pulse_start_ns + float(unit.skew_ns.min())
        latest_ns = self._pulse_start_ns + len(arrived) * PULSE_STEP_NS + float(unit.skew_ns.max())
        self._first_lag = math.floor(earliest_ns / aim.bin_ns)
        self._lags = math.ceil(latest_ns / aim.bin_ns) + 1 - self._first_lag
        # A return that comes after the next pulse has left is taken for a near one of that pulse.
        self._too_late_ns = aim.period_ns - max(earliest_ns, 0)
        self._top, self._beam = SPADS_PER_SIDE * lit_rows(unit.lines, flash.channel).start, self._find_beam()
        self._time, self._flux = self._find_returns()
        self._sources, self.nodes = self._find_sources()
        if unit.focus:
            self._rays = Rays.of(self._top, self._time, self._flux * unit.halo.focused, self.nodes)
            self._shares = unit.focus.shares(aim.spads)
        self._air = backscatter(view.extinction_per_m, aim.bin_ns * RANGE_M_PER_NS) if view.extinction_per_m else None
        leaks = [math.floor(time_ns / aim.bin_ns) for time_ns, _ in unit.near_peak.paths]
        starts = [*leaks, *(self.nodes[[0, -1]] // NODES_PER_BIN if len(self.nodes) else ())] or [0]
        starts += [] if self._air is None else [0, len(self._air)]
        self._first, self._bins = int(min(starts)), int(max(starts) - min(starts)) + self._lags
        self.first_kept = max(self._first + self._first_lag, 0)
        self.kept_bins = max(min(self._first + self._first_lag + self._bins, MAX_BINS) - self.first_kept, 0)

    def on(self, strip: Strip, place: tuple[int, slice]) -> _StripLight:
        bin_ns, spads, leak, halo = self._aim.bin_ns, self._aim.spads, self._unit.near_peak, self._unit.halo
        # From a return's first lag to each pixel's first light, in bins.
        late = (self._pulse_start_ns + self._unit.skew_ns[place].astype(np.float64))[:, None] / bin_ns - self._first_lag
        late = np.maximum(late, 0)  # against rounding

        at_nodes = self.glare(strip)
        glare = at_nodes.sum(axis=0)
        time = (late + np.arange(NODES_PER_BIN)[:, None, None] / NODES_PER_BIN).reshape(-1, 1)
        taps = self._binned(time, np.ones_like(time), self._lags).reshape(NODES_PER_BIN, strip.cols, self._lags)
        taps = taps.swapaxes(1, 2).copy()

        leak_ns, leak_share = np.reshape(leak.paths, (-1, 2)).T
        time = np.tile(leak_ns / bin_ns, (strip.cols, 1))
        flux = leak.flux[place][:, None] * leak_share * self.strength
        if self._unit.focus:
            direct, uneven, excess = self._blur(strip, taps, at_nodes)
        else:
            direct = rays_of(self._flux, self._top, strip) * halo.focused
            uneven, excess = np.empty(0, np.intp), np.empty((0, self._bins, WIDTH), np.float32)
            time = np.hstack([rays_of(self._time, self._top, strip).take(spads, axis=1), time])
            flux = np.hstack([direct.take(spads, axis=1) / len(spads), flux])
        light = self._binned(time - self._first + late, flux, self._bins).T.copy()
        spread_in_time(at_nodes, self.nodes - NODES_PER_BIN * self._first, taps, light)
        if self._air is not None:
            slabs = self._air[:, None] * self._in_air(strip, len(self._air))
            spread_in_time(slabs, NODES_PER_BIN * (np.arange(len(slabs)) - self._first), taps, light)
        skipped = self.first_kept - self._first - self._first_lag
        kept = slice(skipped, skipped + self.kept_bins)
        by_spad = np.maximum(excess[:, kept].swapaxes(1, 2)[:, spads] + light[kept, uneven].T[:, None], 0)
        return _StripLight(light[kept], direct.astype(np.float32), glare, uneven, by_spad)

    def _blur(
        self, strip: Strip, taps: NDArray[np.float32], at_nodes: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float32]]:
        """Add the direct light to `at_nodes`. Gives it by SPAD, the uneven pixels, and their SPADs' excess by bin."""
        direct, uneven = np.empty((strip.cols, WIDTH), np.float32), np.empty(strip.cols, bool)
        excess, light = np.empty((strip.cols, self._bins, WIDTH), np.float32), scratch(len(self.nodes))
        place = strip.spad_row, strip.first_col
        blur_strip(self._rays, self._shares, *place, taps, self._first, light, at_nodes, direct, uneven, excess)
        return direct[:, :SPADS], np.flatnonzero(uneven), excess[: uneven.sum()]

    def _in_air(self, strip: Strip, slabs: int) -> NDArray[np.float32]:
        """[slabs, pixels]: the beam on each slab of air, a bin deep, that lies before the pixel's surfaces."""
        spads, view = self._aim.spads, self._view
        beam = rays_of(self._beam, self._top, strip) * vignetting(rays_of(spad_rays(self._unit.lens)[..., 0], 0, strip))
        depth = np.rint(rays_of(view.range_m, view.top, strip) / (self._aim.bin_ns * RANGE_M_PER_NS))
        ending = np.zeros((slabs + 1, strip.cols), np.float32)
        np.add.at(
            ending, (np.fmin(depth, slabs).astype(int).T[list(spads)], np.arange(strip.cols)), beam.T[list(spads)]
        )
        return np.asarray(ending[::-1].cumsum(axis=0)[-2::-1] / len(spads))

    def glare(self, strip: Strip) -> NDArray[np.float32]:
        """[nodes, pixels], in scratch memory."""
        glare = scratch(len(self.nodes) * strip.cols // WIDTH).reshape(len(self.nodes), strip.cols)
        scatter(self._sources, self._unit.halo.shapes, pixel_row(strip.spad_row), strip.first_col, glare)
        return np.maximum(glare, 0, out=glare)  # a measured halo's lobes have either sign

    def _binned(self, time: NDArray[np.float64], flux: NDArray[np.float64], bins: int) -> NDArray[np.float32]:
        out = np.zeros((len(time), bins + self._pulses.shape[1]), np.float32)
        add_returns(time, flux, self._pulses, out)
        return out[:, :bins]

    def _find_beam(self) -> NDArray[np.float64]:
        """[lit SPAD rows, 768]: the laser's strength along each ray."""
        flash, cols = self._flash, np.arange(SPAD_COLS) // SPADS_PER_SIDE
        profile = self._unit.beam.profile(rows_into_line(self._unit.lines, flash.channel)).astype(np.float64)
        return np.asarray(profile * self.strength * ((cols >= flash.first_col) & (cols < flash.first_col + flash.cols)))

    def _find_returns(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """[lit SPAD rows, 768]: each ray's time of flight in bins, and its photons a shot."""
        view, period_ns = self._view, self._aim.period_ns
        rows = slice(self._top - view.top, self._top - view.top + len(self._beam))
        flux = view.flux[rows] * self._beam
        range_m = np.where(flux > 0, view.range_m[rows], 0).astype(np.float64)
        if view.extinction_per_m:
            flux *= np.exp(-2 * view.extinction_per_m * range_m)
        time_ns = range_m / RANGE_M_PER_NS
        time_ns -= period_ns * np.floor((time_ns - self._too_late_ns) / period_ns + 1)
        time = time_ns / self._aim.bin_ns
        return time, flux * (time + self._first_lag < MAX_BINS)

    def _find_sources(self) -> tuple[Sources, NDArray[np.int64]]:
        """The lit pixels, and the nodes of the time grid that their `nodes` index."""
        time, flux = (
            image.reshape(-1, SPADS_PER_SIDE, COLS, SPADS_PER_SIDE).swapaxes(1, 2).reshape(-1, SPADS)
            for image in (self._time, self._flux)
        )
        starts, node = np.empty(len(time) + 1, np.int64), np.empty(2 * time.size, np.int64)
        shares = np.empty(len(node), np.float32)
        gather_sources(time, flux, starts, node, shares)
        node, pixel = node[: starts[-1]], np.flatnonzero(np.diff(starts))
        earliest = node.min(initial=0)
        used = np.bincount(node - earliest) > 0
        row, col = np.divmod(pixel + self._top // SPADS_PER_SIDE * COLS, COLS)
        gains, index = self._unit.halo.gain_map[row, col], used.cumsum()[node - earliest] - 1
        sources = Sources(row, col, gains, np.append(starts[pixel], starts[-1]), index, shares)
        return sources, np.flatnonzero(used) + earliest


@functools.lru_cache(maxsize=8)
def binned_pulses(pulse: AnyPulse, width_ns: float, bin_ns: float) -> NDArray[np.float32]:
    """[65, bins]: the share of a return in each bin, when its first light comes 0 to 64 sixty-fourths into bin 0."""
    arrived = arrival_curve(pulse, width_ns)[1]
    bins = WIDTH * math.ceil((len(arrived) * PULSE_STEP_NS / bin_ns + 1) / WIDTH)
    edges_ns = (np.arange(bins + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]) * bin_ns
    return np.diff(np.interp(edges_ns, PULSE_STEP_NS * np.arange(len(arrived)), arrived)).astype(np.float32)


@kernel
def add_returns(
    time: NDArray[np.float64], flux: NDArray[np.float64], pulses: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    """Add returns [pixels, n], whose first light comes at `time` in bins, to `out` [pixels, bins].

    out[p, floor(time) + lag] += flux * pulses[64 * (time - floor(time)), lag]
    """
    for pixel in range(time.shape[0]):
        for index in range(time.shape[1]):
            if flux[pixel, index] > 0:
                step = int(time[pixel, index] * _PHASES)
                first, phase = step // _PHASES, step % _PHASES
                later = flux[pixel, index] * (time[pixel, index] * _PHASES - step)
                sooner = flux[pixel, index] - later
                for lag in range(0, pulses.shape[1], WIDTH):
                    added = sooner * load(pulses, (phase, lag)) + later * load(pulses, (phase + 1, lag))
                    store(out, (pixel, first + lag), load(out, (pixel, first + lag)) + added)
