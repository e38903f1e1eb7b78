from contextlib import closing

import numpy as np
import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import UnpluggedError
from ads6311_drivers.links.registry import open_data
from ads6311_drivers.links.usb.uvc_protocol import FrameJoiner, frame_sizes, probe_bytes
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import VirtualModule
from ads6311_sim.bridges.uvc import VirtualUvc, plugged_in

WIRE = Settings(roi=Roi(bands=1, segments=1)).wire


@pytest.mark.parametrize(
    ("payloads", "frames"),
    [
        ([b"\x02\x80ab", b"", b"\x02\x82cd"], [b"abcd"]),
        ([b"\x02\x80ab", b"\x02\x81cd", b"\x02\x80ef"], [b"ab", b"cd"]),  # only the frame ID tells
        ([b"\x06\x86....ab", b"\x02\x82"], [b"ab"]),  # a time stamp, then a bare header
        ([b"\x02\xc0ab", b"\x02\x82cd", b"\x02\x83ef"], [b"ef"]),  # flagged in error
        ([b"\x02\x80ab", b"\x09\x80cd", b"\x02\x82ef", b"\x02\x83gh"], [b"gh"]),  # a header longer than its payload
        ([b"\x02\x80abcde", b"\x02\x82fghij", b"\x02\x83kl"], [b"kl"]),  # too long
    ],
)
def test_payloads_are_joined_into_frames(payloads, frames):
    joiner = FrameJoiner(max_bytes=8)
    assert [frame for payload in payloads for frame in joiner.feed(memoryview(payload))] == frames


def test_descriptors_are_read_by_their_documented_offsets():
    form, frame = bytearray(27), bytearray(30)
    form[:4], form[21] = (27, 0x24, 4, 2), 16
    frame[:9], frame[21:25] = (30, 0x24, 5, 3, 0, 0x80, 2, 0xE0, 1), (333333).to_bytes(4, "little")
    assert frame_sizes(bytes(form + frame) + b"\0\0\0") == [(2, 3, 640 * 480 * 2, 333333)]
    assert [probe_bytes(bytes([5, 0x24, 1, minor, 1])) for minor in (0, 0x10, 0x50)] == [26, 34, 48]


def test_the_kernel_driver_is_detached_while_the_link_is_open_and_a_second_link_is_refused(connect):
    far = connect("uvc")
    bridge = far.far_end
    with closing(open_data(far.config)) as link:
        link.start(WIRE)
        with pytest.raises(DeviceError, match="other program"):
            open_data(far.config)
        assert bridge.streaming and not bridge.kernel_driver_attached
    assert bridge.kernel_driver_attached and not bridge.streaming


def test_one_of_two_bridges_is_chosen_by_its_serial_number(new_module):
    first, second = VirtualUvc(new_module()), VirtualUvc(VirtualModule(unit=1))
    with plugged_in(first, second):
        with pytest.raises(DeviceError, match="'SIM-0000', 'SIM-0001'"):
            open_data(first.config.replace(serial_number=None))
        with pytest.raises(UnpluggedError, match="SIM-0002"):
            open_data(first.config.replace(serial_number="SIM-0002"))
        with closing(open_data(second.config)):
            assert first.kernel_driver_attached and not second.kernel_driver_attached


def test_a_frame_that_the_bridge_lacks_is_refused_with_those_it_has(connect):
    with closing(open_data(connect("uvc", frame_index=9).config)) as link:  # noqa: SIM117
        with pytest.raises(DeviceError, match="format 1, frame 1: 614400 bytes"):
            link.start(WIRE)


def test_repacked_samples_are_restored_and_short_info_packets_left_alone(new_module, repack):
    roll = np.random.default_rng(0).integers(256, size=WIRE.roll_bytes, dtype=np.uint8)
    sent = np.concatenate([repack(roll[None, : WIRE.payload_bytes], "pairs")[0], roll[WIRE.payload_bytes :]])
    bridge = VirtualUvc(new_module(), frames=lambda: sent)
    with plugged_in(bridge), closing(open_data(bridge.config.replace(packing="pairs"))) as link:
        link.start(WIRE)
        assert link.read(5).data == roll.tobytes()


def test_a_missing_libusb_is_named(connect, mocker):
    config = connect("uvc").config
    for backend in ("libusb1", "libusb0", "openusb"):
        mocker.patch(f"usb.backend.{backend}.get_backend", return_value=None)
    with pytest.raises(DeviceError, match="no libusb"):
        open_data(config)
    mocker.stopall()
