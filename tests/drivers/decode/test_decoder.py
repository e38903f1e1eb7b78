import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.decode import Decoder
from ads6311_drivers.links import Chunk, Stream
from ads6311_drivers.settings.model import Guesses, Roi, Settings

from .naive import Image, Recording

BASE = Settings(mode="histogram", bins=12, roi=Roi(first_band=2, bands=4, segments=1))
KINDS = {
    "histogram": BASE,
    "info lines": BASE.replace(info_packet="line"),
    "one roll an image": BASE.replace(roi=Roi(bands=1, segments=1)),
    "one roll, info lines": BASE.replace(roi=Roi(bands=1, segments=1), info_packet="line"),
    "2d": BASE.replace(scan="2d", segments_per_roll=1, roi=Roi(bands=2, segments=3)),
}
every_kind = pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)


def decode(settings, chunks):
    decoder = Decoder(settings)
    return [frame for chunk in chunks for frame in decoder.feed(chunk)] + decoder.flush()


def cut(data, rng, pieces):
    """Chunks of random sizes in one buffer that is used again, as a link's is."""
    buffer = np.empty(len(data), np.uint8)
    for start, end in pairwise([0, *sorted(rng.integers(0, len(data), pieces)), len(data)]):
        buffer[:] = 0xA5
        buffer[: end - start] = np.frombuffer(data[start:end], np.uint8)
        yield Chunk(buffer[: end - start])


def aligned(rolls):
    return [Chunk(roll, aligned=True) for roll in rolls]


def arrivals(frames):
    return [(frame.sequence, "".join(".x"[int(band)] for band in frame.bands_arrived)) for frame in frames]


def rolls_in(frames):
    return sum(int(frame.measured.sum()) for frame in frames) // (6 * 16)


@every_kind
@pytest.mark.parametrize("level", [None, 0])
def test_chunking_and_a_wrapping_counter_change_nothing(settings, level):
    recording = Recording(settings, 4, first_id=-settings.wire.rolls, level=level)
    for seed, pieces in enumerate([0, 3, 30, 3000]):
        frames = decode(settings, cut(recording.data, np.random.default_rng(seed), pieces))
        assert arrivals(frames) == [(index, "x" * settings.roi.bands) for index in range(4)]
        recording.check(frames)


@every_kind
@pytest.mark.parametrize("level", [None, 0, 0.05, 1])
def test_a_stream_may_start_at_any_byte(settings, level):
    recording = Recording(settings, 5, level=level)
    size, rng = settings.wire.roll_bytes, np.random.default_rng(1)
    for start in [1, size - 1, size + settings.wire.payload_bytes, *rng.integers(1, 2 * size, 8)]:
        frames = decode(settings, cut(recording.data[start:], rng, 10))
        first_whole = -(-start // size)
        skipped = len(recording.rolls) - rolls_in(frames)
        assert first_whole <= skipped <= first_whole + 1  # a roll's start is known only from the info before it
        recording.check(frames, first_image=skipped // settings.wire.rolls)


@every_kind
@pytest.mark.parametrize("level", [None, 0, 0.05, 1])
def test_random_losses_never_give_a_wrong_pixel_and_cost_few_rolls(settings, level):
    wire = settings.wire
    recording = Recording(settings, 36 // wire.rolls, first_id=65520, level=level)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data, lost = recording.data, 0
        for region in (22, 4):
            start = region * wire.roll_bytes + rng.integers(wire.roll_bytes)
            length = rng.choice(
                [1, wire.packet_bytes, wire.roll_bytes, wire.rolls * wire.roll_bytes, rng.integers(3 * wire.roll_bytes)]
            )
            data, lost = data[:start] + data[start + length :], lost + length // wire.roll_bytes
        frames = decode(settings, cut(data, rng, 20))
        recording.check(frames)
        assert rolls_in(frames) >= 36 - lost - 2 * 3  # a loss cuts into two rolls, and may hide the next one's start
        assert sum(frame.dropped_before + 1 for frame in frames) == len(recording.images)


def test_losing_exactly_one_image_of_rolls_does_not_join_two_images():
    recording = Recording(BASE, 3)
    frames = decode(BASE, aligned(recording.rolls[:2] + recording.rolls[6:]))
    assert arrivals(frames) == [(0, "xx.."), (1, "..xx"), (2, "xxxx")]
    recording.check(frames)


def test_losing_exactly_one_image_of_bytes_does_not_join_two_rolls():
    recording = Recording(BASE, 3)
    start = 5 * BASE.wire.roll_bytes // 2
    frames = decode(BASE, [Chunk(recording.data[:start] + recording.data[start + 4 * BASE.wire.roll_bytes :])])
    assert arrivals(frames) == [(0, "xx.."), (1, "...x"), (2, "xxxx")]
    recording.check(frames)


def test_whole_images_that_are_lost_are_counted():
    recording = Recording(BASE, 4)
    frames = decode(BASE, aligned(recording.rolls[:4] + recording.rolls[12:]))
    assert [(frame.sequence, frame.dropped_before) for frame in frames] == [(0, 0), (3, 2)]


def test_a_short_aligned_transfer_costs_only_its_own_roll():
    recording = Recording(BASE, 2)
    rolls = recording.rolls
    frames = decode(BASE, aligned([rolls[0], rolls[1][:-1], rolls[2], rolls[3][:100], *rolls[4:]]))
    assert arrivals(frames) == [(0, "x.x."), (1, "xxxx")]
    recording.check(frames)


def test_an_aligned_transfer_may_come_in_parts():
    recording = Recording(BASE, 2)
    chunks = [Chunk(part, aligned=n == 0) for roll in recording.rolls for n, part in enumerate([roll[:99], roll[99:]])]
    frames = decode(BASE, chunks[:2] + chunks[4:])
    assert arrivals(frames) == [(0, "x.xx"), (1, "xxxx")]
    recording.check(frames)


def test_a_frame_is_given_as_soon_as_its_last_roll_is_in():
    decoder = Decoder(BASE)
    counts = [len(decoder.feed(Chunk(roll))) for roll in Recording(BASE, 2).rolls]
    assert counts == [0, 0, 0, 1, 0, 0, 0, 1]


def test_a_roll_whose_info_packets_disagree_is_dropped():
    recording = Recording(BASE, 1)
    recording.packets[1][-1] = recording.packets[2][-1]
    assert arrivals(decode(BASE, aligned(map(b"".join, recording.packets)))) == [(0, "x.xx")]


def test_info_packets_may_be_allowed_to_differ_in_their_unknown_bytes():
    rolls = [roll[:-1] + b"\1" for roll in Recording(BASE, 1).rolls]
    assert decode(BASE, aligned(rolls)) == []
    assert arrivals(decode(BASE.replace(guesses=Guesses(info_twin_bytes=4)), aligned(rolls))) == [(0, "xxxx")]


def test_a_restarted_counter_begins_a_new_image():
    before, after = Image(BASE, 0).rolls(100), Image(BASE, 1).rolls(7)
    frames = decode(BASE, aligned(map(b"".join, before[:2] + after[2:])))
    assert arrivals(frames) == [(0, "xx.."), (1, "..xx")]


def test_a_gap_long_enough_to_lap_the_counter_begins_a_new_image():
    lap_ns = round(65536 * BASE.roll_time_us * 1000)
    chunks = [Chunk(roll, 1 + n + lap_ns * (n > 1), aligned=True) for n, roll in enumerate(Recording(BASE, 1).rolls)]
    assert arrivals(decode(BASE, chunks)) == [(0, "xx.."), (1, "..xx")]


def test_a_grey_band_with_a_lost_roll_is_not_measured():
    settings = Settings(mode="grey", roi=Roi(bands=2, segments=1))
    recording = Recording(settings, 1)
    frames = decode(settings, aligned(recording.rolls[:4] + recording.rolls[5:]))
    assert arrivals(frames) == [(0, ".x")]
    assert rolls_in(frames) == 1
    recording.check(frames)


def test_bands_that_arrive_together_are_dated_a_roll_apart():
    (frame,) = decode(BASE, [Chunk(Recording(BASE, 1).data, time_ns=10**9, aligned=True)])
    assert frame.band_time_ns[-1] == 10**9
    assert np.diff(frame.band_time_ns) == pytest.approx(BASE.roll_time_us * 1000, abs=1)


@pytest.mark.parametrize("fill", [0, 255, None])
def test_bytes_that_are_no_stream_give_no_frame(fill):
    size = 20 * BASE.wire.roll_bytes + 5
    data = np.random.default_rng(0).bytes(size) if fill is None else bytes([fill]) * size
    assert decode(BASE, cut(data, np.random.default_rng(0), 10)) == []


def test_counts_that_begin_like_info_lines_are_not_taken_for_them():
    settings = KINDS["one roll, info lines"]
    recording = Recording(settings, 6)
    for index in (1, 2):  # two neighbouring packets read as roll 1, and a roll later as roll 2
        for packet in (4, 5):
            lure = bytes([0, 0, index]).ljust(60, b"\0")
            recording.packets[index][packet] = lure + recording.packets[index][packet][60:]
    data = b"".join(b"".join(packets) for packets in recording.packets)
    frames = decode(settings, [Chunk(data[settings.wire.roll_bytes + 1 :])])
    assert [frame.sequence for frame in frames] == [0, 1, 2, 3]
    recording.check(frames[1:], first_image=2)


def v4l2_chunks(settings, recording, padding):
    """[CSI-2 frame][stream]"""
    frames, step = [], settings.wire.csi_frame_rolls
    for sequence, first in enumerate(range(0, len(recording.rolls), step)):
        parts = {Stream.VC1: slice(0, None, 2), Stream.VC0: slice(1, None, 2)}
        if settings.info_packet == "short":
            parts = {Stream.VC1: slice(0, -2, 2), Stream.VC0: slice(1, -2, 2)}
            parts |= {Stream.INFO1: slice(-2, -1), Stream.INFO0: slice(-1, None)}
        frames.append([])
        for stream, part in parts.items():
            lines = [
                line + b"\xee" * padding for roll in recording.packets[first : first + step] for line in roll[part]
            ]
            stride = len(lines[0]) if padding else 0
            frames[-1].append(Chunk(b"".join(lines), stream=stream, stride=stride, sequence=sequence))
    return frames


@pytest.mark.parametrize("padding", [0, 25])
@pytest.mark.parametrize("csi_frame", ["roll", "image"])
@pytest.mark.parametrize("info_packet", ["short", "line"])
@pytest.mark.parametrize("mode", ["histogram", "echo"])
def test_separate_streams_are_paired_despite_skew_loss_and_short_buffers(mode, info_packet, csi_frame, padding):
    settings = BASE.replace(mode=mode, info_packet=info_packet, csi_frame=csi_frame)
    recording = Recording(settings, 4, first_id=65530)
    csi_frames = v4l2_chunks(settings, recording, padding)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        queues = [list(queue) for queue in zip(*csi_frames, strict=True)]
        short = queues[rng.integers(len(queues))]
        short[2] = Chunk(short[2].data[: -padding - 1], stream=short[2].stream, stride=short[2].stride, sequence=2)
        del queues[rng.integers(len(queues))][1]
        turns = rng.permutation([index for index, queue in enumerate(queues) for _ in queue])
        frames = decode(settings, [queues[turn].pop(0) for turn in turns])
        assert rolls_in(frames) == 16 - 2 * settings.wire.csi_frame_rolls
        recording.check(frames)


def test_lines_narrower_than_a_packet_are_an_error():
    with pytest.raises(DeviceError, match="capture format"):
        Decoder(BASE).feed(Chunk(bytes(10_000), stream=Stream.VC0, stride=8))


def test_numba_is_not_imported_until_something_is_decoded():
    code = "import sys, ads6311_drivers.device; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
