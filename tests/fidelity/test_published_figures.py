"""Simulated unit 0 on its bench, beside a real ADS6311's curves in the figures of Gump et al."""

import itertools

import numpy as np
import pytest

import ads6311
from ads6311_core.geometry import BAND_ROWS, RANGE_M_PER_NS, SEGMENT_COLS
from ads6311_sim import SimulatedFixture, VirtualModule
from ads6311_sim.fixture import REFLECTOR_FLUX_AT_1_M

ROW, COL, RANGE_M, FRAMES = 98, 136, 8.0, 24
ONE_SEGMENT = ads6311.Roi(first_band=ROW // BAND_ROWS, bands=1, first_segment=COL // SEGMENT_COLS, segments=1)
SETTINGS = ads6311.Settings(mode="histogram", bins=128, roi=ONE_SEGMENT, exposure=400)
RETURN = np.s_[78:114]  # 36 bins about a return from RANGE_M
PHASES = np.arange(4) / 4  # of a bin: where in its bin the real return fell is not known
PUBLISHED_SHOTS = 2 * 198_572  # the reflector's pixel fired every shot, in two bins


@pytest.fixture(scope="module")
def figure(real_data):
    return lambda name: np.genfromtxt(real_data(f"ads6311_paper_figures/{name}.csv"), delimiter=",", names=True)


def measure(flux):
    """[phases, bins]: the share of the shots that fire, for a reflector of about that many photons a shot."""
    with ads6311.SimulatedSensor(settings=SETTINGS) as sensor:
        bench, shares = SimulatedFixture(sensor.module), []
        bench.aim(ROW, COL)
        for phase in PHASES:
            # The filters come in coarse steps, so the flux is only within 12 %.
            bench.set_filter(flux * RANGE_M**2 / REFLECTOR_FLUX_AT_1_M)
            bench.set_target("reflector", RANGE_M + phase * SETTINGS.bin_ns * RANGE_M_PER_NS)
            counts = sum(frame.histograms[ROW, COL].astype(int) for frame in itertools.islice(sensor, FRAMES))
            shares.append(counts[RETURN] / (FRAMES * 3600))
    return np.array(shares)


def moments(counts):
    """The mean and standard deviation in bins, over the 13 about the peak."""
    bins = np.arange(max(counts.argmax() - 4, 0), min(counts.argmax() + 9, len(counts)))
    mean = np.average(bins, weights=counts[bins])
    return mean, np.sqrt(np.average((bins - mean) ** 2, weights=counts[bins]))


def mean_moments(flux):
    return np.mean([moments(shares) for shares in measure(flux)], 0)


def misplaced(real, simulated):
    """The least share of the counts that would have to move for the shapes to agree, over all shifts and phases."""
    windows = np.lib.stride_tricks.sliding_window_view(simulated, len(real), axis=1) + 1e-12
    return np.abs(windows / windows.sum(2, keepdims=True) - real / real.sum()).sum(2).min() / 2


def test_a_dim_return_has_the_shape_of_the_real_glare_pixels(figure):
    real = figure("fig3_histograms")["glare_measured"][16:30]
    simulated = measure(-np.log1p(-real.sum() / PUBLISHED_SHOTS))
    widths, moved = (moments(real)[1], np.mean([moments(each)[1] for each in simulated])), misplaced(real, simulated)
    print(f"Width in bins: real {widths[0]:.2f}, simulated {widths[1]:.2f}. Misplaced: {moved:.1%}")
    assert widths[1] == pytest.approx(widths[0], rel=0.1)
    assert moved < 0.05


def test_pileup_narrows_and_advances_a_return_as_on_the_real_stop_sign(figure):
    real = figure("fig13_pileup_histogram")["counts"]
    flux = 3.8  # solves flux / (1 - exp(-flux)) = 2.93e7 / 7.56e6, the printed totals after and before correction
    (mean, width), moved = mean_moments(flux), misplaced(real, measure(flux))
    walk = mean_moments(0.05)[0] - mean
    print(f"Width: real {moments(real)[1]:.2f}, simulated {width:.2f}. Walk: 1.55, {walk:.2f}. Misplaced: {moved:.1%}")
    assert width == pytest.approx(moments(real)[1], rel=0.25)
    assert walk == pytest.approx(1.55, rel=0.25)


def test_range_walk_follows_the_published_model(figure):
    curve, unshifted = figure("fig3_range_walk"), mean_moments(0.05)[0]
    for flux in (1, 6, 30):
        published = np.interp(flux, curve["photons_per_pulse"], curve["mean_shift_bins"])
        walk = unshifted - mean_moments(flux)[0]
        print(f"Walk in bins at {flux} photons a shot: published {published:.2f}, simulated {walk:.2f}")
        assert walk == pytest.approx(published, rel=0.25)


def test_a_reflector_blinds_its_pixel_for_as_long_as_the_real_one(figure):
    def describe(shares):
        """The share in the two fullest bins, the bins from there until SPADs fire again, and the share that does."""
        first = int(np.convolve(shares, [1, 1], "valid").argmax())
        again = int(np.argmax(shares[first + 6 :] > 5e-4)) + 6
        return shares[first : first + 2].sum(), again, shares[first + 6 : first + 19].sum()

    histograms = figure("fig3_histograms")
    real = describe(histograms["retro_measured"] / PUBLISHED_SHOTS)
    for flux in (histograms["retro_corrected"].sum() / PUBLISHED_SHOTS, 150):
        simulated = np.mean([describe(shares) for shares in measure(flux)], 0)
        print(f"At {flux:.0f} photons a shot: real {np.round(real, 3)}, simulated {simulated.round(3)}")
        assert simulated[1] == pytest.approx(real[1], abs=1.5)


def test_the_halo_has_the_real_ones_shape(figure):
    rings, row = figure("fig5a_gsf_radial"), figure("fig9c_gsf_cross_section")
    image = VirtualModule().unit.halo.image(96, 128)
    radius = np.rint(np.hypot(*np.ogrid[-96:96, -128:128]))
    simulated = np.log10([np.median(image[radius == each]) for each in rings["radius_px"]])
    outer = np.abs(row["offset_px"]) >= 4
    peak = row["log10_intensity"].max()
    for name, apart in {
        "rings": simulated - rings["log10_median"] + peak,
        "row": np.log10(image[96, outer]) - row["log10_intensity"][outer] + peak,
    }.items():
        off = apart - apart.mean()
        print(f"{name}: level x{10 ** apart.mean():.2f}; shape RMS {off.std():.3f}, worst {np.abs(off).max():.2f}")
        assert off.std() < 0.1
    spot = 10 ** (row["log10_intensity"][~outer] - peak)
    level = 10 ** apart.mean() * spot.sum() ** 2  # the real spot is taken to be round
    print(f"The real spot is {spot.round(2)}, or {spot.sum() ** 2:.1f} pixels. Over its light, ours is x{level:.2f}")
    assert level == pytest.approx(1, abs=0.25)
