"""The laser's light in time and across the rows."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ads6311_core.geometry import BAND_ROWS

NOMINAL_WIDTH_NS = 1000 / 330  # a trigger of one clock gives the published unit's pulse, and the stated fluxes
SPILL_ROWS = 3  # lit rows on each side of a band
PULSE_STEP_NS = 0.01
_TAIL_LENGTHS = 6  # the tail beyond this holds under a ten-thousandth of the light


@dataclass(frozen=True, kw_only=True)
class Pulse:
    """A return as the chip times it: an arch, blurred by jitter, with a quick fall and a faint slow tail.

    The defaults are fitted to a published glare pixel, where there is little pile-up.
    """

    delay_ns: float = 10.2
    """From the start of the period to the foot of a return from zero range, whose peak is then near bin 17."""
    stretch_ns: float = 1.8
    """How much longer the laser shines than its trigger lasts."""
    arch_power: float = 0.7
    jitter_ns: float = 0.2
    fall_ns: float = 0.7
    tail_share: float = 0.02
    tail_ns: float = 4.5


@dataclass(frozen=True, kw_only=True)
class Beam:
    """A flat-topped stripe about the band's middle."""

    half_width_rows: float = 3.55
    """Where it has fallen to a half."""
    steepness: float = 4.5

    def profile(self, rows_into_band: ArrayLike) -> NDArray[np.float32]:
        """The light on pixel rows, counted from the band's first."""
        offset = np.abs(np.asarray(rows_into_band) - (BAND_ROWS - 1) / 2)
        light = 0.5 ** ((offset / self.half_width_rows) ** self.steepness)
        return np.asarray(light * (offset < BAND_ROWS / 2 + SPILL_ROWS), np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasuredPulse:
    """A real unit's return. It keeps this shape at any trigger width."""

    start_ns: float
    """From the time of flight to the first light."""
    step_ns: float
    arrived: NDArray[np.float64]
    """The share of the light that has come at each step, from 0 to 1."""


@dataclass(frozen=True, eq=False)
class MeasuredBeam:
    """A real unit's light on each row, from 3 above a band to 3 below it."""

    rows: NDArray[np.float32]

    def profile(self, rows_into_band: ArrayLike) -> NDArray[np.float32]:
        """The light on pixel rows, counted from the band's first."""
        known = np.arange(len(self.rows)) - SPILL_ROWS
        return np.asarray(np.interp(np.asarray(rows_into_band, float), known, self.rows, 0, 0), np.float32)


AnyPulse = Pulse | MeasuredPulse


@functools.lru_cache(maxsize=8)
def arrival_curve(pulse: AnyPulse, width_ns: float) -> tuple[float, NDArray[np.float64]]:
    """When a return's first light comes after its time of flight, and the share that has come every 10 ps from then."""
    if isinstance(pulse, MeasuredPulse):
        known_ns = pulse.step_ns * np.arange(len(pulse.arrived))
        time_ns = np.arange(0, known_ns[-1] + PULSE_STEP_NS, PULSE_STEP_NS)
        return pulse.start_ns, np.interp(time_ns, known_ns, pulse.arrived)
    lit_ns, foot_ns = width_ns + pulse.stretch_ns, 6 * pulse.jitter_ns
    steps = max(round(lit_ns / PULSE_STEP_NS), 1)
    arch = np.sin(np.pi * (np.arange(steps) + 0.5) / steps) ** pulse.arch_power
    jitter = np.exp(-0.5 * (np.arange(-foot_ns, foot_ns, PULSE_STEP_NS) / pulse.jitter_ns) ** 2)
    lag_ns = np.arange(0, _TAIL_LENGTHS * max(pulse.tail_ns, 2 * pulse.fall_ns), PULSE_STEP_NS)
    fall = (1 - pulse.tail_share) * np.exp(-lag_ns / pulse.fall_ns) / pulse.fall_ns
    tail = pulse.tail_share * np.exp(-lag_ns / pulse.tail_ns) / pulse.tail_ns
    arrived = np.append(0, np.convolve(np.convolve(arch, jitter), fall + tail).cumsum())
    return pulse.delay_ns - foot_ns, arrived / arrived[-1]
