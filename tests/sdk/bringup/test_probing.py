import dataclasses

import numpy as np
import pytest

from ads6311.bringup.probing import probe_wire
from ads6311_drivers.device import Device
from ads6311_drivers.settings.model import Guesses, Roi, Settings
from ads6311_drivers.spec import registers as reg
from ads6311_sim import VirtualModule

SETTINGS = Settings(roi=Roi(first_band=15, bands=2, first_segment=6, segments=3))
AMBIENT, POSITIONS, WINDOWS = 0, slice(1, 4), slice(4, 40)


class OtherChip:
    """The data link of a chip whose echo packets differ from our guess by `change(values, first_bin)`."""

    def __init__(self, module, change):
        self._module, self._change = module, change

    def __getattr__(self, name):
        return getattr(self._module.data, name)

    def start(self, wire):
        self._wire, self._first_bin = wire, 672 - wire.bins
        self._module.data.start(wire)

    def read(self, timeout_s):
        chunk = self._module.data.read(timeout_s)
        if chunk is None or self._wire.mode is not reg.WorkMode.ECHO:
            return chunk
        data = np.frombuffer(chunk.data, np.uint8).copy()
        raw = data[: self._wire.payload_bytes].reshape(-1, 3)
        b0, b1, b2 = raw.astype(np.int64).T
        values = (b0 << 4 | b2 & 15 | b1 << 16 | b2 >> 4 << 12).reshape(-1, 2, 6, 40)  # pair, channel, slot, value
        self._change(values, self._first_bin)
        values = values.ravel()
        raw[:] = np.stack([values >> 4 & 255, values >> 16, values & 15 | (values >> 12 & 15) << 4], 1)
        return dataclasses.replace(chunk, data=data)


def even_column_first(values, _):
    values[:] = values[:, ::-1].copy()


def ambient_over_128_bins(values, _):
    values[..., AMBIENT] = np.round(values[..., AMBIENT] / 4)


def no_ambient_field(values, _):
    values[..., AMBIENT] = np.random.default_rng(0).integers(0, 4096, values.shape[:-1])


def positions_from_window(values, first_bin):
    values[..., POSITIONS] -= np.where(values[..., POSITIONS] == 0xFFFFFF, 0, 32 * first_bin)


def four_bins_before_the_peak(values, _):
    values[..., POSITIONS] -= np.where((values[..., POSITIONS] == 0xFFFFFF) | (values[..., POSITIONS] < 64), 0, 64)


def filtered_counts(values, _):
    windows = values[..., WINDOWS]
    windows[:] = (np.roll(windows, 1, -1) + 2 * windows + np.roll(windows, -1, -1)) * 4


def missing_echoes_at_zero(values, _):
    missing = values[..., POSITIONS] == 0xFFFFFF
    values[..., POSITIONS][missing] = 0
    values[..., WINDOWS] = np.where(missing.repeat(12, -1), 1, values[..., WINDOWS])


def probe(change=lambda *_: None, settings=SETTINGS, module=None):
    module = module or VirtualModule("stop-sign")
    with Device(module.control, OtherChip(module, change), module.clock, limits=module.limits) as device:
        return {check.name: check for check in probe_wire(device, settings)}


def not_passed(checks):
    return {name: check.verdict for name, check in checks.items() if check.verdict != "pass"}


def test_a_device_that_is_as_we_guess_passes_every_check():
    checks = probe()
    assert len(checks) == 8
    assert not not_passed(checks)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (even_column_first, "column-order"),
        (ambient_over_128_bins, "ambient"),
        (positions_from_window, "position-origin"),
        (missing_echoes_at_zero, "missing-echoes"),
    ],
)
def test_a_wrong_guess_fails_its_own_check_and_the_advice_puts_it_right(change, name):
    checks = probe(change)
    assert not_passed(checks) == {name: "fail"}
    assert not not_passed(probe(change, SETTINGS.replace(guesses=Guesses(**checks[name].correction))))


@pytest.mark.parametrize(
    ("change", "name"),
    [(no_ambient_field, "ambient"), (four_bins_before_the_peak, "echo-windows"), (filtered_counts, "echo-counts")],
)
def test_a_difference_that_no_setting_corrects_points_to_histogram_mode(change, name):
    checks = probe(change)
    assert not_passed(checks) == {name: "fail"}
    assert "histogram" in checks[name].advice


def test_another_unit_of_exposure_is_measured():
    checks = probe(settings=SETTINGS.replace(guesses=Guesses(exposure_unit_us=0.5)))
    assert not_passed(checks) == {"exposure-unit": "fail"}
    assert checks["exposure-unit"].correction == {"exposure_unit_us": pytest.approx(1, rel=0.05)}


@pytest.mark.parametrize("values", [{"laser_outputs": 0}, {"exposure": 1}])
def test_without_strong_returns_nothing_is_claimed_about_them(values):
    checks = probe(even_column_first, SETTINGS.replace(**values))
    assert checks["scene"].verdict in ("skip", "warn")
    assert checks["column-order"].verdict == checks["echo-counts"].verdict == "skip"
