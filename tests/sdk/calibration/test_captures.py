import numpy as np
import pytest

from ads6311.calibration.captures import Ladder, Spots, Wall
from ads6311_core.errors import CalibrationError

SETTINGS = {"bin_width_s": 7.5e-10, "pulses": 400, "spads_per_pixel": 9, "band_rows": 6}
LADDER = {"histograms": np.ones((2, 3, 8), np.uint16), "transmission": [1, 0.1], "range_m": [3, 3], **SETTINGS}


def test_a_capture_survives_its_file_and_ignores_arrays_it_does_not_know(tmp_path):
    np.savez(tmp_path / "theirs.npz", **LADDER, operator="x")
    ladder = Ladder.load(tmp_path / "theirs.npz")
    ladder.save(tmp_path / "ours.npz")
    assert Ladder.load(tmp_path / "ours.npz") == ladder == Ladder(**LADDER)
    assert ladder.histograms.dtype == np.uint16


@pytest.mark.parametrize("kind", [Spots, Wall])
def test_a_swapped_file_is_named_for_what_it_is(tmp_path, kind):
    np.savez(tmp_path / "a.npz", **LADDER)
    with pytest.raises(CalibrationError, match=f"given as the {kind.kind} capture, but is a ladder"):
        kind.load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"histograms": np.ones((2, 8))}, r"histograms: must have shape \[n, n, n\]"),
        ({"histograms": np.ones((2, 0, 8))}, "histograms: must have shape"),
        ({"histograms": -np.ones((2, 3, 8))}, "at least 0"),
        ({"range_m": [3, np.nan]}, "range_m: must be finite"),
        ({"range_m": [3, 3, 3]}, "differ in their number of rungs"),
        ({"transmission": ["a", "b"]}, "must hold numbers"),
        ({"bin_width_s": 0.75}, "bin_width_s"),
        ({"pulses": 0}, "pulses"),
        ({"pulses": [1, 2]}, "pulses"),
    ],
)
def test_a_malformed_capture_names_its_fault(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **LADDER | change)
    with pytest.raises(CalibrationError, match=message):
        Ladder.load(tmp_path / "a.npz")
