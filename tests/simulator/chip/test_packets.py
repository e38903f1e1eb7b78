import numpy as np
import pytest

from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim.chip.packets import pack_raw12, write_image_packets, write_info_packets


def unpack(data):
    b0, b1, b2 = data.reshape(-1, 3).astype(int).T
    return np.stack([b0 * 16 + b2 % 16, b1 * 16 + b2 // 16], axis=1).ravel()


def test_words_are_packed_as_raw12():
    out = np.zeros((1, 6), np.uint8)
    pack_raw12(np.array([[[0x001, 0xFFF], [0x123, 0xABC]]], np.uint16), np.array([1, 0]), out)
    assert out.tobytes() == bytes.fromhex("12ABC300FFF1")


def packets_of(settings, words_per_pixel):
    """Each packet's pixels as (slot, column)."""
    wire = settings.wire
    words = np.arange(6 * 256, dtype=np.uint16).repeat(words_per_pixel).reshape(1, -1, words_per_pixel)
    out = np.zeros((1, wire.roll_bytes), np.uint8)
    write_image_packets(words, wire, out)
    pixels = unpack(out[0, : wire.payload_bytes]).reshape(2 * wire.packet_pairs, -1)[:, ::words_per_pixel]
    return [[divmod(int(pixel), 256) for pixel in packet] for packet in pixels]


def test_a_histogram_packet_holds_four_pixels_of_one_slot():
    assert packets_of(Settings(mode="histogram"), 672)[70] == [(1, 25), (1, 27), (1, 29), (1, 31)]


def test_an_echo_packet_holds_a_column_and_the_odd_one_comes_first():
    assert packets_of(Settings(), 80)[16:19] == [[(slot, col) for slot in range(6)] for col in (17, 16, 19)]


@pytest.mark.parametrize(("kind", "start"), [("short", "C3A50211"), ("line", "5C00A3440002")])
def test_both_channels_end_a_roll_with_its_numbers(kind, start):
    wire = Settings(mode="grey", info_packet=kind, roi=Roi(segments=1)).wire
    out = np.ones((9, wire.roll_bytes), np.uint8)
    write_info_packets(wire, 65536 + 42433, 17, out)
    assert out[2, wire.payload_bytes :].tobytes() == 2 * bytes.fromhex(start).ljust(wire.info_bytes, b"\0")
