"""Our echo finding and ranging on a real sensor's histograms of a plane, beside that sensor's own firmware."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from ads6311.calibration.timing import Pulse
from ads6311_core.geometry import COLS

ZONE, NEAREST_M, BIN_NS = 4, 0.1, 0.091
BEFORE, AFTER = np.s_[:14], np.s_[-30:]  # bins that hold only steady light at every distance
PULSE_BINS = np.arange(-5, 25)  # about the peak
NO_PILEUP_SHOTS = 1e9


@pytest.fixture(scope="module")
def sweep(real_data):
    with np.load(real_data("tmf8820_plane_sweep/plane_sweep.npz")) as file:
        kept = file["true_distance_m"] > NEAREST_M - 1e-6
        return SimpleNamespace(
            true_m=file["true_distance_m"][kept],
            counts=file["hists"][kept, ZONE].astype(int),
            firmware_m=file["onchip_distance_mm"][kept, ZONE] / 1000,
        )


def count_shots(counts):
    """The file does not state them. Steady light dips behind the return by the share of the shots that it fired."""
    before, after = counts[:, BEFORE].mean(1), counts[:, AFTER].mean(1)
    return (counts.sum(1) - after * counts.shape[1]).sum() / (1 - after / before).sum()


def fit_pulse(counts, true_m, shots):
    """The light that has arrived by each bin's end, with pile-up undone, pooled in eighths of a bin by distance."""
    light = -np.log1p(-counts / (shots - counts.cumsum(1) + counts))
    bins = counts.argmax(1)[:, None] + PULSE_BINS
    arrived = np.take_along_axis(light - light[:, BEFORE].mean(1, keepdims=True), bins, 1).cumsum(1)
    arrived /= arrived[:, -1:]
    line = np.polyfit(true_m, [np.interp(0.5, *curve) for curve in zip(arrived, bins + 1, strict=True)], 1)
    times = bins + 1 - np.polyval(line, true_m)[:, None]
    pools = [np.rint(8 * times) == eighth for eighth in np.unique(np.rint(8 * times))]
    curve = PchipInterpolator([times[pool].mean() for pool in pools], [arrived[pool].mean() for pool in pools])
    rise = np.maximum.accumulate(curve(np.arange(-3, 22, 1 / 32)))
    return Pulse(start_ns=(line[1] - 3) * BIN_NS, step_ns=BIN_NS / 32, arrived=(rise - rise[0]) / np.ptp(rise))


def held_out_error_mm(estimate_m, true_m, fitted):
    line = np.polyfit(estimate_m[fitted], true_m[fitted], 1)
    return 1000 * np.sqrt(np.mean((np.polyval(line, estimate_m) - true_m)[~fitted] ** 2))


@pytest.mark.parametrize(("first", "pileup"), [(0, True), (1, True), (0, False)])
def test_ranging_is_no_worse_than_the_sensors_own_firmware(sweep, range_rows, first, pileup):
    fitted = np.arange(len(sweep.true_m)) % 2 == first
    shots = count_shots(sweep.counts[fitted]) if pileup else NO_PILEUP_SHOTS
    pulse = fit_pulse(sweep.counts[fitted], sweep.true_m[fitted], shots)
    # A bin holds up to 731,000 counts and ours 4095, so each capture is dealt out evenly over a row of pixels.
    dealt = (sweep.counts[:, None] + np.arange(COLS)[:, None]) // COLS
    assert (dealt.sum(1) == sweep.counts).all()
    range_m = range_rows(dealt, pulse, BIN_NS, shots / COLS).mean(1)
    ours, firmware = (held_out_error_mm(each, sweep.true_m, fitted) for each in (range_m, sweep.firmware_m))
    print(f"{shots:.3g} shots: ours {ours:.3f} mm, the firmware {firmware:.3f} mm, on {(~fitted).sum()} distances")
    assert ours <= firmware < 0.80
