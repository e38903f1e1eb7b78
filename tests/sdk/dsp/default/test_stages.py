"""Each kernel of the default method beside a plain version of what it is to compute."""

import dataclasses
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from ads6311.dsp import Returns
from ads6311.dsp.default.decide import (
    FAR_WEIGHT,
    HINT_SIGMAS,
    MOST_SUPPORT,
    NEAR_WEIGHT,
    ONE_SIDED,
    SUPPORT_CONTRAST,
    SURFACE_SIGMAS,
    decide,
)
from ads6311.dsp.default.evidence import Clutter, find_pulse
from ads6311.dsp.default.examine import DIM_SLACK
from ads6311.dsp.default.finish import finish
from ads6311.dsp.default.measure import measure
from ads6311.dsp.default.separate import separate
from ads6311.dsp.default.sources import SEED_SHARE, seed
from ads6311.dsp.default.state import BRIGHT, SLICES, Chosen, Counts, Dirt, Measured, Pulses, Round, Verdicts, planes
from ads6311.dsp.default.tables import optics_tables, timing_tables
from ads6311.dsp.default.window import Window
from ads6311.dsp.method import Estimate
from ads6311_core.jit.lanes import lane, splat, vectors

IMAGE = np.s_[:, :, :256]


@pytest.fixture(scope="module")
def unit(calibration):
    even = calibration.model_copy(update={"near_peak": None, "skew_ns": np.zeros((192, 256), np.float32)})
    timing, bin_ns = timing_tables(even), calibration.holds_for.bin_width_s * 1e9

    def arrived(bins):
        return calibration.pulse.cdf((bins + timing.zero) * bin_ns)

    return SimpleNamespace(timing=timing, optics=optics_tables(even), bin_ns=bin_ns, arrived=arrived, **dict(even))


@dataclasses.dataclass
class Work:
    frame: Counts
    measured: Measured
    sources: Pulses
    verdicts: Verdicts

    @classmethod
    def empty(cls, shots=3600.0):
        windows, ambient = np.zeros((192, 256, 2, 12), np.uint16), np.zeros((192, 256), np.float32)
        frame = Counts(
            np.full((192, 256, 2), -1, np.int16),
            windows,
            ambient,
            shots,
            *(np.tile([0, 256], (n, 1)) for n in (16, 32)),
        )
        measured = Measured(
            *planes(12, 2), np.zeros((32, 3, SLICES + 16), np.float32), np.zeros((32, SLICES), np.float32)
        )
        measured.start[:], measured.slot[1], measured.clutter[:] = -1, 1, 0.02
        return cls(frame, measured, Pulses(*planes(2, 2)), Verdicts(*planes(5, 2)))


def naive_counts(unit, pulses, daylight, shots, steps=16):
    """The mean histogram of 200 bins, from a SPAD followed in small steps of time."""
    edges = np.arange(200 * steps + 1) / steps
    light = daylight / steps + sum(flux * np.diff(unit.arrived(edges - time)) for flux, time in pulses)
    dead_steps = round(unit.dead_time.dead_ns / unit.bin_ns * steps)
    rearm = -np.expm1(-unit.bin_ns / steps / unit.dead_time.rearm_ns)
    fired, armed, waiting = np.zeros(len(light)), shots, 0.0
    for step, photons in enumerate(light):
        waiting += fired[step - dead_steps]
        armed, waiting = armed + waiting * rearm, waiting * (1 - rearm)
        fired[step] = armed * -np.expm1(-photons)
        armed -= fired[step]
    return np.minimum(fired.reshape(200, steps).sum(1), 4095)


def measure_pixel(unit, pulses, daylight, shots):
    work, counts = Work.empty(shots), naive_counts(unit, pulses, daylight, shots)
    work.frame.ambient[7, 9] = counts[-1]
    for echo, (_, time) in enumerate(pulses):
        first = int(time) - 6 + np.convolve(counts, [1, 2, 3, 2, 1], "same")[int(time) - 6 :][:9].argmax() - 6
        work.frame.start[7, 9, echo], work.frame.windows[7, 9, echo] = first, np.rint(counts[first : first + 12])
    measure(np.int64([0]), work.frame, unit.timing, work.measured)
    return work.measured.flux[:, 7, 9], work.measured.time[:, 7, 9]


@pytest.mark.parametrize(("daylight", "shots"), [(0, 3600.0), (0.003, 3600.0), (0, 13500.0)])
@pytest.mark.parametrize("flux", [0.05, 0.6, 2.5, 8, 60])
@pytest.mark.parametrize("time", [100.1, 100.6])
def test_measuring_undoes_a_plain_model_of_pile_up(unit, flux, time, daylight, shots):
    found, when = measure_pixel(unit, [(flux, time)], daylight, shots)
    assert found[0] == pytest.approx(flux, rel=0.08 if flux > 5 else 0.03)
    assert when[0] == pytest.approx(time, abs=0.08)


def test_measuring_allows_for_the_shots_that_an_earlier_echo_left_dead(unit):
    found, when = measure_pixel(unit, [(1.5, 100.3), (0.3, 116.8)], 0, 3600.0)
    assert found == pytest.approx([1.5, 0.3], rel=0.05)
    assert when == pytest.approx([100.3, 116.8], abs=0.15)


def naive_glare(unit, flux, rows):
    """The direct sum of one plane of sources, all at about one time."""
    glare, sources = np.zeros((192, 256)), np.argwhere(flux > 0)
    for (row, col), kernel in zip(sources, unit.gsf.kernels(*sources.T), strict=True):
        for target in rows:
            if 0 <= (into_beam := row - target // 6 * 6 + 3) < 12:
                glare[target] += (
                    flux[row, col] * unit.gsf.relative_beam[into_beam] * kernel[target - row + 8, 255 - col :][:256]
                )
    return glare[rows]


def glared(unit, flux, window=lambda glare: glare):
    """The last round, for a patch of sources in bands 15 and 16, and echoes that hold exactly their light."""
    work, rows = Work.empty(), np.arange(90, 102)
    work.sources.flux[0, 92:99, 100:118] = flux * np.random.default_rng(0).uniform(0.8, 1.2, (7, 18))
    work.sources.time[0] = work.measured.time[0] = 80.3
    glare = window(naive_glare(unit, work.sources.flux[0, :, :256], rows))
    work.measured.flux[0, rows, :256] = work.sources.flux[0, rows, :256] + glare
    work.measured.error[0], work.measured.armed[0] = np.sqrt(work.measured.flux[0] / 3600), 3600
    fits = np.zeros((32, 5), np.float32)
    separate(
        np.int64([0]),
        work.frame,
        unit.timing,
        unit.optics,
        work.measured,
        work.sources,
        Dirt(),
        Round(last=True),
        work.verdicts,
        fits,
    )
    return work.verdicts.glare[0, rows, :256] / glare - 1, fits[15, :4] / max(fits[15, 4], 1)


@pytest.mark.parametrize(
    ("flux", "typical", "worst"), [(20.0, 0.01, 0.05), (0.5, 0.03, 3 * DIM_SLACK)], ids=["bright", "dim"]
)
def test_predicted_glare_is_the_direct_sum(unit, flux, typical, worst):
    error, _ = glared(unit, flux)
    assert np.median(abs(error)) < typical
    assert abs(error).max() < worst


def test_a_dirty_window_is_found_from_the_halo(unit):
    error, (gain, *_) = glared(unit, 20.0, lambda glare: 1.8 * glare + np.median(glare, 1, keepdims=True).mean())
    assert np.median(abs(error)) < 0.1
    assert gain == pytest.approx(1.8, abs=0.25)


def test_seeds_are_the_echoes_near_the_typical_flux(unit):
    work, rng = Work.empty(), np.random.default_rng(1)
    flux, time = work.measured.flux[IMAGE], work.measured.time[IMAGE]
    flux[:, 30:36], time[:, 30:36] = rng.lognormal(0, 2, (2, 6, 256)), rng.choice([50.5, 53.5, 90.5], (2, 6, 256))
    for power in (1, 2):
        np.add.at(work.measured.energy[5, power - 1], time.astype(int) + 8, flux**power)
    seed(np.int64([0]), unit.optics, work.measured, work.sources)
    for group in ((time > 0) & (time < 60), time > 60):
        typical = (flux[group] ** 2).sum() / flux[group].sum()
        chosen = flux[group] > max(SEED_SHARE * typical, BRIGHT)
        assert 0 < chosen.sum() < 100
        np.testing.assert_allclose(
            work.sources.flux[IMAGE][group], chosen * flux[group] / (1 + unit.optics.scatter), 1e-5
        )


@numba.njit
def search(timing, arrays):
    rows = (vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), vectors())
    for row, values in enumerate(arrays):
        for i, value in enumerate(values):
            rows[row][i] = splat(value)
    counts, armed, light, amount_error, time_error, bin_error, zero = rows
    window = Window(counts, armed, zero, armed, zero, zero, 16, splat(0.0), splat(0.0))
    flux, time, sigmas = find_pulse(timing, window, Clutter(light, amount_error, time_error, bin_error), zero[0] < 1)
    return lane(flux, 5), lane(time, 5), lane(sigmas, 5)


@pytest.mark.parametrize(("flux", "time"), [(0.03, 12.2), (0.1, 3.6), (0.2, 7.1)])
def test_the_search_is_generalised_least_squares(unit, flux, time):
    def shape(time):
        return np.diff(unit.arrived(np.arange(17) - time))

    glare, armed = 0.4 * shape(7) + 1e-4, np.full(16, 3600.0)
    errors = np.array([0.04 * glare, 0.4 * (shape(7.05) - shape(7))])
    counts = armed * -np.expm1(-1.03 * glare - flux * shape(time))
    found = search(unit.timing, np.float32([counts, armed, glare, *errors, 0.02 * glare, 0 * glare]))

    gain, expected = armed * np.exp(-glare), armed * -np.expm1(-glare)
    noise = (expected * np.exp(-glare) + gain * shape(time) * flux / 3) / gain**2 + (0.02 * glare) ** 2

    def fit(time):
        weighted = np.linalg.solve(np.diag(noise) + errors.T @ errors, shape(time))
        match, power = weighted @ ((counts - expected) / gain), weighted @ shape(time)
        return match / power, time, match / np.sqrt(power)

    best = max(map(fit, np.arange(2, 15, 0.05)), key=lambda fitted: fitted[2])
    assert found[0] == pytest.approx(best[0], rel=0.12)
    assert found[1] == pytest.approx(best[1], abs=0.35)
    assert found[2] == pytest.approx(best[2], rel=0.04)


def decided(unit, work, finished=True):
    images, layers = np.empty((4, 192, 256), np.float32), np.empty((4, 2, 192, 256), np.float32)
    out, chosen = Estimate(*images, Returns(*layers)), Chosen(*planes(3, 1, np.nan))
    decide(np.int64([0]), work.frame, unit.timing, work.measured, work.verdicts, chosen, out)
    if finished:
        finish(work.frame, unit.timing, work.measured, work.verdicts, chosen, out)
    return (out.range_m if finished else chosen.range_m[0]) / unit.timing.m_per_bin + unit.timing.zero


def test_a_pixel_reports_its_best_echo_of_those_that_stand_alone_or_with_their_neighbours(unit):
    work, rng = Work.empty(), np.random.default_rng(2)
    flux, time, sigmas = (plane[:, 20:26, 40:70] for plane in work.verdicts[:3])
    flux[:], time[:] = rng.lognormal(-3, 1, flux.shape), rng.choice([60, 61, 90], flux.shape)
    sigmas[:] = rng.exponential(2.5, flux.shape)
    rows, cols = np.indices(flux.shape[1:])
    expected = np.full(flux.shape[1:], np.nan)
    for row, col in np.ndindex(expected.shape):
        weight = np.select([abs(cols - col) <= 1, abs(cols - col) <= 3], [NEAR_WEIGHT, FAR_WEIGHT])
        weight = weight * (abs(rows - row) <= 1) * ((rows != row) | (cols != col))
        accepted = []
        for own, when, alone in zip(flux[:, row, col], time[:, row, col], sigmas[:, row, col], strict=True):
            alike = (abs(time - when) < unit.timing.spread) & (flux < SUPPORT_CONTRAST * own)
            each = alike * weight * np.clip(sigmas - HINT_SIGMAS, 0, MOST_SUPPORT)
            support = each.sum() - ONE_SIDED * max(abs((each * np.sign(to)).sum()) for to in (rows - row, cols - col))
            helped = alone > HINT_SIGMAS and sigmas[:, row, col].max() < SURFACE_SIGMAS
            accepted += [(alone * (1 + own), when)] * int(alone + helped * support >= SURFACE_SIGMAS)
        expected[row, col] = max(accepted, default=(0, np.nan))[1]
    assert 0.2 < np.isnan(expected).mean() < 0.8
    np.testing.assert_allclose(decided(unit, work, finished=False)[20:26, 40:70], expected, atol=1e-3)


@pytest.mark.parametrize(("hidden_flux", "time"), [(0.08, 60.0), (0.0, np.nan)], ids=["person", "doorway"])
def test_a_hole_in_a_wall_is_a_surface_only_if_it_adds_to_the_glare(unit, hidden_flux, time):
    work, hole = Work.empty(), np.s_[100:110]
    measured, verdicts = work.measured, work.verdicts
    measured.flux[0, 50, :256] = verdicts.glare[0, 50, :256] = 1.0
    measured.time[0, 50] = verdicts.glare_time[0, 50] = verdicts.time[0, 50] = 60.0
    measured.error[0, 50], measured.flux[0, 50, hole] = 0.025, 1.0 + hidden_flux
    verdicts.flux[1, 50, :256], verdicts.time[1, 50], verdicts.sigmas[1, 50, :256] = 0.02, 90.0, 12.0
    verdicts.flux[1, 50, hole] = verdicts.sigmas[1, 50, hole] = 0
    np.testing.assert_allclose(decided(unit, work)[50, 98:112], [90, 90, *[time] * 10, 90, 90], atol=1e-3)


@pytest.mark.parametrize(
    ("below", "glare_time", "bridged"),
    [(61.0, 60.0, True), (80.0, 60.0, False), (61.0, 90.0, False), (None, 60.0, False)],
)
def test_a_surface_goes_on_through_glare_at_its_range_if_it_is_seen_at_both_ends(unit, below, glare_time, bridged):
    work = Work.empty()
    flux, time, sigmas, glare, when = (plane[0, 50:61, 7] for plane in work.verdicts)
    glare[1:10], when[1:10] = 1.0, glare_time
    flux[0], time[0], sigmas[0] = 0.1, 60.0, 12.0
    if below:
        flux[10], time[10], sigmas[10] = 0.1, below, 12.0
    expected = np.linspace(60, 61, 11)[1:10] if bridged else np.nan
    np.testing.assert_allclose(decided(unit, work)[51:60, 7], expected, atol=1e-3)


@pytest.mark.parametrize(("counts", "noise_kept"), [(40, (0.3, 0.6)), (4000, (0.85, 1.0))])
def test_steadying_takes_noise_off_faint_ranges_and_keeps_slopes_edges_and_poles(unit, counts, noise_kept):
    work, noise = Work.empty(), unit.timing.spread / np.sqrt(counts)
    rows, cols = np.indices((40, 256))
    true = 60 + 0.3 * rows + 0.1 * cols + 8 * (cols > 100) - 3 * (cols == 50)
    work.verdicts.flux[0, :40, :256], work.verdicts.sigmas[0, :40, :256], work.measured.armed[0] = (
        counts / 3600,
        9,
        3600,
    )
    work.verdicts.time[0, :40, :256] = true + np.random.default_rng(3).normal(0, noise, true.shape)
    error = (decided(unit, work)[:40] - true) / noise
    assert noise_kept[0] < error.std() < noise_kept[1]
    assert abs(error.mean(0)).max() < 0.6


def test_a_wall_is_not_carried_across_someone_who_stands_in_front_of_it(unit):
    work = Work.empty()
    flux, time, sigmas, glare, when = (plane[:, 50:61, 7] for plane in work.verdicts)
    glare[:, 1:10], when[:, 1:10] = [[1.0], [0.01]], [[60.0], [90.0]]
    flux[0, ::10], time[0, ::10], sigmas[0, ::10] = 0.04, 90.0, 12.0
    assert np.isnan(decided(unit, work)[51:60, 7]).all()
