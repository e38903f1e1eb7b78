import numpy as np
import pytest

import ads6311
from ads6311.twin import Twin, unit_of
from ads6311_sim import Unit

BANDS = ads6311.Roi(first_band=13, bands=3)


def test_a_twin_counts_as_the_unit_that_was_calibrated(calibration):
    settings = ads6311.Settings(mode="histogram", roi=BANDS, bins=128)
    with ads6311.open("sim://stop-sign", settings=settings) as real, Twin(calibration, settings=settings) as twin:
        ours, theirs = (next(iter(sensor)) for sensor in (twin, real))
        good = ours.measured & ~calibration.bad_pixels
        ratio = twin.truth().glare_counts[good] / real.truth().glare_counts[good]
    assert np.percentile(ratio, [5, 95]) == pytest.approx(1, abs=0.1)
    ours, theirs = (frame.histograms[good].mean(axis=0) for frame in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=0.08, abs=0.01 * theirs.max())
    assert ours[19:33].sum() == pytest.approx(theirs[19:33].sum(), rel=0.05)  # the near-range peak


def test_a_twin_has_the_calibrations_laser_lines_and_strength(calibration):
    lines = Unit.draw(0, "kit").lines
    assert unit_of(calibration.model_copy(update={"lines": lines})).lines == lines
    stronger = unit_of(calibration.model_copy(update={"white_flux": 3 * calibration.white_flux}))
    assert stronger.laser_power == pytest.approx(3, rel=0.03)


def test_a_twin_has_the_files_serial_glare_and_bad_pixels(calibration, tmp_path):
    bad = calibration.bad_pixels.copy()
    bad[80, 10:20] = True
    gsf = calibration.gsf.model_copy(update={"modes": 2 * calibration.gsf.modes})
    other = calibration.model_copy(update={"serial": "A17", "gsf": gsf, "bad_pixels": bad})
    other.save(tmp_path / "a17.cal")
    with Twin(tmp_path / "a17.cal", "sim://stop-sign?defect=weak-laser", ads6311.Settings(roi=BANDS)) as twin:
        frame, unit = next(iter(twin)), twin.module.unit
        twin.find_calibration().check(frame)
    assert frame.serial == "A17" and unit.laser_power < 1
    assert not frame.windows[80, 10:20].any()
    assert unit.halo.image(80, 128) == pytest.approx(2 * unit_of(calibration).halo.image(80, 128), abs=1e-9)
