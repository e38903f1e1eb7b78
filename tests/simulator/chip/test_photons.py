from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ads6311_sim.chip.peaks import EchoFormat, find_echoes
from ads6311_sim.optics.blocks import in_blocks
from ads6311_sim.optics.laser import PULSE_STEP_NS, arrival_curve

BIN_NS = 0.75
TAPS = (0, 0, 1, 4, 13, 32, 54, 64, 54, 32, 13, 4, 1, 0, 0, 0)


def arrived_by(unit, returns, time_ns):
    """Photons a shot from returns (time of flight, flux)."""
    start_ns, curve = arrival_curve(unit.pulse, 3.0)
    steps = start_ns + PULSE_STEP_NS * np.arange(len(curve))
    return sum(flux * np.interp(time_ns - flight_ns, steps, curve) for flight_ns, flux in returns) + 0 * time_ns


def binned(unit, returns, bins):
    return np.diff(arrived_by(unit, returns, BIN_NS * np.arange(bins + 1)))


def photon_by_photon(unit, returns, ambient_per_ns, shots, bins, rng):
    """One SPAD at a time, in continuous time."""
    time_ns = np.arange(-60, bins * BIN_NS, 0.005)
    light = arrived_by(unit, returns, time_ns) + ambient_per_ns * (time_ns + 60)
    stamps = []
    for _ in range(shots):
        armed_from = -np.inf
        for photon in np.interp(np.sort(rng.uniform(0, light[-1], rng.poisson(light[-1]))), light, time_ns).tolist():
            if photon >= armed_from:
                stamps.append(photon)
                armed_from = photon + unit.dead_time.dead_ns + rng.exponential(unit.dead_time.rearm_ns)
    return np.histogram(stamps, BIN_NS * np.arange(bins + 1))[0]


def every_bin(unit, flux, background, shots, repeats, rng):
    """A binomial draw in every bin, with every shot's dead time drawn as well."""
    lead = 80
    flux = np.r_[np.zeros(lead), flux] + background
    phases = (np.arange(20) + 0.5) / 20
    waited_ns = (np.arange(lead)[:, None, None] + phases[:, None] - phases) * BIN_NS - unit.dead_time.dead_ns
    armed_by = -np.expm1(-np.maximum(waited_ns, 0) / unit.dead_time.rearm_ns).mean(axis=(1, 2))
    rearms_at = np.diff(np.r_[0, armed_by[:-1], 1])
    counts, rearming = np.zeros((2, repeats, len(flux) + lead), np.int64)
    armed = np.full(repeats, shots)
    for index, light in enumerate(flux):
        armed += rearming[:, index]
        counts[:, index] = rng.binomial(armed, -np.expm1(-light))
        armed -= counts[:, index]
        some = np.flatnonzero(counts[:, index])
        rearming[some, index : index + lead] += rng.multinomial(counts[some, index], rearms_at)
    return counts[:, lead : len(flux)]


@pytest.mark.parametrize(
    ("returns", "ambient_per_ns"),
    [
        ([(5.2, 0.3)], 1e-4),
        ([(5.0, 5.0)], 1e-4),
        ([(5.4, 150.0)], 1e-4),
        ([(5.0, 3.0), (17.0, 1.0)], 5e-3),
        ([(20.0, 1.0)], 0.1),
    ],
)
def test_pile_up_matches_a_photon_by_photon_loop(unit, draw, returns, ambient_per_ns):
    shots, bins = 12_000, 80
    plain = photon_by_photon(unit, returns, ambient_per_ns, shots, bins, np.random.default_rng(1))
    expected = shots * draw(binned(unit, returns, bins), ambient_per_ns * BIN_NS, 2000, 300, bins).mean(axis=0) / 2000
    # The sampler knows the time of a firing only to the bin, which blurs the start of re-arming by 0.2 % of the shots.
    assert np.all(np.abs(plain - expected) <= 4 * np.sqrt(expected + 1) + 0.002 * shots)
    assert plain.sum() == pytest.approx(expected.sum(), abs=4 * np.sqrt(expected.sum()))


@pytest.mark.parametrize(
    ("returns", "background"),
    [
        ([], 1.5e-5),
        ([(4.0, 0.002), (40.0, 0.004)], 1.5e-5),
        ([(4.0, 0.02), (20.0, 1.0), (45.0, 0.05)], 1.5e-5),
        ([(20.0, 3.0), (42.0, 2.0)], 2e-4),
        ([(30.0, 0.05)], 4e-3),
    ],
    ids=["noise", "faint", "ghost and wall", "two bright", "sun"],
)
def test_echoes_are_those_of_histograms_drawn_with_every_shots_dead_time(unit, draw, returns, background):
    shots, repeats, bins = 3600, 1500, 240
    flux = binned(unit, returns, bins)
    full = every_bin(unit, flux, background, shots, repeats, np.random.default_rng(2))
    sparse = draw(flux[12:130] if returns else [], background, shots, repeats, bins, lit_from=12)

    def figures(histograms):
        words = find_echoes(in_blocks(histograms.astype(np.uint16)), 0, TAPS, EchoFormat(3, 3, 6))[:repeats].astype(
            np.int64
        )
        values = words[:, ::2] + 4096 * words[:, 1::2]
        return np.hstack([values[:, :4], values[:, 4:].reshape(-1, 3, 12).sum(axis=2)]).T

    for ours, theirs in zip(figures(sparse), figures(full), strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


def test_counts_vary_as_binomial_trials_with_armed_shots_carried_along(unit, draw):
    flux = binned(unit, [(5.0, 4.0), (17.0, 4.0)], 60)
    full = every_bin(unit, flux, 0, 3600, 4000, np.random.default_rng(3))
    ours = draw(flux, 0, 3600, 4000, 60)
    busy = full.mean(axis=0) > 20
    assert ours.var(axis=0)[busy] == pytest.approx(full.var(axis=0)[busy], rel=0.15)
    first = ours[:, :30].sum(axis=1)
    assert first.var() < 0.05 * first.mean()  # Poisson noise about the mean would give 1


def test_a_faint_background_misses_the_shots_that_are_dead(draw):
    counts = draw([50.0], 2e-4, 3600, 2000, 80, lit_from=10).mean(axis=0)
    assert counts[11:20].max() < 0.005
    assert counts[:10].mean() == pytest.approx(0.72, rel=0.03)
    assert counts[50:].mean() == pytest.approx(0.72, rel=0.03)


@pytest.mark.parametrize("bin_ns", [0.75, 1.25, 2.5])
def test_steady_light_loses_the_mean_dead_time_from_the_first_bin_on(unit, draw, bin_ns):
    rate = 0.02
    counts = draw([], rate * bin_ns, 3600, 400, 40, bin_ns=bin_ns).mean(axis=0)
    lost_ns = unit.dead_time.dead_ns + unit.dead_time.rearm_ns
    assert counts == pytest.approx(3600 * rate * bin_ns / (1 + rate * lost_ns), rel=0.03)


def test_light_before_the_bin_window_uses_up_shots(draw):
    counts = draw([20.0, 0, 0, 0, 0, 1.0], 0, 1000, 10, 20, lit_from=36, first_bin=40)
    assert not counts.any()


def test_afterpulses_follow_a_return_by_the_dead_time(unit, draw):
    noisy = replace(unit, dead_time=replace(unit.dead_time, afterpulse=0.02))
    counts = draw([50.0], 0, 3600, 400, 80, unit=noisy).mean(axis=0)
    assert not counts[1:10].any()
    assert counts[1:].sum() == pytest.approx(3600 * 0.02 / (1 - 0.02), rel=0.03)
    assert not draw([50.0], 0, 3600, 400, 80)[:, 1:].any()


def test_bins_clip_at_12_bits(draw):
    assert draw([5.0], 0, 20_000, 3, 4).tolist() == [[4095, 0, 0, 0]] * 3
