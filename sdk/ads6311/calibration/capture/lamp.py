"""Finding the lamp on the array, and exposing for it."""

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.capture.bench import Bench, Pixel, Spoilt, rows_about
from ads6311.calibration.capture.grey import read_grey
from ads6311.calibration.captures import Dark
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_COUNT, ROWS
from ads6311_drivers.settings.model import Roi
from ads6311_drivers.spec.wire import GREY_WORDS

LAMP_COUNTS = 0.7 * GREY_WORDS * MAX_COUNT  # on one SPAD: room for one filter's step and for a more sensitive pixel
EXPOSURE_TRIES = 16
WEAKEST_SPAD = 0.5  # of the pixel's best, below which the ladder would count too few pulses
CENTRE_TRIES = 8


def find_centre(bench: Bench, dark: Dark) -> Pixel:
    """A pixel near the middle whose SPADs all work, in a sound band. Finding the lamp on it corrects the aim."""
    if bench.centre:
        return bench.centre
    first_col = COLS // 2 + 4
    suspects = dark.suspect[:, first_col : first_col + 2 * CENTRE_TRIES].reshape(ROWS // BAND_ROWS, -1).sum(1)
    from_middle = np.abs(np.arange(len(suspects)) - len(suspects) // 2)
    row = int((suspects + from_middle)[1:-1].argmin() + 1) * BAND_ROWS + BAND_ROWS // 2
    roi = rows_about(row, 2 * BAND_ROWS)
    bench.fixture.set_target("none", 0.0)
    for col in range(first_col, first_col + CENTRE_TRIES):
        bench.aim(row, col)
        found, counts = bench.retaking("the lamp's exposure", lambda _: expose(bench, roi, LAMP_COUNTS))
        # On a dead pixel, the brightest is a neighbour that the lamp's glare lights without any filter.
        if counts.min() > max(WEAKEST_SPAD * counts.max(), LAMP_COUNTS / 10) and not dark.suspect[found]:
            bench.aim_error, bench.centre = (found[0] - row, found[1] - col), found
            return found
    raise CalibrationError("The lamp lights no pixel brightly and evenly. Focus it on one pixel, or brighten it.")


def expose(bench: Bench, roi: Roi, most_counts: float) -> tuple[Pixel, NDArray[np.int64]]:
    """Fit the clearest filter that keeps the lamp within that many counts a SPAD. Gives its pixel and counts."""
    bench.fixture.set_shutter(False)
    dark = read_grey(bench, 1, roi)
    bench.fixture.set_shutter(True)
    wanted = 1.0
    for _ in range(EXPOSURE_TRIES):
        transmission = bench.fixture.set_filter(wanted)
        lit = read_grey(bench, 1, roi)
        # A hot pixel's noise could outshine a lamp that is missing.
        net = (lit.astype(np.int64) - dark) * (dark.max(2, keepdims=True) < most_counts / 100)
        row, col = brightest(net.sum(2))
        if (counts := lit[row, col].max()) <= most_counts:
            break
        # A count that has clipped does not say by how much, so then go down in steps.
        wanted = min(wanted, transmission) * min(0.9 * most_counts / counts, 0.8) ** (1 + (counts > LAMP_COUNTS))
    bench.fixture.set_shutter(False)
    if net[row, col].max() < most_counts / 100:
        raise Spoilt("No lamp shows. Check that it is on, that its shutter opens, and the fixture's aim.")
    if counts > most_counts:
        raise Spoilt("The lamp saturates its pixel behind every filter. Dim it, or fit denser filters.")
    return (row + roi.rows.start, col), net[row, col]


def brightest(image: NDArray[np.number]) -> Pixel:
    row, col = np.unravel_index(image.argmax(), image.shape)
    return int(row), int(col)
