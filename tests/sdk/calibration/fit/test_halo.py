import numpy as np
import pytest
from scipy import ndimage

from ads6311.calibration import DeadTime
from ads6311.calibration.fit.halo import fit_gsf
from ads6311.calibration.fit.spots import dark_rates, read_halos
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, ROWS

DEAD_TIME = DeadTime(dead_ns=9, rearm_ns=2)
DY, DX = np.mgrid[-8:9, -255:256]


def power_law(row, col, dy, dx):
    bow = 1 + 0.3 * (np.hypot(row - 96, col - 128) / 160) ** 2
    return (0.02 / np.hypot(dy, dx).clip(1) ** 2.2 + 1e-5) * bow


def ring_and_streak(row, col, dy, dx):
    off_centre = np.hypot(dy - 0.016 * (row - 96), dx - 0.016 * (col - 128))
    streak = 1e-4 * np.exp(-(dy**2) - np.abs(dx) / 80)
    return power_law(row, col, dy, dx) + streak + 3e-4 * np.exp(-0.5 * ((off_centre - 30) / 1.5) ** 2)


def halos_of(spots):
    return read_halos(spots, DEAD_TIME, dark_rates(spots, DEAD_TIME), np.zeros((ROWS, COLS), bool), 10)


def compare(spots, halo, window=3):
    """Fitted and true sums over a few pixels, and their dx, for sources that are not among the spots."""
    gsf, _ = fit_gsf(halos_of(spots), spots.beam_profile)
    row, col = np.random.default_rng(2).integers(0, (ROWS, COLS), (60, 2)).T[..., None, None]
    on_chip = (row + DY >= 0) & (row + DY < ROWS) & (col + DX >= 0) & (col + DX < COLS) & ((DY != 0) | (DX != 0))
    found, true = (
        ndimage.uniform_filter(k * on_chip, (1, window, window))[on_chip]
        for k in (gsf.kernels(row, col), halo(row, col, DY, DX))
    )
    return found, true, np.abs(np.broadcast_to(DX, on_chip.shape)[on_chip])


def test_sixteen_spots_give_a_streak_and_a_ring_that_moves_with_the_source(make_spots):
    found, true, dx = compare(make_spots(ring_and_streak), ring_and_streak)
    error, on_ring = found / true - 1, np.abs(dx - 30) < 8
    assert np.sqrt(np.mean(error[~on_ring] ** 2)) < 0.015
    assert np.sqrt(np.mean(error[on_ring] ** 2)) < 0.04  # a ring that stood still would be off by a third


def test_a_veil_of_three_counts_a_pixel_comes_out_unbiased(make_spots):
    found, true, dx = compare(make_spots(power_law, exposure_s=1e-3), power_law)
    for nearest, farthest in ((0, 4), (4, 20), (20, 80), (80, 256)):
        zone = (dx >= nearest) & (dx < farthest)
        assert found[zone].sum() == pytest.approx(true[zone].sum(), rel=0.015)
    assert np.sqrt(np.mean((found / true - 1) ** 2)) < 0.04  # one reading is off by 80 %


def test_hot_misaimed_straddled_and_missing_lamps_do_not_spoil_the_fit(make_spots):
    odd = {(63, 85): [(66, 83, 1)], (127, 85): [(127, 85, 0.6), (127, 86, 0.4)], (63, 170): [(63, 170, 0)]}
    dark_hz = np.full((ROWS, COLS), 300.0)
    dark_hz[127, 170] = dark_hz[0, 3] = dark_hz[130, 200] = 3e6
    spots = make_spots(power_law, dark_hz=dark_hz, lamps=lambda row, col: odd.get((row, col), [(row, col, 1)]))
    places = halos_of(spots).places.tolist()
    assert len(places) == 15
    assert [66, 83] in places
    found, true, _ = compare(spots, power_law)
    assert np.percentile(np.abs(found / true - 1), 99.9) < 0.03
    np.testing.assert_allclose(dark_rates(spots, DEAD_TIME), dark_hz, rtol=0.03)


def test_focus_that_is_soft_on_one_side_is_not_taken_for_a_straddling_lamp(make_spots):
    def soft(row, col, dy, dx):
        return power_law(row, col, dy, dx) + (0.1 + 0.36 * (col > 200)) * (dy**2 + dx**2 == 1)

    halos = halos_of(make_spots(soft, side=3))
    right, above = halos.places[:, 1] > 200, (halos.glare.shape[1] // 2 - 1, COLS - 1)
    middle = halos.places[:, 0] == 95
    assert halos.events[right & middle, *above] > 0
    assert halos.glare[right & middle, *above] == pytest.approx(soft(95, 255, -1, 0), rel=0.01)


@pytest.mark.parametrize(("lamp_per_ns", "message"), [(0, "no lamp shows"), (2, "lamp saturates")])
def test_an_unusable_lamp_is_refused(make_spots, lamp_per_ns, message):
    with pytest.raises(CalibrationError, match=f"In 4 of 4 spots.*{message}"):
        halos_of(make_spots(power_law, side=2, lamp_per_ns=lamp_per_ns))


def test_a_lamp_that_overflows_its_counter_is_refused(make_spots):
    spots = make_spots(power_law, side=2, exposure_s=0.01)
    with pytest.raises(CalibrationError, match="lamp saturates"):
        halos_of(spots.model_copy(update={"lit": spots.lit.clip(0, 9 * 8 * 4095)}))
