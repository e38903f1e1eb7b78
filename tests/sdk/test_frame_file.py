import dataclasses
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ads6311
from ads6311 import frame_file

SETTINGS = {"bin_width_s": 7.5e-10, "pulses": 400, "spads_per_pixel": 9, "band_rows": 6}
ECHO = {
    "window_start": np.full((192, 256, 1), 40, np.int16),
    "windows": np.full((192, 256, 1, 12), 7, np.uint16),
    "ambient": np.full((192, 256), 0.5, np.float32),
    **SETTINGS,
}
HISTOGRAM = {"histograms": np.full((192, 256, 16), 3, np.uint16), **SETTINGS}


@pytest.fixture
def reopen(tmp_path):
    def reopen(arrays, **options):
        np.savez(tmp_path / "frame.npz", **{name: value for name, value in arrays.items() if value is not None})
        with ads6311.open(tmp_path / "frame.npz", **options) as source:
            (frame,) = source
        return frame

    return reopen


@pytest.mark.parametrize("mode", ["echo", "histogram", "grey"])
def test_a_saved_frame_comes_back_whole(tmp_path, mode):
    chosen = ads6311.Settings(mode=mode, first_bin=16, bins=64, roi=ads6311.Roi(first_band=9, bands=2, segments=3))
    with ads6311.open("sim://child?unit=2", settings=chosen) as sensor:
        frames = iter(sensor)
        _, frame = next(frames), next(frames)
    ads6311.save_frame(frame, tmp_path / "frame.npz")

    (loaded,) = ads6311.open(str(tmp_path / "frame.npz"))

    assert type(loaded) is type(frame)
    for field in dataclasses.fields(frame):
        np.testing.assert_array_equal(getattr(loaded, field.name), getattr(frame, field.name), strict=True)


def test_the_optional_arrays_have_defaults(reopen):
    frame = reopen(ECHO)
    assert frame.sampling == ads6311.Sampling(bin_width_s=7.5e-10, pulses=400)
    assert frame.serial is None
    assert frame.measured.all()


@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", "f8", ">u2"])
def test_other_types_and_orders_are_converted(reopen, dtype):
    counts = np.arange(192 * 256 * 16).reshape(192, 256, 16) % 251
    frame = reopen(HISTOGRAM | {"histograms": np.asfortranarray(counts, dtype), "pulses": [[400.0]], "serial": b"A7"})
    np.testing.assert_array_equal(frame.histograms, counts.astype(np.uint16), strict=True)
    assert frame.histograms.flags.c_contiguous
    assert (frame.sampling.pulses, frame.serial) == (400, "A7")


def test_pulses_and_bin_width_can_be_given(reopen):
    frame = reopen(ECHO | {"bin_width_s": None}, pulses=50, bin_ns=1.0)
    assert (frame.sampling.pulses, frame.sampling.bin_width_s) == (50, 1e-9)


def test_pixels_outside_the_mask_are_not_measured(reopen):
    measured = np.tile(np.arange(256) < 100, (192, 1))
    depth = ads6311.Deglarer(None, "none")(reopen(ECHO | {"measured": measured.astype(int)}))
    np.testing.assert_array_equal(depth.status, np.where(measured, ads6311.Status.SURFACE, ads6311.Status.NOT_MEASURED))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"range_m": np.zeros(3)}, "no raw frame: it holds range_m"),
        (ECHO | {"ambient": None}, "ambient is missing"),
        (ECHO | {"bin_width_s": None}, "--bin-ns"),
        (ECHO | {"bin_width_s": 0.75}, "bin_width_s cannot be 0.75"),
        (ECHO | {"pulses": 0}, "pulses cannot be 0"),
        (ECHO | {"pulses": 1.5}, "pulses cannot be 1.5"),
        (ECHO | {"pulses": [1, 2]}, "single value"),
        (ECHO | {"settings": "{"}, "settings"),
        (ECHO | {"windows": np.zeros((192, 256, 3, 12))}, r"must be \[192, 256, 1, 12\]"),
        (ECHO | {"window_start": np.full((192, 256, 1), 65535)}, "-1 to 671"),
        (ECHO | {"ambient": np.full((192, 256), np.nan)}, "ambient runs from nan"),
        (ECHO | {"ambient": np.full((192, 256), "1")}, "plain numbers"),
        (ECHO | {"serial": np.array({})}, "damaged"),
        (HISTOGRAM | {"histograms": np.zeros((256, 192, 16))}, r"must be \[192, 256, 1 to 672\]"),
        (HISTOGRAM | {"histograms": np.full((192, 256, 16), 4096)}, "0 to 4095"),
        (HISTOGRAM | {"histograms": np.full((192, 256, 16), -1)}, "0 to 4095"),
        (HISTOGRAM | {"histograms": np.full((192, 256, 16), 0.5)}, "fractions"),
        (HISTOGRAM | {"first_bin": 660}, "end at bin 676"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(reopen, arrays, message):
    with pytest.raises(ads6311.InputError, match=f"frame.npz.*{message}"):
        reopen(arrays)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "frame.npz", **HISTOGRAM)
    monkeypatch.setattr(frame_file, "MAX_BYTES", 1_000_000)
    with pytest.raises(ads6311.InputError, match="limit"):
        ads6311.open(tmp_path / "frame.npz")


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_file_gives_an_input_error_or_the_right_counts(tmp_path, data):
    np.savez_compressed(file := io.BytesIO(), **ECHO)
    content = bytearray(file.getvalue())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "frame.npz").write_bytes(content)
    try:
        (frame,) = ads6311.open(tmp_path / "frame.npz")
    except ads6311.InputError:
        return
    np.testing.assert_array_equal(frame.windows, ECHO["windows"])


def test_a_frame_is_not_saved_under_a_name_that_open_would_refuse(reopen, tmp_path):
    with pytest.raises(ads6311.InputError, match="npz"):
        ads6311.save_frame(reopen(ECHO), tmp_path / "frame.bin")


def test_a_depth_frame_and_a_raw_one_are_not_saved_as_each_other(tmp_path):
    with ads6311.open("sim://child", settings=ads6311.Settings(roi=ads6311.Roi(bands=1))) as sensor:
        depth = next(sensor.depth(method="none"))
    with pytest.raises(ads6311.InputError, match="no raw frame"):
        ads6311.save_frame(depth, tmp_path / "a.npz")
    for arguments in ((depth.frame, tmp_path / "a.npz"), (tmp_path / "a.npz", depth)):
        with pytest.raises(ads6311.InputError, match="depth frames and then a path"):
            ads6311.save_depth(*arguments)
    assert not list(tmp_path.iterdir())
