"""How far a surface's range is to be trusted."""

from __future__ import annotations

from ads6311.dsp.default.tables import Timing
from ads6311_core.jit.kernels import helper
from ads6311_core.jit.lanes import Lanes, clip, decay, logarithm, magnitude, maximum, minimum

GLARE_TIME_ERROR = 0.03  # standard deviations of the pulse

# The logarithm of the risk is linear in these three: a Poisson regression on the simulator's cases.
BY_LOG_SIGMAS, BY_LOG_GLARE, BY_MOVED_SPREADS = -4.5, 0.36, 3.6
BASE, MOST_RISK = -2.45, 0.1
SIGMAS = (4.0, 100.0)  # a weaker echo is a surface only with the support of its neighbours, and then as safe


@helper
def confidence_in(timing: Timing, sigmas: Lanes, glare_counts: Lanes, moved: Lanes) -> Lanes:
    """The chance that an accepted echo is within 25 cm of a surface that its pixel sees.

    `glare_counts` is the most in any echo of the pixel, and `moved` how far its time is from that of the echo as a
    whole.
    """
    log_risk = logarithm(clip(sigmas, SIGMAS[0], SIGMAS[1])) * BY_LOG_SIGMAS + BASE
    log_risk += logarithm(glare_counts + 1.0) * BY_LOG_GLARE
    log_risk += minimum(magnitude(moved) * (1 / timing.spread), 1.0) * BY_MOVED_SPREADS
    confidence: Lanes = 1.0 - minimum(decay(maximum(0.0 - log_risk, 0.0)), MOST_RISK)
    return confidence


@helper
def range_variance(timing: Timing, flux: Lanes, glare: Lanes, clutter: Lanes, armed: Lanes) -> Lanes:
    """In square metres: from the photons of the echo, its glare and the `clutter` counts, and the glare's time."""
    counts, lever = maximum(flux * armed, 1.0), glare * armed * GLARE_TIME_ERROR
    spreads = (counts + glare * armed + clutter * 2.0 + lever * lever) / (counts * counts)
    variance: Lanes = minimum(spreads, 1.0) * (timing.spread * timing.m_per_bin) ** 2
    return variance
