"""What every link promises. A new one needs a case in conftest.py's `connect`, and a line here."""

import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.decode import Decoder
from ads6311_drivers.links import NoAnswerError, UnpluggedError
from ads6311_drivers.links.registry import BUILT_IN, open_control, open_data
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.mcu_registers import Register

BUSES = ["usb-iss-spi", "usb-iss-i2c", "spidev", "i2c-dev", "vendor-ioctl"]
CONTROL = [*BUSES, "uart"]
SMALL = Settings(roi=Roi(first_band=15, bands=3, segments=1))
DATA = {
    "socket": ("byte-stream", {}, SMALL),
    "uvc": ("uvc", {}, SMALL),
    "uvc, whole images": ("uvc", {}, SMALL.replace(csi_frame="image")),
    "four planar nodes": ("v4l2", {}, SMALL),
    "two plain nodes": ("v4l2", {"nodes": 2, "planar": False}, SMALL.replace(info_packet="line", csi_frame="image")),
    "one node": ("v4l2", {"nodes": 1, "planar": False}, SMALL),
}
PATIENCE_S = 60  # the first zone may have kernels to compile


def eventually(action):
    """The far end runs on another thread, and takes a moment to see that its cable is back."""
    deadline_s = time.monotonic() + PATIENCE_S
    while True:
        try:
            return action()
        except UnpluggedError:
            assert time.monotonic() < deadline_s
            time.sleep(0.01)


def test_every_built_in_kind_is_held_to_the_contract():
    tested = {kind.removesuffix("-spi").removesuffix("-i2c") for kind in CONTROL} | {each[0] for each in DATA.values()}
    assert tested | {"serial"} == set(BUILT_IN)


@pytest.fixture
def control(request, connect):
    far = connect(request.param)
    with closing(open_control(far.config, far.module.clock)) as far.link:
        yield far


def over(kinds):
    return pytest.mark.parametrize("control", kinds, indirect=True)


@over(CONTROL)
def test_mcu_registers_are_read_and_written(control):
    link = control.link
    assert link.read_mcu(Register.MCU_TYPE) == 0xA239
    link.write_mcu(Register.VOP_TARGET, mcu.word(-2200))
    assert mcu.signed(link.read_mcu(Register.VOP_TARGET)) == -2200
    assert control.module.mcu.read(Register.VOP_TARGET) == 0xF768
    assert link.read_mcu(0x1234) == 0


@over(BUSES)
def test_a_whole_configuration_reaches_the_chip(control, new_module):
    twin = new_module()
    for link in (control.link, twin.control):
        compile_program(SMALL.replace(roi=Roi(bands=3))).write_to(link)
    addresses = [*range(0x160), *range(reg.ROI_ADDRESS, reg.ROI_ADDRESS + 700)]
    assert list(map(control.module.chip.read, addresses)) == list(map(twin.chip.read, addresses))
    assert control.link.read_chip(reg.PLL1_FB.address) == 55
    assert list(control.link.read_chip_block(reg.ROI_ADDRESS, 700)) == list(map(twin.chip.read, addresses[0x160:]))


@over(CONTROL)
def test_a_link_tells_whether_it_feeds_the_heartbeat(control):
    link, module = control.link, control.module
    module.control.write_mcu(Register.HEARTBEAT, 1)
    link.write_mcu(Register.LASER_ENABLE, 1)
    for _ in range(2):
        module.clock.sleep(2)
        link.read_mcu(Register.ERRORS)
    assert module.laser_gate_open == link.feeds_heartbeat == (control.config.kind != "uart")


@over(BUSES)
def test_a_bit_error_never_gives_a_wrong_value(control):
    link = control.link
    for turn in range(30):
        control.module.inject("bit-errors", count=1 + turn % 2)
        assert link.read_mcu(Register.FIRMWARE_VERSION) == 0x1600
    assert not control.module.faults.owed["mcu"]


@over(BUSES)
def test_an_unpowered_chip_is_told_from_an_unplugged_link(control):
    control.module.inject("mcu-reset")
    with pytest.raises(NoAnswerError):
        control.link.read_chip(0x0004)


@over(CONTROL)
def test_two_threads_each_get_their_own_answers(control):
    expected = {Register.MCU_TYPE: 0xA239, Register.FIRMWARE_VERSION: 0x1600}
    with ThreadPoolExecutor(2) as pool:
        values = list(pool.map(control.link.read_mcu, [*expected] * 30))
    assert values == [*expected.values()] * 30


@over(CONTROL)
def test_an_unplugged_control_link_says_so_and_opens_again(control):
    module = control.module
    module.inject("unplug", duration_s=100)
    with pytest.raises(UnpluggedError):
        control.link.read_mcu(Register.MCU_TYPE)
    control.link.close()
    module.clock.sleep(100)
    with closing(eventually(lambda: open_control(control.config, module.clock))) as link:
        assert link.read_mcu(Register.MCU_TYPE) == 0xA239


@over(CONTROL)
def test_a_closed_control_link_refuses_work_and_may_be_closed_again(control):
    control.link.close()
    with pytest.raises(DeviceError):
        control.link.write_mcu(Register.LASER_ENABLE, 0)


@over(["spidev"])
@pytest.mark.parametrize(("address", "value"), [(0x8088, 0), (-1, 0), (0x88, 0x10000), (0x88, -1)])
def test_a_number_that_does_not_fit_is_refused(control, address, value):
    with pytest.raises(DeviceError, match="does not fit"):
        control.link.write_mcu(address, value)


def decode(link, settings, count):
    decoder, frames, deadline_s = Decoder(settings), [], time.monotonic() + PATIENCE_S
    while len(frames) < count:
        assert time.monotonic() < deadline_s
        if chunk := link.read(0.1):
            frames += decoder.feed(chunk)
    return frames[:count]


@pytest.fixture(scope="module")
def expected(new_module, run_chip):
    """The first frames of a module that is read directly."""

    @functools.cache
    def expected(settings):
        module = new_module()
        run_chip(module, settings)
        return decode(module.data, settings, 6)

    return expected


@pytest.fixture(params=DATA)
def data(request, connect):
    kind, options, settings = DATA[request.param]
    far = connect(kind, **options)
    far.settings = settings
    with closing(open_data(far.config, far.module.clock)) as far.link:
        far.link.start(settings.wire)
        yield far


def test_frames_arrive_whole_and_another_stream_may_follow(data, expected, run_chip):
    assert data.link.read(0.01) is None
    run_chip(data.module, data.settings)
    for ours, theirs in zip(decode(data.link, data.settings, 6), expected(data.settings), strict=True):
        assert ours.bands_arrived.all() and np.array_equal(ours.windows, theirs.windows)
        assert 0 < ours.band_time_ns[-1] <= data.module.clock.monotonic_ns()
    data.module.control.write_chip(reg.START.address, 0)
    data.link.stop()
    other = data.settings.replace(mode="histogram", roi=Roi(bands=1, segments=1))
    data.link.start(other.wire)
    run_chip(data.module, other)
    assert decode(data.link, other, 1)[0].histograms[:6, :16].any()


@pytest.mark.parametrize("fault", ["lost-roll", "short-transfer"])
def test_a_damaged_stream_loses_bands_but_never_mixes_them(data, expected, run_chip, fault):
    data.module.inject(fault)
    run_chip(data.module, data.settings)
    frames, truths = decode(data.link, data.settings, 3), expected(data.settings)
    assert not np.array_equal(frames[0].windows, truths[0].windows) and frames[-1].bands_arrived.all()
    for frame in frames:
        assert any(np.array_equal(frame.windows[frame.measured], each.windows[frame.measured]) for each in truths)


def test_an_unplugged_data_link_says_so_and_opens_again(data, run_chip):
    module = data.module
    module.inject("unplug", duration_s=100, link="data")
    with pytest.raises(UnpluggedError):
        data.link.read(PATIENCE_S)
    data.link.close()
    module.clock.sleep(100)
    with closing(eventually(lambda: open_data(data.config, module.clock))) as link:
        link.start(data.settings.wire)
        run_chip(module, data.settings)
        assert decode(link, data.settings, 1)[0].bands_arrived.all()


def test_a_closed_data_link_refuses_work_and_may_be_closed_again(data):
    data.link.close()
    with pytest.raises(DeviceError):
        data.link.start(data.settings.wire)


@pytest.mark.parametrize("kind", [*CONTROL, "v4l2"])
def test_closing_gives_back_every_descriptor(connect, kind):
    far = connect(kind)
    before = sorted(os.listdir("/dev/fd"))  # noqa: PTH208
    with closing(far.config.open(far.module.clock)) as link:
        if kind == "v4l2":
            link.start(SMALL.wire)
    assert sorted(os.listdir("/dev/fd")) == before  # noqa: PTH208
