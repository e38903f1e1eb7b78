"""When a return's photons arrive, and which of them a SPAD counts."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from ads6311.calibration.record import Curve, Record, Table
from ads6311_core.geometry import WINDOW_BINS

MOST_AFTERPULSE = 0.2
BIN_PERIOD = 4  # the bins are four phases of one clock, so their widths repeat


def bin_widths(bin_edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """[4]: each bin's width over the mean, from how late each begins."""
    return 1 + np.roll(bin_edges, -1) - bin_edges


class Pulse(Record):
    """The shape of a return, with the unit's fixed delay, at a pixel with zero skew."""

    start_ns: float
    """No light arrives sooner than this after the time of flight."""
    step_ns: PositiveFloat
    arrived: Curve
    """The share of the light that has arrived by `start_ns + index * step_ns`."""

    @model_validator(mode="after")
    def _check_rise(self) -> Self:
        if self.arrived[0] != 0 or self.arrived[-1] != 1 or (np.diff(self.arrived) < 0).any():
            raise ValueError("arrived must rise from 0 to 1")
        return self

    @classmethod
    def from_samples(cls, samples: ArrayLike, step_ns: float, start_ns: float = 0.0) -> Self:
        """From the light in each step, on any scale. The first step begins `start_ns` after the time of flight."""
        light = np.asarray(samples)
        if light.ndim != 1 or light.dtype.kind not in "iuf" or not np.isfinite(light).all():
            raise ValueError("the pulse's samples must be one row of finite numbers")
        if (light < 0).any() or not light.any():
            raise ValueError("the pulse's samples must hold some light, and none may be below 0")
        first, last = np.flatnonzero(light)[[0, -1]]
        arrived = np.cumsum(np.append(0, light[first : last + 1] / float(light.max())))
        return cls(step_ns=step_ns, start_ns=start_ns + first * step_ns, arrived=arrived / arrived[-1])

    @property
    def end_ns(self) -> float:
        """All the light has arrived by this long after the time of flight."""
        return self.start_ns + self.step_ns * (len(self.arrived) - 1)

    def cdf(self, t_ns: ArrayLike) -> NDArray[np.float64]:
        """The share of a return's light that has arrived `t_ns` after its time of flight."""
        return np.asarray(np.interp(np.asarray(t_ns, float), self._times_ns(), self.arrived))

    def quantile_ns(self, share: float) -> float:
        """How long after the time of flight that share of the light has arrived."""
        return float(np.interp(share, self.arrived, self._times_ns()))

    def main_peak_ns(self, bin_ns: float) -> tuple[float, float]:
        """The middle and the standard deviation of the part that an echo window about its peak would hold."""
        times_ns = self._times_ns()
        light = self.cdf(times_ns + bin_ns / 2) - self.cdf(times_ns - bin_ns / 2)
        peak_ns = times_ns[np.argmax(self.cdf(times_ns + 2.5 * bin_ns) - self.cdf(times_ns - 2.5 * bin_ns))]
        edges_ns = peak_ns + np.array([-0.5, 0.5]) * WINDOW_BINS * bin_ns
        early_ns, late_ns = map(self.quantile_ns, np.interp([0.16, 0.84], [0, 1], self.cdf(edges_ns)))
        held = (times_ns >= edges_ns[0]) & (times_ns <= edges_ns[1])
        return float(np.average(times_ns, weights=held * light**2)), (late_ns - early_ns) / 2

    def _times_ns(self) -> NDArray[np.float64]:
        return np.linspace(self.start_ns, self.end_ns, len(self.arrived))


class DeadTime(Record):
    """After it fires a SPAD is blind for `dead_ns`, and then re-arms after an exponential wait of mean `rearm_ns`."""

    dead_ns: float = Field(gt=0, le=1000)
    rearm_ns: float = Field(gt=0, le=1000)
    afterpulse: float = Field(default=0, ge=0, le=MOST_AFTERPULSE)
    """The chance that it fires again as it re-arms, with no light."""

    @classmethod
    def fixed(cls, blind_ns: float, bin_ns: float) -> Self:
        """Of a SPAD that is blind for that long, and then re-arms far sooner than a bin could show."""
        rearm_ns = min(blind_ns, bin_ns) / 10
        return cls(dead_ns=blind_ns - rearm_ns, rearm_ns=rearm_ns)

    @property
    def blind_ns(self) -> float:
        """The mean time that each count costs."""
        return self.dead_ns + self.rearm_ns

    def still_dead(self, lag_bins: ArrayLike, bin_ns: float) -> NDArray[np.float64]:
        """The share of the shots that fired in one bin which is not armed at the start of the bin `lag_bins` later."""

        def blind_within(t_ns: NDArray[np.float64]) -> NDArray[np.float64]:
            waited = -np.expm1(-np.maximum(t_ns - self.dead_ns, 0) / self.rearm_ns)
            return np.asarray(np.minimum(t_ns, self.dead_ns) + self.rearm_ns * waited)

        lag_ns = np.asarray(lag_bins, float) * bin_ns
        return np.clip((blind_within(lag_ns) - blind_within(lag_ns - bin_ns)) / bin_ns, 0, 1)


class Pileup(Record):
    """What the 12-bin window about a return's peak holds. Each table is [background, flux]."""

    flux: Curve
    """Photons a shot. A shot is one SPAD in one laser pulse."""
    background: Curve
    """Photons a shot and bin."""
    ambient: Curve
    """The counts a shot and bin that each background gives."""
    counts: Table
    """Counts a shot, less the ambient level."""
    shift_ns: Table
    """The mean time of those counts, less the time of flight."""
    variance_ns2: Table

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        shape = (len(self.background), len(self.flux))
        if len(self.ambient) != shape[0] or {self.counts.shape, self.shift_ns.shape, self.variance_ns2.shape} != {
            shape
        }:
            raise ValueError("each table must be [background, flux]")
        return self
