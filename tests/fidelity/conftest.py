"""Real measurements, which are not part of this project. `pytest tests/fidelity -rP` prints the figures."""

import os
from pathlib import Path

import numpy as np
import pytest

import ads6311
from ads6311.calibration.model import HoldsFor
from ads6311.calibration.spad.pileup import tabulate_pileup
from ads6311.calibration.timing import DeadTime
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_COUNT, ROWS

DATA = Path(os.environ.get("ADS6311_REAL_DATA") or Path(__file__).parents[3] / "shared" / "data")


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        if not (DATA / name).is_file():
            pytest.skip(f"the real measurements are not shipped, and {DATA / name} is absent; see docs/fidelity.md")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def range_rows(request):
    """The default method's ranges for histograms [rows, 256, bins] from a sensor with that pulse, and no glare."""

    def range_rows(histograms, pulse, bin_ns, shots):
        assert histograms.max() < MAX_COUNT
        other = request.getfixturevalue("calibration")  # lends only the shapes of the arrays that are blank here
        dead_time = DeadTime(dead_ns=histograms.shape[2] * bin_ns, rearm_ns=bin_ns)  # a SPAD fires once a pulse
        calibration = other.model_copy(
            update={
                "holds_for": HoldsFor(bin_width_s=bin_ns * 1e-9, spads_per_pixel=1, band_rows=BAND_ROWS),
                "pulse": pulse,
                "dead_time": dead_time,
                "pileup": tabulate_pileup(pulse, dead_time, bin_ns),
                "gsf": other.gsf.model_copy(update={"modes": other.gsf.modes * 1e-9}),
                "skew_ns": np.zeros_like(other.skew_ns),
                "bad_pixels": np.zeros_like(other.bad_pixels),
                "near_peak": None,
            }
        )
        image = np.zeros((ROWS, COLS, histograms.shape[2]), np.uint16)
        image[: len(histograms)] = histograms
        sampling = ads6311.Sampling(bin_width_s=bin_ns * 1e-9, pulses=round(shots), spads_per_pixel=1)
        depth = ads6311.Deglarer(calibration)(ads6311.HistogramFrame(sampling=sampling, histograms=image))
        return depth.range_m[: len(histograms)].astype(float)

    return range_rows
