"""Runs inside the virtual machine of test_vivid.py: our V4L2 link against the kernel's test driver.

vivid draws colour bars, so all lines of a buffer are equal if they are cut at the right places. Nodes 0 to 3 are
multi-planar, and 4 and 5 single-planar.
"""

import fcntl
import json
import struct
import time
from collections import defaultdict
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from ads6311_drivers.links import Stream, UnpluggedError
from ads6311_drivers.links.config import V4l2Config
from ads6311_drivers.links.registry import open_data
from ads6311_drivers.settings.model import Roi, Settings

VIDIOC_S_CTRL = 0xC008561C
OSD_TEXT, NO_TEXT, DISCONNECT = 0x00F0F001, 2, 0x00F0F041
NODES = [f"/dev/video{number}" for number in range(6)]
SETTINGS = Settings(roi=Roi(bands=16, segments=1), csi_frame="image")  # vivid's frames have at least 16 lines
BUFFERS, FRAMES = 4, 10


def set_control(node, control, value):
    with Path(node).open("rb") as file:
        fcntl.ioctl(file, VIDIOC_S_CTRL, struct.pack("Ii", control, value))


def stream(link, wire, count):
    link.start(wire)
    chunks = defaultdict(list)
    while len(chunks) < count or min(map(len, chunks.values())) < FRAMES:
        chunk = link.read(30)
        assert 0 <= time.monotonic_ns() - chunk.time_ns < 30e9
        chunks[chunk.stream].append(chunk)
    link.stop()
    for name, taken in chunks.items():
        image = name in (Stream.VC0, Stream.VC1)
        number, size = (wire.csi_frame_lines, wire.packet_bytes) if image else (wire.csi_frame_rolls, wire.info_bytes)
        assert all(a.sequence < b.sequence and a.time_ns < b.time_ns for a, b in pairwise(taken))
        for chunk in taken:
            lines = [chunk.data[index * chunk.stride :][:size] for index in range(number)]
            assert len(chunk.data) == number * chunk.stride and len(set(lines[0])) > 1
            assert len(set(lines[::2])) == len(set(lines[1::2])) == 1  # a Bayer format has two kinds of line
    return {name.name: taken[0].stride for name, taken in chunks.items()}


def unplug(link, wire):
    link.start(wire)
    set_control(NODES[4], DISCONNECT, 0)
    try:
        for _ in range(100):
            link.read(1)
    except UnpluggedError:
        return True
    return False


def main():
    for node in NODES:
        set_control(node, OSD_TEXT, NO_TEXT)
    results = {}
    # vivid starts a planar YUYV buffer at an offset. BG12 has two bytes a sample, so for RAW12 it is a padded line.
    with closing(open_data(V4l2Config(devices=NODES[:4], pixel_format="YUYV", buffers=BUFFERS))) as link:
        results["multi-planar"] = stream(link, SETTINGS.wire, 4)
        results["five echoes"] = stream(link, SETTINGS.replace(echoes=5).wire, 4)
    with closing(open_data(V4l2Config(devices=NODES[4:], pixel_format="BG12", buffers=BUFFERS))) as link:
        wire = SETTINGS.replace(info_packet="line").wire
        results["single-planar"] = stream(link, wire, 2)
        results["unplugged"] = unplug(link, wire)
    print("RESULTS", json.dumps(results))


if __name__ == "__main__":
    main()
