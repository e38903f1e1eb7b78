"""The glare of reflectors that were lit but not read, or whose own pixels were blinded.

It cannot be predicted, but it lies at one range all along its band. Such a layer is glare if it is dimmer than the
predicted glare beside it, if something is seen behind it, or if, in a band that lights pixels that were not read, it
is rounder than any plane and fills the band's rows, which a floor does not.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.model import Bands
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.detect import Detected
from ads6311.dsp.reference.glare import Glare
from ads6311.dsp.tables import SEGMENTS, Mask, Timing
from ads6311_core.geometry import SEGMENT_COLS

LAYER_BINS = 768
SURE_SIGMAS = 4.0
FEWEST_SEGMENTS = 3
COVER, ROUND_COVER = 0.6, 0.85  # of the segments that were read
UNREAD_RUNS = 8  # of 16 pixels: a gap between two laser lines has fewer
LEAST_COL_RAD = 0.005  # the angle of one column, for a narrower lens than this chip is sold with
LEAST_SAG_BINS, ROUNDNESS = 0.6, 0.25  # a plane's ends must be so much farther; and a layer strays by this share of it
ROUND_PIXELS = 64.0  # of a segment's 96, on average: a floor is at one range in only two or three of the six rows
ABOVE_LAYER = 2.0  # times its segment's mean: what is brighter is a surface at the layer's range


def find_layers(found: Detected, glare: Glare, measured: Mask, bands: Bands, timing: Timing, p: Parameters) -> Mask:
    """[echo, row, column]: whether what is left of an echo belongs to such a layer."""
    sure, layer, arrived = found.sigmas > SURE_SIGMAS, np.zeros(found.flux.shape, bool), measured[:, ::SEGMENT_COLS]
    behind = (found.time * sure).max(0) > found.time + 3 * timing.std
    for rows, beam in zip(bands.rows, bands.beam, strict=True):
        segments, slots = np.nonzero((rows >= 0) & arrived[rows, np.arange(SEGMENTS)[:, None]])
        if (read := len(set(segments))) < FEWEST_SEGMENTS:
            continue
        at = np.s_[:, rows[segments, slots][:, None], SEGMENT_COLS * segments[:, None] + np.arange(SEGMENT_COLS)]
        flux, time, cols = found.flux[at], found.time[at], SEGMENT_COLS * np.arange(SEGMENTS)
        together = (cols >= bands.lit_cols[segments[0], 0]) & (cols < bands.lit_cols[segments[-1], 1])
        partly = np.count_nonzero((beam > 0.1) & together & ~arrived) > UNREAD_RUNS
        place = np.clip(np.rint(time), 0, LAYER_BINS - 1).astype(int), np.broadcast_to(segments[:, None], flux.shape)
        dim = flux < glare.flux[at]
        for kind, member in enumerate((dim & sure[at], behind[at] & sure[at], partly & sure[at])):
            sums = np.zeros((3, LAYER_BINS + 2, SEGMENTS))
            for each, value in zip(sums, (np.ones_like(flux), flux, time), strict=True):
                np.add.at(each, (place[0][member] + 1, place[1][member]), value[member])
            count, fluxes, times = sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]
            covered, count = count >= p.layer_pixels, np.maximum(count, 1e-9)
            is_layer = covered.sum(1) >= (ROUND_COVER if kind == 2 else COVER) * read
            if kind == 2:
                mean = times.sum(1) / count.sum(1)
                sag = (mean - timing.zero) * (1 / np.cos(read * SEGMENT_COLS * LEAST_COL_RAD / 2) - 1)
                strays = (np.abs(times / count - mean[:, None]) * covered).max(1)
                is_layer &= (sag > LEAST_SAG_BINS) & (strays < ROUNDNESS * sag)
                is_layer &= (count * covered).sum(1) > ROUND_PIXELS * covered.sum(1)
            part = dim if kind == 0 else (flux < ABOVE_LAYER * (fluxes / count)[place]) & (behind[at] | partly)
            layer[at] |= (np.convolve(is_layer, np.ones(3), "same") > 0)[place[0]] & part
    return layer & (found.flux > 0)
