"""The kernels follow the numpy reference, stage by stage."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from ads6311 import Deglarer, Roi
from ads6311.dsp import reference
from ads6311.scoring import score
from ads6311_core.geometry import COLS, ROWS

CASES = {
    "a vest and cones": ("ideal", "cones-and-vest", {}),
    "a reflector that is not read": ("ideal", "child", {"roi": Roi(segments=8)}),
    "clipped histograms": ("ideal", "stop-sign", {"mode": "histogram", "exposure": 1500, "bins": 160}),
    "a kit in a random place": ("kit", "place-7", {}),
}
# The kernels pool far sources and work in single precision, so an echo at a threshold may fall on its other side.
MOST_APART = 0.01


@pytest.fixture(scope="module", params=CASES)
def both(request, calibration, shoot, deglarer_of):
    """The reference's stages, the kernels' stages, and the depth frame."""
    model, scene, settings = CASES[request.param]
    frame, own = shoot(f"sim://{scene}?model={model}", **settings)[0], deglarer_of(model).calibration
    deglare = Deglarer(own)
    depth = deglare(frame)
    return reference.stages(frame, own), deglare._method._kept.space, depth


def assert_follows(planes, expected, where, **tolerance):
    assert where.sum() > 1000
    same = np.isclose(planes[..., :ROWS, :COLS], expected, equal_nan=True, **tolerance)
    assert 1 - same[where].mean() < MOST_APART


def test_the_order_of_the_windows(both):
    stages, kept, _ = both
    assert_follows(kept.order.slot, stages.light.slot, stages.light.present)


def test_the_measured_pulses(both):
    stages, kept, _ = both
    ours, theirs, there = kept.measured, stages.measured, stages.measured.flux > 0
    assert_follows(ours.flux, theirs.flux, stages.light.present, rtol=0.01, atol=1e-4)
    assert_follows(ours.time, theirs.time, there, rtol=0, atol=0.03)
    for name in ("flux_std", "sigmas", "noise_sigmas", "saturated", "excess", "known_std"):
        assert_follows(getattr(ours, name), getattr(theirs, name), there, rtol=0.02, atol=1e-4)


def test_the_glare(both):
    stages, kept, depth = both
    there = stages.measured.flux > 0
    assert_follows(kept.sources.direct, stages.glare.sources, there, rtol=0.05, atol=1e-4)
    assert_follows(kept.glare.flux, stages.glare.flux, there, rtol=0.05, atol=3e-4)
    assert_follows(kept.glare.std, stages.glare.std, there, rtol=0.2, atol=3e-4)
    assert depth.glare_ratio == pytest.approx(stages.glare.ratio, rel=0.02, nan_ok=True)


def test_the_surfaces_that_are_detected_and_the_layers(both):
    stages, kept, _ = both
    found = stages.detected.flux > 0
    assert_follows(kept.detected.sigmas, stages.detected.sigmas, stages.measured.flux > 0, rtol=0.1, atol=0.3)
    assert_follows(kept.detected.time, stages.detected.time, found, rtol=0, atol=0.1)
    assert_follows(kept.detected.layer, stages.layer, found)


@pytest.mark.parametrize("name", ["range_m", "clear_range_m", "blinded_range_m", "confidence", "reflectivity"])
def test_the_depth_frame(both, name):
    stages, _, depth = both
    assert_follows(getattr(depth, name), getattr(stages.estimate, name), depth.status > 0, rtol=0.005, atol=0.02)


def test_it_runs_with_the_jit_off(calibration, shoot, tmp_path):
    frame, truth = shoot("stop-sign", roi=Roi(first_band=13, bands=3))
    (path := tmp_path / "both.pickle").write_bytes(pickle.dumps((calibration, frame)))
    program = (
        "import ads6311, pathlib, pickle, sys; path = pathlib.Path(sys.argv[1]);"
        "calibration, frame = pickle.loads(path.read_bytes());"
        "path.write_bytes(pickle.dumps(ads6311.Deglarer(calibration, 'reference')(frame)))"
    )
    subprocess.run([sys.executable, "-c", program, path], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    result = score(pickle.loads(path.read_bytes()), truth)
    assert result.wrong < 20
    assert result.found > 4000


def test_a_changed_parameter_takes_effect(calibration, shoot):
    frame = shoot("stop-sign", roi=Roi(first_band=13, bands=1))[0]
    never = reference.Parameters()._replace(surface_sigmas=1e9)
    assert np.isfinite(reference.stages(frame, calibration).estimate.range_m).sum() > 1000
    assert np.isnan(reference.stages(frame, calibration, never).estimate.range_m).all()
