import os
from contextlib import closing

import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import EndOfStreamError, UnpluggedError
from ads6311_drivers.links.config import ByteStreamConfig
from ads6311_drivers.links.registry import open_data
from ads6311_drivers.settings.model import Roi, Settings

WIRE = Settings(roi=Roi(bands=1, segments=1)).wire


def opened(path):
    return closing(open_data(ByteStreamConfig(path=str(path))))


def test_a_file_is_played_to_its_end_for_each_stream(tmp_path):
    content = bytes(range(251)) * 100
    (tmp_path / "capture.raw").write_bytes(content)
    with opened(tmp_path / "capture.raw") as link:
        for _ in range(2):
            link.start(WIRE)
            read = b""
            with pytest.raises(EndOfStreamError, match=r"capture\.raw"):
                while True:
                    read += link.read(0).data
            link.stop()
            assert read == content


def test_a_fifo_waits_for_its_writer_and_forgets_only_an_earlier_stream(tmp_path):
    os.mkfifo(path := tmp_path / "grabber")
    with opened(path) as link:
        assert link.read(0.01) is None
        with path.open("wb", buffering=0) as writer:
            writer.write(b"early")
            link.start(WIRE)
            assert link.read(5).data == b"early"
            writer.write(b"stale")
            link.stop()
            link.start(WIRE)
            writer.write(b"fresh")
        assert link.read(5).data == b"fresh"
        with pytest.raises(UnpluggedError, match="has closed it"):
            link.read(5)


def test_reads_of_a_fifo_end_where_images_do(tmp_path):
    os.mkfifo(path := tmp_path / "grabber")
    wire = Settings(roi=Roi(bands=3, segments=1)).wire
    image = bytes(3 * wire.roll_bytes)
    with opened(path) as link, path.open("wb", buffering=0) as writer:
        link.start(wire)
        writer.write(image[:100])
        assert len(link.read(5).data) == 100
        writer.write(image[100:] + b"next")
        assert [bytes(link.read(5).data) for _ in range(2)] == [image[100:], b"next"]


def test_a_folder_or_a_missing_path_is_named(tmp_path):
    with pytest.raises(DeviceError, match="no file, FIFO or Unix socket"):
        opened(tmp_path)
    with pytest.raises(UnpluggedError, match="absent"):
        opened(tmp_path / "absent")
