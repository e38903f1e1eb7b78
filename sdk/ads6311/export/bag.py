"""Depth frames as a ROS 2 bag in one MCAP file."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ads6311.dsp.depth import DepthFrame
from ads6311.export.ros import STATIC_TOPIC, Message, RosMessages
from ads6311_core.extras import require
from ads6311_drivers.links import ImuLine

if TYPE_CHECKING:
    from ads6311.sources.base import Source


def write_bag(depths: Iterable[DepthFrame], file: BinaryIO, scratch: Path, imu_from: Source | None) -> None:
    """rosbags writes only whole folders, so it gets one in `scratch`."""
    rosbag2, messages = require("rosbags.rosbag2", "export"), RosMessages()
    connections: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(prefix=".", dir=scratch) as folder:
        with rosbag2.Writer(Path(folder, "bag"), version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            for topic, kind, time_ns, data in _in_turn(messages, depths, imu_from):
                if topic not in connections:
                    offered = [_latched()] if topic == STATIC_TOPIC else []
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=messages.typestore, offered_qos_profiles=offered
                    )
                writer.write(connections[topic], time_ns, data)
        with Path(folder, "bag", "bag.mcap").open("rb") as written:
            shutil.copyfileobj(written, file)


def _in_turn(messages: RosMessages, depths: Iterable[DepthFrame], imu_from: Source | None) -> Iterator[Message]:
    from ads6311.recording.recorder import IMU_PERIOD_MS
    from ads6311.recording.samples import samples_of

    samples = samples_of(imu_from, IMU_PERIOD_MS)
    for index, depth in enumerate(depths):
        if index == 0:
            yield messages.static(depth)
        yield from messages.depth(depth)
        for sample in samples.until(int(depth.frame.band_time_ns.max())):
            if isinstance(sample, ImuLine):
                yield messages.imu(sample, depth.frame.utc_offset_ns)


def _latched() -> Any:
    """tf2 listens for static transforms with this durability, and would not hear a bag that offers less."""
    qos = require("rosbags.interfaces", "export")
    default = qos.QosTime(0, 0)
    return qos.Qos(
        qos.QosHistory.KEEP_LAST,
        1,
        qos.QosReliability.RELIABLE,
        qos.QosDurability.TRANSIENT_LOCAL,
        default,
        default,
        qos.QosLiveliness.AUTOMATIC,
        default,
        False,
    )
