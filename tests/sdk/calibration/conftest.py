"""Captures with known truth, made without the simulator so that they can have any pulse and any lens."""

import numpy as np
import pytest

from ads6311.calibration.captures import Ladder, Spots
from ads6311_core.geometry import COLS, MAX_COUNT, RANGE_M_PER_NS, ROWS

BIN_NS = 1e3 / 330 / 4


def count_photon_by_photon(rng, times_ns, arrived, shots, dead_ns, rearm_ns, bins, late=(0, 0, 0, 0)):
    """Follow each shot from one firing to the next. `arrived` is the light so far, in photons a shot."""
    counts, armed_ns = np.zeros(bins, int), np.full(shots, times_ns[0])
    while armed_ns.size:
        light = np.interp(armed_ns, times_ns, arrived) + rng.exponential(size=armed_ns.size)
        fired_ns = np.interp(light[light < arrived[-1]], arrived, times_ns)
        counts += np.histogram(fired_ns, (np.arange(bins + 1) + np.resize(late, bins + 1)) * BIN_NS)[0]
        armed_ns = fired_ns + dead_ns + rng.exponential(rearm_ns, fired_ns.size)
    return counts


@pytest.fixture(scope="session")
def photon_by_photon():
    return count_photon_by_photon


@pytest.fixture(scope="session")
def make_ladder():
    def make(cdf, *, dead_ns=8.8, rearm_ns=1.7, flux=1000, pulses=400, repeats=4, near_flux=0.0, filters=10, **bins):
        rng = np.random.default_rng(0)
        transmission = np.repeat(np.logspace(-4.5, 0, filters), 8)
        range_m = np.tile(3.5 + np.arange(8) * BIN_NS * RANGE_M_PER_NS / 8, filters)
        t = np.arange(-40, 160 * BIN_NS, 0.01)
        others = 5e-4 * (t - t[0]) + near_flux * cdf(t - 6)
        histograms = [
            [
                count_photon_by_photon(rng, t, arrived, 9 * pulses, dead_ns, rearm_ns, 160, **bins).clip(0, MAX_COUNT)
                for _ in range(repeats)
            ]
            for share, r in zip(transmission, range_m, strict=True)
            for arrived in [others + flux * share * (3.5 / r) ** 2 * cdf(t - r / RANGE_M_PER_NS)]
        ]
        return Ladder(
            histograms=histograms,
            transmission=transmission,
            range_m=range_m,
            bin_width_s=BIN_NS * 1e-9,
            pulses=pulses,
            spads_per_pixel=9,
            band_rows=6,
        )

    return make


@pytest.fixture(scope="session")
def make_spots():
    def make(halo, *, side=4, lamp_per_ns=0.03, exposure_s=1.0, dark_hz=300.0, lamps=None):
        """`lamps(row, col)` gives the (row, col, share) that the lamp's light falls on. SPADs are blind 11 ns."""
        rng = np.random.default_rng(0)
        rows, cols = np.mgrid[:ROWS, :COLS]

        def expose(per_ns):
            per_ns = np.broadcast_to(per_ns + dark_hz * 1e-9, rows.shape)
            return rng.poisson(9e9 * exposure_s * per_ns / (1 + 11 * per_ns))

        frames = []
        for row in np.linspace(0, ROWS - 1, side).astype(int):
            for col in np.linspace(0, COLS - 1, side).astype(int):
                light = sum(
                    share * np.where((rows == r) & (cols == c), 1, halo(r, c, rows - r, cols - c))
                    for r, c, share in (lamps(row, col) if lamps else [(row, col, 1)])
                )
                frames.append([expose(0), expose(lamp_per_ns * light), expose(0)])
        before, lit, after = np.stack(frames, 1)
        return Spots(
            dark_before=before,
            lit=lit,
            dark_after=after,
            exposure_s=exposure_s,
            spads_per_pixel=9,
            beam_profile=np.ones(12),
        )

    return make
