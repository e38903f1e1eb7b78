from contextlib import closing

import pytest

from ads6311_core.errors import DeviceError, SettingsError
from ads6311_drivers.links import Stream
from ads6311_drivers.links.config import V4l2Config
from ads6311_drivers.links.registry import open_data
from ads6311_drivers.settings.model import Roi, Settings

SETTINGS = Settings(roi=Roi(first_band=15, bands=1, segments=1))


@pytest.mark.parametrize(("info_packet", "streams"), [("short", 4), ("line", 2)])
def test_the_last_stream_starts_last_and_the_first_stops_first(connect, info_packet, streams):
    far = connect("v4l2")
    with closing(open_data(far.config)) as link:
        link.start(SETTINGS.replace(info_packet=info_packet).wire)
    assert far.far_end.switched == [(stream, on) for on in (True, False) for stream in range(streams)]


@pytest.mark.parametrize(("pixel_format", "packing"), [("GREY", "raw12"), ("pBCC", "pairs"), ("BG12", "words")])
def test_any_packing_gives_the_lines_of_the_wire(connect, new_module, run_chip, pixel_format, packing):
    far, twin, size = connect("v4l2", pixel_format=pixel_format, packing=packing), new_module(), 720
    with closing(open_data(far.config)) as link:
        link.start(SETTINGS.wire)
        for module in (far.module, twin):
            run_chip(module, SETTINGS)
        chunk = link.read(60)
    wire, stride = twin.data.read(1).data.tobytes(), chunk.stride or size
    assert chunk.stream is Stream.VC0 and chunk.stride == (768 if packing == "raw12" else 0)
    assert all(bytes(chunk.data)[line * stride :][:size] == wire[(2 * line + 1) * size :][:size] for line in range(8))


def test_two_nodes_need_info_lines(connect):
    with closing(open_data(connect("v4l2", nodes=2).config)) as link, pytest.raises(SettingsError, match="'line'"):
        link.start(SETTINGS.wire)


def test_a_format_that_the_driver_changes_is_refused(connect):
    far = connect("v4l2", info_pixel_format="Y12P")
    with closing(open_data(far.config)) as link:
        with pytest.raises(DeviceError, match=r"video2 offers .* 'GREY', but INFO0 needs 1 of 40 as 'Y12P'"):
            link.start(SETTINGS.wire)
        assert not any(node.on or node.count for node in far.far_end.nodes)


def test_a_node_that_is_no_video_device_is_named(tmp_path):
    (tmp_path / "video0").touch()
    with pytest.raises(DeviceError, match=r"Cannot use V4L2 on .*video0|needs Linux"):
        open_data(V4l2Config(devices=(str(tmp_path / "video0"),)))
