import numpy as np
import pytest

from ads6311_drivers.decode import Decoder
from ads6311_drivers.decode.rolls import RollInfo, read_info
from ads6311_drivers.links import Chunk
from ads6311_drivers.settings.model import Guesses, Roi, Settings
from ads6311_drivers.spec.wire import raw12_pair

from .naive import Recording

SMALL = Roi(first_band=7, bands=2, first_segment=3, segments=2)
TINY = Roi(bands=1, segments=1)


def decode_roll(settings, payload, info=b"\1"):
    wire = settings.wire
    decoder = Decoder(settings)
    roll = bytes(payload).ljust(wire.payload_bytes, b"\0") + 2 * info.ljust(wire.info_bytes, b"\0")
    (frame,) = decoder.feed(Chunk(roll, aligned=True)) + decoder.flush()
    return frame


def echo_pixel(position, count=b"\x38\x00\x18"):
    """The first pixel on the wire, with one echo."""
    return bytes(3) + position + 6 * b"\xff" + 12 * count


@pytest.mark.parametrize("info_packet", ["short", "line"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"echoes": 5},
        {"first_bin": 30, "bins": 14},
        {"roi": Roi(first_band=31, bands=1)},
        {"roi": Roi(first_band=30, bands=2, segments=1, row_offset=4)},
        {"scan": "2d", "segments_per_roll": 1},
        {"scan": "2d", "segments_per_roll": 2, "roi": Roi(bands=2, first_segment=13, segments=3)},
        {"mode": "histogram", "roi": TINY},
        {"mode": "histogram", "first_bin": 102, "bins": 2},
        {"mode": "histogram", "first_bin": 6, "bins": 50, "csi_frame": "image"},
        {"mode": "histogram", "bins": 8, "roi": Roi(bands=2, segments=1, row_offset=-3)},
        {"mode": "histogram", "bins": 8, "scan": "2d", "segments_per_roll": 2, "roi": Roi(bands=2, segments=5)},
        {"mode": "grey"},
        {"mode": "grey", "roi": Roi(first_band=31, bands=1, first_segment=15, segments=1, row_offset=2)},
    ],
    ids=str,
)
def test_every_pixel_of_the_roi_comes_back_and_no_other(changes, info_packet):
    settings = Settings(roi=SMALL, info_packet=info_packet).replace(**changes)
    recording = Recording(settings, 2)
    frames = Decoder(settings, serial="A1", utc_offset_ns=7).feed(Chunk(recording.data))
    assert [(frame.sequence, frame.dropped_before) for frame in frames] == [(0, 0), (1, 0)]
    recording.check(frames)
    inside = np.zeros((192, 256), bool)
    inside[settings.roi.rows, settings.roi.cols] = True
    for frame in frames:
        assert np.array_equal(frame.measured, inside)
        assert frame.bands_arrived.tolist() == [True] * settings.roi.bands
        assert (frame.settings, frame.sampling) == (settings, settings.sampling)
        assert (frame.serial, frame.utc_offset_ns) == ("A1", 7)


def test_worked_example_raw12():
    assert [*raw12_pair(0x12, 0xAB, 0xC3), *raw12_pair(0x00, 0xFF, 0xF1)] == [0x123, 0xABC, 0x001, 0xFFF]
    frame = decode_roll(Settings(mode="histogram", bins=4, roi=TINY), bytes.fromhex("12ABC300FFF1"))
    assert frame.histograms[0, 1].tolist() == [0x123, 0xABC, 0x001, 0xFFF]


def test_worked_example_echo():
    frame = decode_roll(Settings(roi=TINY), echo_pixel(bytes.fromhex("580028")))
    assert frame.window_start[0, 1].tolist() == [294, -1, -1]
    assert frame.windows[0, 1, 0].tolist() == [5000] * 12
    assert 300 * frame.sampling.bin_width_s * 299_792_458 / 2 == pytest.approx(34.07, abs=0.005)


@pytest.mark.parametrize(("info_packet", "head"), [("short", "C3A502110000"), ("line", "5C00A3440002")])
def test_worked_example_info(info_packet, head):
    wire = Settings(scan="2d", segments_per_roll=4, info_packet=info_packet).wire
    assert read_info(np.frombuffer(bytes.fromhex(head), np.uint8), wire) == RollInfo(42435, 17 * 4 + 2)


def test_worked_example_histogram_placement():
    frame = decode_roll(Settings(mode="histogram", roi=Roi(bands=1)), bytes(70 * 4032) + 4032 * b"\xff")
    assert np.argwhere(frame.histograms[:6].any(axis=2)).tolist() == [[1, 25], [1, 27], [1, 29], [1, 31]]


def test_worked_example_grey_placement():
    from ads6311_drivers.decode.unpack import unpack_grey

    odd = np.frombuffer(bytes(48) + 12 * b"\xff" + bytes(11 * 48), np.uint8)  # slot 0, column 9 of the segment
    even = np.frombuffer(bytes(len(odd)), np.uint8)
    counts = np.zeros((576, 768), np.uint32)
    unpack_grey(even, odd, 48, np.array([100, 576, 576, 576, 576, 576]), np.array([1]), 2, counts)
    assert np.argwhere(counts).tolist() == [[102, 77]]
    assert counts[102, 77] == 8 * 4095


@pytest.mark.parametrize(
    ("changes", "pixel"),
    [
        ({}, echo_pixel(bytes.fromhex("580028"), count=bytes(3))),
        ({"bins": 300}, echo_pixel(bytes.fromhex("580028"))),
        ({"first_bin": 304, "bins": 100}, echo_pixel(bytes.fromhex("580028"))),
        ({"guesses": Guesses(no_echo_position=0)}, echo_pixel(bytes(3))),
    ],
    ids=["no counts", "after the window", "before the window", "another marker"],
)
def test_an_echo_that_cannot_be_real_is_missing(changes, pixel):
    frame = decode_roll(Settings(roi=TINY, **changes), pixel)
    assert (frame.window_start == -1).all()
    assert not frame.windows.any()


def test_an_oversized_count_saturates():
    frame = decode_roll(Settings(roi=TINY), echo_pixel(bytes.fromhex("580028"), count=bytes.fromhex("001000")))
    assert frame.windows[0, 1, 0, 0] == 65535


def test_corrected_guesses_are_obeyed():
    guesses = Guesses(ambient_bins=100, positions_from_window=True, echo_odd_column_first=False)
    pixel = bytes.fromhex("380018") + echo_pixel(bytes.fromhex("580028"))[3:]
    frame = decode_roll(Settings(roi=TINY, first_bin=100, bins=500, guesses=guesses), pixel)
    assert (frame.window_start[0, 0, 0], frame.ambient[0, 0]) == (394, 50)
