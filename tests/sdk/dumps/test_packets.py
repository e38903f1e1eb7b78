import numpy as np
import pytest

import ads6311
from ads6311.bringup.files import save_script
from ads6311_drivers.decode import Decoder
from ads6311_drivers.links import Chunk
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec.registers import START
from ads6311_drivers.spec.wire import raw12_pair
from ads6311_sim import VirtualModule

ROI = ads6311.Roi(first_band=10, bands=2, first_segment=5, segments=1)


def capture(settings, images=2):
    """The virtual chip's rolls, and the frames that a live stream makes of them."""
    module = VirtualModule()
    compile_program(settings).write_to(module.control)
    module.control.write_chip(START.address, 1)
    data, size = b"", settings.wire.roll_bytes
    while len(data) < images * settings.wire.rolls * size:
        data += bytes(module.data.read(1).data)
    rolls = [data[start : start + size] for start in range(0, len(data), size)]
    decoder = Decoder(settings)
    return rolls, [frame for roll in rolls for frame in decoder.feed(Chunk(roll, aligned=True))]


def grabbed(roll, wire):
    lines = []
    for index in range(2 * wire.packet_pairs + 2):
        short = index >= 2 * wire.packet_pairs and not wire.info_is_line
        size = wire.info_bytes if short else wire.packet_bytes
        payload, roll = roll[:size], roll[size:]
        words = payload if short else [w for at in range(0, size, 3) for w in raw12_pair(*payload[at : at + 3])]
        head = [(0x30 if short else 0x2C) | (1 - index % 2) << 6, size % 256, size // 256, 0x1A]
        lines.append(" ".join(f"{token:02x}" for token in [*head, *words, 0xAB, 0xCD]) + " \n")
    return lines


def assert_same_counts(path, expected, **options):
    with ads6311.open(path, **options) as dump:
        assert dump.frame_count == len(expected)
        for frame, live in zip(dump, expected, strict=True):
            for name in vars(live).keys() & {"windows", "window_start", "ambient", "histograms", "counts", "measured"}:
                assert np.array_equal(getattr(frame, name), getattr(live, name)), name


@pytest.mark.parametrize("options", [{}, {"info_packet": "line"}, {"mode": "histogram", "bins": 40}, {"mode": "grey"}])
def test_a_grabbers_folder_decodes_as_the_live_stream_did(tmp_path, options):
    settings = ads6311.Settings(roi=ROI, **options)
    rolls, frames = capture(settings)
    for index, roll in enumerate(rolls, 8):
        (tmp_path / f"wall-{index}-0.txt").write_text("".join(grabbed(roll, settings.wire)), "utf-8", newline="\r\n")
    with pytest.raises(ads6311.InputError, match="give its settings"):
        assert_same_counts(tmp_path, frames)
    save_script(settings, tmp_path / "settings.txt")
    assert_same_counts(tmp_path, frames)


def test_a_raw_dump_of_the_whole_sensor_needs_no_settings(tmp_path):
    rolls, frames = capture(ads6311.Settings(info_packet="line"), images=1)
    (path := tmp_path / "capture.raw").write_bytes(b"".join(rolls))
    assert_same_counts(path, frames)
    with pytest.raises(ads6311.InputError, match="No roll in"):
        assert_same_counts(path, frames, settings=ads6311.Settings(echoes=5))
    path.write_bytes(b"".join(rolls)[1000:])
    with ads6311.open(path) as dump:
        (frame,) = dump
    assert not frame.measured[:6].any() and frame.measured[12:].all()


@pytest.mark.parametrize("data", [b"", bytes(3_000_000), np.random.default_rng(0).bytes(3_000_000)], ids=len)
def test_foreign_bytes_are_no_raw_dump(tmp_path, data):
    (path := tmp_path / "a.raw").write_bytes(data)
    with pytest.raises(ads6311.InputError, match="no scan of the whole sensor"), ads6311.open(path) as dump:
        list(dump)


def test_a_damaged_grabber_file_is_refused_or_gives_no_misplaced_counts(tmp_path):
    settings = ads6311.Settings(roi=ROI.replace(bands=1))
    (roll,), (live,) = capture(settings, images=1)
    lines, random, path, refused = grabbed(roll, settings.wire), np.random.default_rng(0), tmp_path / "a-0-0.txt", 0
    swapped = [line for pair in zip(lines[1::2], lines[::2], strict=True) for line in pair]
    path.write_text("".join(swapped))
    assert_same_counts(path, [live], settings=settings)
    for trial in range(60):
        changed, at = list(lines), random.integers(len(lines))
        words = changed[at].split()
        header = " ".join(f"{random.integers(256):x}" if n == trial % 3 else word for n, word in enumerate(words))
        changed[at] = ["", changed[at] * 2, changed[at][: random.integers(100)] + "\n", header + "\n"][trial % 4]
        path.write_text("".join(changed))
        try:
            assert_same_counts(path, [live], settings=settings)
        except ads6311.InputError:
            refused += 1
    assert refused > 45
