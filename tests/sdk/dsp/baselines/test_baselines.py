"""Each comparison method against a twin that reads like its equations, and then on a simulated scene."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import special, stats

import ads6311
from ads6311.dsp.baselines.halo import Halo
from ads6311.dsp.baselines.paper import Paper
from ads6311.dsp.echoes import find_echoes
from ads6311.scoring import ghost_pixels, score
from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_sim import Unit

METHODS = ("none", "photographic", "paper")
# Patches of the image: across the sign's edge, and in two corners, where the lit rows run off the sensor.
PATCHES = [np.s_[56:82:2, 112:146:5], np.s_[:7:3, :60:20], np.s_[185::3, 215::20]]


@pytest.fixture(scope="module")
def scene():
    with ads6311.open("sim://stop-sign") as sensor:
        return next(iter(sensor)), sensor.truth()


@pytest.fixture(scope="module", params=["1d", "2d", "sun", "clipped"])
def sparse(request, scene, calibration):
    """A real frame with so few echoes that plain loops can follow it."""
    frame, keep = scene[0], np.zeros((192, 256), bool)
    for patch in PATCHES:
        keep[patch] = True
    start = np.where((keep & ~calibration.bad_pixels)[..., None], frame.window_start, -1)
    frame = dataclasses.replace(frame, window_start=start)
    if request.param == "2d":
        return dataclasses.replace(frame, sampling=dataclasses.replace(frame.sampling, band_cols=64, band_first_col=16))
    if request.param == "sun":
        sunlight = np.random.default_rng(0).poisson(25, frame.windows.shape).astype(np.uint16)
        return dataclasses.replace(frame, windows=frame.windows + sunlight, ambient=frame.ambient + 25)
    if request.param == "clipped":
        sampling = dataclasses.replace(frame.sampling, exposure=8 * frame.sampling.exposure)
        return dataclasses.replace(frame, windows=np.minimum(8 * frame.windows, 4095), sampling=sampling)
    return frame


@dataclasses.dataclass
class Echo:
    at: tuple[int, int, int]
    bins: np.ndarray
    raw: np.ndarray
    floor: np.ndarray
    t_ns: np.ndarray

    def __post_init__(self):
        self.counts = self.raw - self.floor
        self.net = self.counts.sum()
        self.passes = self.net >= 5 * math.sqrt(max(self.floor.sum(), 1))

    @property
    def mean_ns(self):
        return np.average(self.t_ns, weights=self.counts.clip(0))

    @property
    def variance_ns2(self):
        return np.average((self.t_ns - self.mean_ns) ** 2, weights=self.counts.clip(0))


def naive_echoes(frame, calibration):
    bin_ns, shots, echoes = frame.sampling.bin_width_s * 1e9, 9 * calibration.pulses(frame.sampling), []
    for row, col, k in np.argwhere(frame.window_start >= 0):
        bins, skew_ns, near = (
            frame.window_start[row, col, k] + np.arange(12),
            calibration.skew_ns[row, col],
            calibration.near_peak,
        )
        shape = np.interp(bins - round(skew_ns / bin_ns), np.arange(len(near.shape)), near.shape, 0, 0)
        floor = frame.ambient[row, col] + shots * near.flux[row, col] * shape
        echoes.append(Echo((row, col, k), bins, frame.windows[row, col, k], floor, (bins + 0.5) * bin_ns - skew_ns))
    return [echo for echo in echoes if echo.net > 0], shots


def naive_couplings(echoes, calibration, sampling):
    """[target, source]: a(u, u'), for as much of the source's light as it sends while the target's band is lit."""
    beam, a = calibration.gsf.beam_profile, np.zeros((len(echoes), len(echoes)))
    roll = [(echo.at[1] - sampling.band_first_col) // sampling.band_cols for echo in echoes]
    for j, source in enumerate(echoes):
        row, col, _ = source.at
        halo = calibration.gsf.kernels([row // 6 * 6 + 2.5], [col // 16 * 16 + 7.5])[0]
        for i, target in enumerate(echoes):
            into_beam = row - target.at[0] // 6 * 6 + 3
            if 0 <= into_beam < 12 and roll[i] == roll[j]:
                a[i, j] = halo[8 + target.at[0] - row, 255 + target.at[1] - col] * beam[into_beam] / beam[row % 6 + 3]
                a[i, j] *= calibration.channel_power[target.at[0] // 6] / calibration.channel_power[row // 6]
    return a


def naive_choice(echoes, ranges_m, ranks):
    """Each pixel's range is that of its echo with the highest rank; None is no candidate."""
    best, image = {}, np.full((192, 256), np.nan)
    for echo, range_m, rank in zip(echoes, ranges_m, ranks, strict=True):
        if rank is not None and range_m > 0 and (echo.at[:2] not in best or rank > best[echo.at[:2]]):
            best[echo.at[:2]], image[echo.at[:2]] = rank, range_m
    return image


def gather(array, echoes):
    return np.array([array[echo.at] for echo in echoes])


def test_none_takes_the_strongest_echo_above_the_noise(sparse, calibration):
    echoes, shots = naive_echoes(sparse, calibration)
    ranges_m = [(echo.mean_ns - calibration.pileup.shift_ns[0, 0]) * RANGE_M_PER_NS for echo in echoes]
    ranks = [echo.net if echo.passes else None for echo in echoes]

    depth = ads6311.Deglarer(calibration, "none")(sparse)

    np.testing.assert_allclose(depth.range_m, naive_choice(echoes, ranges_m, ranks), atol=1e-4)
    np.testing.assert_allclose(gather(depth.returns.intensity, echoes), [e.net / shots for e in echoes], atol=1e-5)


def test_photographic_deglares_each_time_slice_as_an_image(sparse, calibration):
    echoes, shots = naive_echoes(sparse, calibration)
    scattered = calibration.gsf.kernels(*np.mgrid[2.5:192:6, 7.5:256:16]).sum(axis=(1, 2)).mean()
    s, b = scattered / (1 + scattered), naive_couplings(echoes, calibration, sparse.sampling) / scattered
    y = np.zeros((len(echoes), 672))
    for slices, echo in zip(y, echoes, strict=True):
        slices[echo.bins] = echo.counts
    x = [slices[echo.bins] for slices, echo in zip((1 + s) * y - s * (b @ y), echoes, strict=True)]

    returns = ads6311.Deglarer(calibration, "photographic")(sparse).returns

    np.testing.assert_allclose(gather(returns.intensity, echoes), np.sum(x, 1).clip(0) / shots, atol=1e-5)
    strong = [(counts, echo) for counts, echo in zip(x, echoes, strict=True) if counts.sum() > 200]
    assert len(strong) > 20
    for counts, echo in strong:
        flight_ns = np.average(echo.t_ns, weights=counts) - calibration.pileup.shift_ns[0, 0]
        assert returns.range_m[echo.at] == pytest.approx(flight_ns * RANGE_M_PER_NS, abs=1e-4)


def naive_tables(pileup, ambient):
    tables = pileup.counts, pileup.shift_ns, pileup.variance_ns2
    return [np.array([np.interp(ambient, pileup.ambient, column) for column in table.T]) for table in tables]


def test_paper_follows_the_five_published_steps(sparse, calibration):
    (echoes, shots), pileup = naive_echoes(sparse, calibration), calibration.pileup
    half_bin_ns, tables, fluxes, flights_ns = sparse.sampling.bin_width_s * 1e9 / 2, [], [], []
    for echo in echoes:
        counts, shift_ns, variance_ns2 = naive_tables(pileup, sparse.ambient[echo.at[:2]] / shots)
        flux = np.interp(echo.net / shots, [0, *np.maximum.accumulate(counts)], [0, *pileup.flux])
        if flux > 3 or echo.raw.max() == 4095:
            falling = slice(variance_ns2.argmax(), variance_ns2.argmin() + 1)
            flux = max(np.interp(-echo.variance_ns2, -variance_ns2[falling], pileup.flux[falling]), min(flux, 3))
        tables.append(counts)
        fluxes.append(flux)
        flights_ns.append(echo.mean_ns - np.interp(flux, pileup.flux, shift_ns))
    edges_ns = np.array([(echo.t_ns[0] - half_bin_ns, echo.t_ns[-1] + half_bin_ns) for echo in echoes])
    o = np.diff(calibration.pulse.cdf(edges_ns[:, None] - np.array(flights_ns)[:, None]))[..., 0]
    glares = naive_couplings(echoes, calibration, sparse.sampling) * o @ fluxes

    depth = ads6311.Deglarer(calibration, "paper")(sparse)

    assert max(fluxes) > 10, "the patches must hold sheeting"
    ranges_m, predicted = np.array(flights_ns) * RANGE_M_PER_NS, gather(depth.returns.glare, echoes)
    np.testing.assert_allclose(gather(depth.returns.range_m, echoes)[ranges_m > 0], ranges_m[ranges_m > 0], atol=1e-3)
    np.testing.assert_allclose(predicted, glares, rtol=0.02, atol=1e-5)
    ranks = []
    for echo, counts, flux, glare in zip(echoes, tables, fluxes, predicted, strict=True):
        p = min(echo.floor.sum() / shots + np.interp(glare, [0, *pileup.flux], [0, *counts]), 1 - 1e-9)
        y = min(echo.raw.sum(), shots)
        c = -stats.binom.logpmf(y, shots, max(p, 1e-9)) if y >= shots * p else 0
        c = shots * flux if flux > 25 and flux > 2 * glare else c
        ranks.append((c, special.expit((y - shots * p) / 90)) if echo.passes else None)
    confidences = [
        rank[0] / (rank[0] + 12.5) if rank and range_m > 0 else 0 for rank, range_m in zip(ranks, ranges_m, strict=True)
    ]
    np.testing.assert_allclose(gather(depth.returns.confidence, echoes), confidences, atol=1e-3)
    np.testing.assert_allclose(depth.range_m, naive_choice(echoes, ranges_m, ranks), atol=1e-3)


def test_paper_falls_back_on_the_echo_nearest_its_prediction(scene, calibration):
    depth = ads6311.Deglarer(calibration, "paper")(scene[0])
    reflector = np.unravel_index(depth.intensity.argmax(), (192, 256))
    row, col = reflector[0], reflector[1] + 1
    start, windows = scene[0].window_start.copy(), scene[0].windows.copy()
    # Its neighbour gets two echoes in the glare, each with far fewer counts than the glare predicts.
    first = start[reflector][depth.returns.intensity[reflector].argmax()]
    start[row, col], windows[row, col] = (first, first + 1, -1), np.array([[10], [30], [0]])

    depth = ads6311.Deglarer(calibration, "paper")(dataclasses.replace(scene[0], window_start=start, windows=windows))

    assert depth.confidence[row, col] == 0
    assert depth.range_m[row, col] == depth.returns.range_m[row, col, 1]


@pytest.mark.parametrize("method", METHODS)
def test_the_thread_count_changes_nothing(scene, calibration, method):
    one, many = (ads6311.Deglarer(calibration, method, threads=threads)(scene[0]) for threads in (1, 3))
    for name in ("range_m", "intensity", "confidence", "status", "returns"):
        np.testing.assert_array_equal(getattr(one, name), getattr(many, name))


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_with_no_echo_has_no_range(scene, calibration, method):
    empty = dataclasses.replace(scene[0], window_start=np.full((192, 256, 5), -1), windows=np.zeros((192, 256, 5, 12)))
    assert np.isnan(ads6311.Deglarer(calibration, method)(empty).range_m).all()


def test_the_methods_rank_as_published(scene, calibration):
    raw, photographic, paper = (score(ads6311.Deglarer(calibration, name)(scene[0]), scene[1]) for name in METHODS)
    assert paper.ghosts < raw.ghosts / 2
    assert paper.ghosts < photographic.ghosts < raw.ghosts


def test_paper_undoes_the_pile_up_of_a_reflectors_echo(scene, calibration):
    frame, truth = scene
    within_5_cm = {}
    for method in ("none", "paper"):
        returns = ads6311.Deglarer(calibration, method)(frame).returns
        brightest_m = np.take_along_axis(returns.range_m, (returns.intensity + returns.glare).argmax(2)[..., None], 2)
        within_5_cm[method] = (np.abs(brightest_m[..., 0] - truth.range_m) < 0.05)[truth.sheeting].mean()
    assert within_5_cm["none"] < 0.1
    assert within_5_cm["paper"] > 0.8


def test_paper_keeps_the_sign_and_not_its_rearm_echo(scene, calibration):
    frame, truth = scene
    assert ghost_pixels(ads6311.Deglarer(calibration, "paper")(frame), truth)[truth.sheeting].mean() < 0.02


def test_soft_focus_is_a_surfaces_own_light_and_not_glare(calibration):
    """The same halo about a spot of four times the light of its middle pixel."""
    gsf, spot = calibration.gsf, np.zeros_like(calibration.gsf.modes[:1])
    spot[0, 7:10, 254:257], spot[0, 8, 255] = 3 / 8, 0
    modes, weights = np.vstack([4 * gsf.modes, spot]), np.pad(gsf.weights, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    soft = calibration.model_copy(update={"gsf": gsf.model_copy(update={"modes": modes, "weights": weights})})
    ours, sharp = Halo(soft).kernels[200], Halo(calibration).kernels[200]
    assert not ours[7:10, 254:257].any()
    assert ours[:, 260:] == pytest.approx(sharp[:, 260:], rel=0.1)


def test_paper_predicts_the_glare_under_crooked_laser_lines(calibration):
    lines = Unit.draw(1, "kit").lines
    with ads6311.SimulatedSensor(unit=dataclasses.replace(Unit.draw(0), lines=lines)) as sensor:
        frame, truth = next(iter(sensor)), sensor.truth()
    crooked = calibration.model_copy(update={"lines": lines})
    range_m = Paper(crooked)(find_echoes(frame, crooked, Paper, None), None).range_m
    buried = (truth.glare_counts > 2 * truth.direct_counts) & (truth.farthest_m - truth.nearest_m < 0.25)
    assert buried.sum() > 5000 and (np.abs(range_m - truth.range_m)[buried] < 0.25).mean() > 0.9


def test_none_ranges_roughly_with_no_calibration(scene):
    frame, truth = scene
    depth = ads6311.Deglarer(None, "none")(frame)
    assert np.nanmedian(np.abs(depth.range_m - truth.range_m)) < 0.25
