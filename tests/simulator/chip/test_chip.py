import numpy as np
import pytest

from ads6311_core.errors import DeviceError
from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_drivers.decode import Decoder
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_sim import VirtualModule

TINY = Roi(first_band=22, bands=2, first_segment=5, segments=2)


def started(module, settings, changes=None):
    """Start the chip with no Device, so that the MCU is as after a reset."""
    compile_program(settings).write_to(module.control)
    for address, value in (changes or {}).items():
        module.control.write_chip(address, value)
    module.control.write_chip(reg.START.address, 1)
    return module


def next_frame(module, settings):
    decoder = Decoder(settings)
    while not (frames := decoder.feed(module.data.read(1))):
        pass
    return frames[0]


@pytest.fixture(scope="module")
def room(perfect_unit):
    return VirtualModule("stop-sign", perfect_unit)


@pytest.mark.parametrize(
    "settings",
    [
        {"roi": Roi()},
        {"echoes": 5, "info_packet": "line"},
        {"mode": "histogram", "first_bin": 20, "bins": 100},
        {"mode": "histogram", "info_packet": "line", "csi_frame": "image"},
        {"scan": "2d", "segments_per_roll": 2, "roi": Roi(first_band=20, bands=2, first_segment=11, segments=5)},
        {"system_clock_mhz": 250, "first_bin": 16, "bins": 200, "laser_period_ns": 250},
        {"system_clock_mhz": 200, "wide_bins": True, "laser_period_ns": 2000, "exposure": 800},
        {"sync": "slave", "roi": Roi(first_band=20, bands=2, row_offset=1)},
    ],
    ids=str,
)
def test_the_driver_finds_each_surface_at_its_range(room, take, settings):
    frame = take(room, **{"roi": TINY, **settings})
    truth, bin_ns = room.truth(), frame.sampling.bin_width_s * 1e9
    if settings.get("mode") == "histogram":
        bins, counts = frame.sampling.first_bin + np.arange(frame.histograms.shape[2]), frame.histograms
        counts = counts * (np.abs(bins - bins[counts.argmax(axis=2)][..., None]) <= 6)
    else:
        bins, counts = frame.window_start[..., :1] + np.arange(12), frame.windows[:, :, 0]
    plain = frame.measured & (truth.farthest_m - truth.nearest_m < 0.2) & (truth.direct_counts > 150)
    plain &= truth.direct_counts < 0.3 * 9 * frame.sampling.exposure * 1000 / frame.sampling.laser_period_ns
    assert plain.sum() > 100
    late_ns = bin_ns * ((bins + 0.5) * counts).sum(axis=2)[plain] / counts.sum(axis=2)[plain]
    late_ns -= truth.range_m[plain] / RANGE_M_PER_NS
    assert np.median(late_ns) == pytest.approx(room.unit.pulse.delay_ns + 3.0, abs=0.3)
    assert np.percentile(np.abs(late_ns - np.median(late_ns)), 99) < 0.6
    assert np.array_equal(truth.ambient_counts > 0, frame.measured)


def test_the_reference_clock_sets_the_width_of_a_bin(perfect_unit, take):
    def mean_bin(board_mhz):
        module = VirtualModule("stop-sign", perfect_unit, xclk_mhz=board_mhz)
        return take(module, roi=TINY).window_start[..., 0][TINY.rows, TINY.cols].mean() + 6.5

    assert mean_bin(25) / mean_bin(24) == pytest.approx(25 / 24, abs=0.004)


@pytest.mark.parametrize(
    ("settings", "gain"), [({"exposure": 800}, 2), ({"laser_period_ns": 2000}, 0.5), ({"pulse_width_ns": 6.06}, 2)]
)
def test_counts_follow_the_exposure_and_the_laser(room, take, settings, gain):
    usual, changed = (take(room, mode="histogram", roi=TINY, **each).histograms[..., :100] for each in ({}, settings))
    assert changed.sum() / usual.sum() == pytest.approx(gain, rel=0.08)


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "histogram"}, {"mode": "grey"}, {"frame_rate_hz": 50}, {"lane_mbps": 1500}], ids=str
)
def test_frames_come_at_the_rate_of_the_timing_model(room, take, settings):
    first, second = take(room, 2, **{"roi": TINY, "lane_mbps": 1200, **settings})
    period_ns = second.band_time_ns - first.band_time_ns
    assert period_ns == pytest.approx(1e9 / first.settings.expected_frame_rate_hz, rel=1e-3)


def test_the_laser_needs_both_a_trigger_and_the_open_gate():
    def fires(outputs, gate):
        settings = Settings(roi=Roi(bands=1, segments=1), laser_outputs=outputs, mode="histogram")
        module = started(VirtualModule(), settings)
        if gate is not None:
            module.control.write_mcu(Register.LASER_ENABLE, gate)
        return next_frame(module, settings).histograms[:6, :16, 19:33].sum() > 96 * 15

    assert [fires(3, None), fires(3, 1), fires(3, 0), fires(0, 1)] == [True, True, False, False]


def test_closing_the_gate_darkens_the_very_next_band(perfect_unit):
    settings = Settings(roi=Roi(bands=3, segments=1))
    module, decoder = started(VirtualModule("stop-sign", perfect_unit), settings), Decoder(settings)
    decoder.feed(module.data.read(1))
    module.control.write_mcu(Register.LASER_ENABLE, 0)
    (frame,) = decoder.feed(module.data.read(1)) + decoder.feed(module.data.read(1))
    counts = frame.windows[:18, :16, 0].sum(axis=2)
    assert counts[:6].min() > 30 and counts[6:].max() < 15


def test_the_mcu_chooses_the_band_that_is_lit(perfect_unit):
    settings = Settings(roi=Roi(first_band=20, bands=1, segments=1))
    module = started(VirtualModule("stop-sign", perfect_unit), settings)
    module.control.write_mcu(Register.CHANNEL_COUNT, 1)
    lit_rows = []
    for channel in (20, 21, 0):
        module.control.write_mcu(Register.CHANNEL_OFFSET, channel)
        lit_rows.append((next_frame(module, settings).windows[120:126, :16, 0].sum(axis=2).mean(axis=1) > 15).tolist())
    assert lit_rows == [[True] * 6, [False] * 4 + [True] * 2, [False] * 6]


def test_the_mcu_names_itself_and_hides_its_open_gate():
    module = VirtualModule()
    assert module.control.read_mcu(0x00) == 0xA239
    assert module.control.read_mcu(Register.LASER_ENABLE) == 0 and module.laser_gate_open


def test_a_register_changes_the_stream_with_no_settings_to_tell_it(room, take):
    settings = Settings(roi=Roi(bands=1, segments=1))
    one_echo = next_frame(started(VirtualModule(), settings, {reg.PKS_ECHO_NUM.address: 0}), settings)
    assert (one_echo.window_start[:6, :16] >= 0).sum(axis=(0, 1)).tolist() == [96, 0, 0]


def test_a_stopped_or_half_configured_chip_sends_nothing_and_time_passes():
    module = VirtualModule()
    assert module.control.read_chip(0x006B) == 0xFA
    module.control.write_chip(reg.START.address, 1)
    before_ns = module.clock.monotonic_ns()
    assert module.data.read(0.5) is None
    assert module.clock.monotonic_ns() - before_ns == 500_000_000
    module.control.write_chip(reg.START.address, 0)
    assert started(module, Settings(roi=TINY)).data.read(1) is not None
    module.control.write_chip(reg.START.address, 0)
    assert module.data.read(1) is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({0x0004: 0x41}, "ranging"),
        ({0x0004: 0x03}, "one slot"),
        ({0x0015: 1}, "UPSMP_MODE"),
        ({0x0017: 200}, "window"),
        ({0x006F: 0}, "PLL"),
        ({0x0118: 1}, "VC0_WC"),
        ({0x0128: 1}, "VC0_FLNR"),
    ],
)
def test_registers_that_make_no_sense_are_named(changes, cause):
    with pytest.raises(DeviceError, match=cause):
        started(VirtualModule(), Settings(), changes).data.read(1)


def test_a_write_that_does_not_fit_is_refused():
    control = VirtualModule().control
    with pytest.raises(DeviceError, match="8 bits"):
        control.write_chip(4, 256)
    with pytest.raises(DeviceError, match="address"):
        control.write_chip_block(reg.ROI_ADDRESS, bytes(2 * reg.ROI_MAX_WORDS + 2))
