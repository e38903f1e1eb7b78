"""The chance that a range is wrong: because its echo is no surface, or because noise has moved it too far."""

from __future__ import annotations

from ads6311.dsp.default.tables import Timing
from ads6311_drivers.kernels import helper
from ads6311_drivers.lanes import Lanes, decay, maximum, minimum

RIGHT_WITHIN_M = 0.25
GLARE_TIME_ERROR = 0.03  # standard deviations of the pulse

CLEAR_RISK, BURIED_RISK = 0.014, 0.08
HALF_RISK_SIGMAS, BURIED_SIGMAS, RISK_SLOPE = 4.1, 1.0, 1.7


@helper
def false_risk(alone: Lanes, sigmas: Lanes, flux: Lanes, glare: Lanes) -> Lanes:
    """That an accepted echo is glare or noise."""
    buried = glare * glare / (glare * glare + flux * flux + 1e-20)
    odds = decay(maximum(alone - (HALF_RISK_SIGMAS + buried * BURIED_SIGMAS), -8.0) * RISK_SLOPE)
    return (CLEAR_RISK + buried * BURIED_RISK) * odds / (1.0 + odds)


@helper
def range_variance(timing: Timing, flux: Lanes, glare: Lanes, clutter: Lanes, armed: Lanes) -> Lanes:
    """In square metres: from the photons of the echo, its glare and the `clutter` counts, and the glare's time."""
    counts, lever = maximum(flux * armed, 1.0), glare * armed * GLARE_TIME_ERROR
    spreads = (counts + glare * armed + clutter * 2.0 + lever * lever) / (counts * counts)
    return minimum(spreads, 1.0) * (timing.spread * timing.m_per_bin) ** 2


@helper
def stray_risk(variance_m2: Lanes) -> Lanes:
    """That a range with this variance is off by more than `RIGHT_WITHIN_M`."""
    return decay(RIGHT_WITHIN_M**2 / 2 / variance_m2) * 0.4
