import struct
import zlib

import bincopy
import pytest

from ads6311_core.errors import InputError
from ads6311_firmware import Image
from ads6311_sim.firmware import build_image

GOOD = build_image("1.7.2-3", options="--enable-tx-short-error", length=25_000)


def as_hex(data, address=0x5000):
    memory = bincopy.BinFile()
    memory.add_binary(data, address)
    return memory.as_ihex()


def patched(offset, data):
    return GOOD[:offset] + data + GOOD[offset + len(data) :]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.bin", GOOD),
        ("a.hex", as_hex(GOOD).encode()),
        ("A.HEX", as_hex(GOOD).replace("\n", "\r\n").encode("utf-8-sig")),
    ],
    ids=["binary", "hex", "hex from Windows"],
)
def test_a_file_gives_its_stamps_length_and_crc(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert Image.load(tmp_path / name, crc=zlib.crc32(GOOD)).facts() == {
        "board": "Demo4v3-SIMULATED",
        "hardware_version": "4.0.4",
        "firmware_version": "1.7.2",
        "firmware_suffix": "3",
        "length_confirmed": True,
        "build_time": "Jan  1 2026 00:00:00(Demo4v3)",
        "boot_options": ("--enable-tx-short-error",),
        "length": 25_000,
        "crc": zlib.crc32(GOOD),
        "risks": {},
    }


BAD = {
    "empty.bin": (b"", "cut short"),
    "no-stamps.bin": (GOOD[:0x1204], "cut short"),
    "no-handler.bin": (GOOD[:12_000], "has a vector to"),
    "no-table.bin": (GOOD[:24_000], "ends before the table"),
    "no-last-byte.bin": (GOOD[:-1], "24999 of the 25000 bytes"),
    "long.bin": (GOOD.ljust(241_664), "room for 241663"),
    "linked-at-0.bin": (patched(4, struct.pack("<I", 0x101)), "linked at 0x5000"),
    "fails-the-bootloader.bin": (patched(4, struct.pack("<I", 0x6001)), "linked at 0x5000"),
    "no-stack.bin": (patched(0, bytes(4)), "vector table"),
    "no-version.bin": (patched(0x1100, b"v4.0.999\0"), "no hardware version"),
    "noise.bin": (patched(0x1400, b"\x1b[2J\0"), "boot options"),
    "misnamed.bin": (as_hex(GOOD).encode(), "ends in .hex"),
    "elsewhere.hex": (as_hex(GOOD, 0).encode(), "loads at 0x0"),
    "far.hex": ((as_hex(GOOD)[:-12] + as_hex(b"x", 0xF000_0000)).encode(), "ends by"),
    "no-end.hex": (as_hex(GOOD)[:-12].encode(), "end-of-file record"),
    "flipped.hex": (as_hex(GOOD).replace("0010", "0011", 1).encode(), "not valid Intel HEX"),
    "binary.hex": (GOOD, "not valid Intel HEX"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_wrong_or_truncated_file_is_refused_with_its_flaw(tmp_path, name):
    (tmp_path / name).write_bytes(BAD[name][0])
    with pytest.raises(InputError, match=BAD[name][1]):
        Image.load(tmp_path / name)


def test_another_linkers_binary_is_unconfirmed_unless_hex_or_the_makers_crc_shows_it_whole(tmp_path):
    foreign = patched(0x100, bytes(8))[:24_000]
    (binary := tmp_path / "a.bin").write_bytes(foreign)
    (tmp_path / "a.hex").write_text(as_hex(foreign))
    assert not Image.load(binary).length_confirmed
    assert Image.load(binary, crc=zlib.crc32(foreign)).length_confirmed
    assert Image.load(tmp_path / "a.hex").length_confirmed
    with pytest.raises(InputError, match="has the CRC"):
        Image.load(binary, crc=zlib.crc32(GOOD))


@pytest.mark.parametrize(
    ("hardware", "options", "risks"),
    [
        ("4.0.4", "--pvdd=30--disable-heartbeat --novel", {"pvdd", "disable-heartbeat", "novel"}),
        ("4.0.4", "--disable-power-ctrl --boot-powerup", {"disable-power-ctrl", "boot-powerup"}),
        ("4.1.0", "--disable-power-ctrl --boot-powerup --disable-error-proc", {"disable-error-proc"}),
    ],
)
def test_each_boot_option_is_a_risk_unless_it_is_harmless_or_the_board_needs_it(hardware, options, risks):
    assert set(Image(build_image("1.7.0", hardware, options=options)).risks) == risks
