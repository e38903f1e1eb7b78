"""The accuracy of a simulated unit's calibration, against its truth. Exits 1 on a miss."""

import tempfile
from pathlib import Path

import numpy as np
from harness import finish, heading, row, timed
from scipy import ndimage

from ads6311.calibration import Calibration
from ads6311.calibration.capture import capture
from ads6311.calibration.fit import calibrate
from ads6311.sources.simulated import SimulatedSensor
from ads6311_core.geometry import COLS, ROWS
from ads6311_sim import SimulatedFixture
from ads6311_sim.optics.laser import PULSE_STEP_NS, arrival_curve
from ads6311_sim.optics.unit import Unit


def rms(values: object) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def glare_errors(calibration: Calibration, unit: Unit) -> tuple[float, float, float]:
    """RMS errors in %: of a source's whole glare, of its sums over 3 x 3 pixels, and of those with one fixed kernel."""
    whole, fitted, fixed = [], [], []
    middle = calibration.gsf.kernels(ROWS / 2, COLS / 2)[0]
    for y, col in np.random.default_rng(0).integers((8, 0), (ROWS - 8, COLS), (100, 2)):
        on_chip = slice(COLS - 1 - col, 2 * COLS - 1 - col)
        true, kernel = unit.halo.image(y, col)[y - 8 : y + 9], calibration.gsf.kernels(y, col)[0]
        whole.append(kernel[:, on_chip].sum() / true.sum() - 1)
        for errors, guess in ((fitted, kernel), (fixed, middle)):
            errors.append(ndimage.uniform_filter(guess[:, on_chip], 3) / ndimage.uniform_filter(true, 3) - 1)
    return 100 * rms(whole), 100 * rms(fitted), 100 * rms(fixed)


def timing_errors_ns(calibration: Calibration, unit: Unit) -> tuple[float, float]:
    """RMS error of when each pixel stamps the middle of a pulse, with the fitted skew and with none."""
    start_ns, arrived = arrival_curve(unit.pulse, calibration.holds_for.pulse_width_ns)
    true_ns = start_ns + PULSE_STEP_NS * np.interp(0.5, arrived, np.arange(len(arrived))) + unit.skew_ns
    error_ns, good = calibration.pulse.quantile_ns(0.5) - true_ns, ~calibration.bad_pixels
    return rms((error_ns + calibration.skew_ns)[good]), rms(error_ns[good])


def main() -> None:
    heading("Calibration")
    with SimulatedSensor(unit=1) as sensor:
        unit, taken = sensor.module.unit, []
        cost = timed(lambda: taken.append(capture(sensor.device, SimulatedFixture(sensor.module), sensor.lens)))
    row("capture on the simulator", cost.wall_s, "s")
    calibration = calibrate(taken[0].spots, taken[0].ladder, taken[0].wall, serial="A1")
    with tempfile.TemporaryDirectory() as folder:
        calibration.save(path := Path(folder, "unit.cal"))
        row("file", path.stat().st_size / 1e6, "MB", most=10)
    cost = timed(lambda: calibration.gsf.kernels(np.linspace(0, ROWS - 1, 512), np.linspace(0, COLS - 1, 512)))
    row("512 kernels", cost.wall_s, "s", most=0.15)
    whole, local, fixed = glare_errors(calibration, unit)
    row("error of a source's whole glare", whole, "%", most=1)
    row("error of its glare on 3 x 3 pixels", local, "%", beside=f"one kernel for the whole field: {fixed:.1f}")
    skew_ns, unskewed_ns = timing_errors_ns(calibration, unit)
    row("timing error", skew_ns, "ns", most=0.02, beside=f"with no skew: {unskewed_ns:.3f}")
    finish()


if __name__ == "__main__":
    main()
