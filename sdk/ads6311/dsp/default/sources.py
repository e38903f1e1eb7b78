"""Which echoes are taken as the sources of glare: at first, and after the first round."""

from __future__ import annotations

from ads6311.dsp.default.examine import FIT_SIGMAS
from ads6311.dsp.default.judge import LIKELY_SIGMAS
from ads6311.dsp.default.measure import SURE_SIGMAS
from ads6311.dsp.default.state import (
    BRIGHT,
    SLICES,
    Counts,
    Measured,
    Pulses,
    Queue,
    Verdicts,
    typical_flux,
)
from ads6311.dsp.default.tables import BANDS, Optics
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import claim, helper, kernel, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    anywhere,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

SEED_SHARE = 0.4  # glare does not reach this share of the reflector beside it
TYPICAL_BINS = 5
LEAST_SOURCE_COUNTS = 5.0  # the glare of a weaker source is under a photon
SOURCE_SIGMAS = 1.5  # and most of what daylight passes for an echo has less
DAMPING = 0.8  # a bright source's neighbours correct the same error in the same round


@kernel
def seed(queue: Queue, optics: Optics, measured: Measured, sources: Pulses) -> None:
    """The first sources: bright echoes with about the flux that is typical of the light near their time and band."""
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        _find_typical(measured, band)
        for echo in range(len(measured.flux)):
            for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
                for left in range(0, COLS, WIDTH):
                    at = (echo, row, left)
                    flux, time, own = load(measured.flux, at), load(measured.time, at), splat(0.0)
                    if anywhere(flux > BRIGHT):
                        typical, doubt = typical_flux(measured, band, time), load(measured.doubt, at)
                        chosen = flux > maximum(typical * SEED_SHARE, doubt * SURE_SIGMAS)
                        own = where(chosen, flux * (1 / (1 + optics.scatter)), 0.0)
                    store(sources.flux, at, own)
                    store(sources.time, at, time)


@helper
def _find_typical(measured: Measured, band: int) -> None:
    for first in range(0, SLICES, WIDTH):
        sums = squares = splat(0.0)
        for near in range(max(band - 1, 0), min(band + 2, BANDS)):
            for at in range(first + WIDTH // 2 - TYPICAL_BINS, first + WIDTH // 2 + TYPICAL_BINS + 1):
                sums, squares = (
                    sums + load(measured.energy, (near, 0, at)),
                    squares + load(measured.energy, (near, 1, at)),
                )
        store(measured.typical, (band, first), squares / maximum(sums, 1e-9))


@routine
def next_sources(
    row: int, frame: Counts, measured: Measured, sources: Pulses, scatter: float, verdicts: Verdicts
) -> None:
    """Turn the flux of a row's verdicts into that of the next round's sources."""
    for echo in range(measured.flux.shape[0]):
        for left in range(0, COLS, WIDTH):
            at = (echo, row, left)
            seen, glare = load(measured.flux, at), load(verdicts.glare, at)
            if not anywhere(seen > 0.0):
                continue
            old, new = load(sources.flux, at), load(verdicts.flux, at)
            # The glare of dim sources is not known yet. On an even surface it is the share `scatter` of their light.
            new = where(new < BRIGHT, minimum(new, (seen - glare) * (1 / (1 + scatter))), old + (new - old) * DAMPING)
            sure = load(verdicts.sigmas, at) > where(glare > seen * 0.5, FIT_SIGMAS, LIKELY_SIGMAS)
            noise = where(seen < BRIGHT, load(measured.error, at) * SOURCE_SIGMAS, 0.0)
            store(verdicts.flux, at, where(sure & (new > maximum(noise, LEAST_SOURCE_COUNTS / frame.shots)), new, 0.0))
