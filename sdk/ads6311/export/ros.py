"""Depth frames and IMU samples as serialised ROS 2 messages, for a bag or a live publisher. Needs no ROS install."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import DepthFrame, Floats, Status
from ads6311.export.clouds import POINT, cloud
from ads6311_core.errors import InputError
from ads6311_core.extras import require
from ads6311_core.geometry import COLS, ROWS

if TYPE_CHECKING:
    from ads6311_drivers.frames import Frame
    from ads6311_drivers.links import ImuLine

STATIC_TOPIC = "/tf_static"
_SENSOR_FROM_OPTICAL = np.array(
    [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]
)  # z forward, x right, y down
_ALIGNED_POINT = np.dtype(POINT.descr, align=True)
_FIELD_TYPES = {"<f4": 7, "|u1": 2}  # sensor_msgs/PointField


class Message(NamedTuple):
    topic: str
    type: str
    """Such as sensor_msgs/msg/Image."""
    time_ns: int
    """Since the Unix epoch."""
    data: bytes
    """CDR, as it goes on the wire."""


class RosMessages:
    """Topics are under /`name`, and the sensor's frames begin with it. A mounted sensor's points are in `parent`."""

    def __init__(self, name: str = "ads6311", parent: str = "base_link") -> None:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            raise InputError(f"{name!r} cannot be a ROS name. Use letters, digits and _, beginning with a letter.")
        typesys = require("rosbags.typesys", "export")
        self.typestore = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        self._name, self._parent = name, parent

    def static(self, depth: DepthFrame) -> Message:
        """The transforms to the sensor's optical frame, and from `parent` if it is mounted. Send this once."""
        from scipy.spatial.transform import Rotation

        time_ns, links = frame_time_ns(depth.frame), [(self._name, f"{self._name}_optical", _SENSOR_FROM_OPTICAL)]
        if depth.pose is not None:
            links.append((self._parent, self._name, depth.pose))
        transforms = [
            self._new(
                "geometry_msgs/TransformStamped",
                self._header(time_ns, parent),
                child,
                self._new(
                    "geometry_msgs/Transform",
                    self._new("geometry_msgs/Vector3", *pose[:3, 3].astype(float)),
                    self._new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat()),
                ),
            )
            for parent, child, pose in links
        ]
        return self._message(STATIC_TOPIC, time_ns, self._new("tf2_msgs/TFMessage", transforms))

    def depth(self, depth: DepthFrame) -> Iterator[Message]:
        """The surfaces, the blinded points, the images of depth and of the clear range, and their camera info."""
        points, time_ns = cloud(depth, blinded=True).astype(_ALIGNED_POINT), frame_time_ns(depth.frame)
        header = self._header(time_ns, self._name if depth.pose is None else self._parent)
        surfaces = np.count_nonzero(points["status"] == Status.SURFACE)
        for topic, part in (("points", points[:surfaces]), ("blinded_points", points[surfaces:])):
            yield self._message(f"/{self._name}/{topic}", time_ns, self._cloud(header, part))
        header = self._header(time_ns, f"{self._name}_optical")
        for topic, range_m in (("image_raw", depth.range_m), ("clear", depth.clear_range_m)):
            yield self._message(f"/{self._name}/depth/{topic}", time_ns, self._image(header, depth, range_m))
        yield self._message(f"/{self._name}/depth/camera_info", time_ns, self._camera_info(header, depth))

    def imu(self, sample: ImuLine, utc_offset_ns: int) -> Message:
        time_ns, no_orientation, unknown = sample.time_ns + utc_offset_ns, np.r_[-1.0, np.zeros(8)], np.zeros(9)
        imu = self._new(
            "sensor_msgs/Imu",
            self._header(time_ns, f"{self._name}_imu"),
            self._new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0),
            no_orientation,
            self._new("geometry_msgs/Vector3", *np.radians(sample.rotation_deg_s)),
            unknown,
            self._new("geometry_msgs/Vector3", *sample.acceleration_m_s2),
            unknown,
        )
        return self._message(f"/{self._name}/imu", time_ns, imu)

    def _cloud(self, header: Any, points: NDArray[Any]) -> Any:
        fields = [
            self._new("sensor_msgs/PointField", name, offset, _FIELD_TYPES[kind.str], 1)
            for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
        ]
        layout = {"height": 1, "width": len(points), "point_step": points.itemsize, "row_step": points.nbytes}
        data = points.view(np.uint8)
        return self._new(
            "sensor_msgs/PointCloud2", header, fields=fields, is_bigendian=False, data=data, is_dense=True, **layout
        )

    def _image(self, header: Any, depth: DepthFrame, range_m: Floats) -> Any:
        """REP 118: metres along the optical axis, and NaN for no surface.

        Never the infinity of REP 117, which a planner takes for free space as far as it cares to look.
        """
        assert depth.rays is not None
        forward = depth.rays[..., 0] if depth.pose is None else depth.rays @ depth.pose[:3, 0]
        z_m = (range_m * forward).astype("<f4")
        return self._new("sensor_msgs/Image", header, ROWS, COLS, "32FC1", 0, 4 * COLS, z_m.ravel().view(np.uint8))

    def _camera_info(self, header: Any, depth: DepthFrame) -> Any:
        lens = depth.lens
        assert lens is not None
        projection = np.array([[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0]])
        distortion = np.array([lens.k1, lens.k2, lens.p1, lens.p2, lens.k3])
        matrices = projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel()
        whole = self._new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        return self._new("sensor_msgs/CameraInfo", header, ROWS, COLS, "plumb_bob", distortion, *matrices, 0, 0, whole)

    def _header(self, time_ns: int, frame_id: str) -> Any:
        return self._new("std_msgs/Header", self._new("builtin_interfaces/Time", *divmod(time_ns, 10**9)), frame_id)

    def _new(self, kind: str, /, *fields: Any, **named: Any) -> Any:
        return self.typestore.types[kind.replace("/", "/msg/")](*fields, **named)

    def _message(self, topic: str, time_ns: int, message: Any) -> Message:
        kind = message.__msgtype__
        return Message(topic, kind, time_ns, bytes(self.typestore.serialize_cdr(message, kind)))


def frame_time_ns(frame: Frame) -> int:
    """The Unix time of the first band that arrived. A frame from a file that holds no time counts its number."""
    known = frame.band_time_ns[frame.band_time_ns > 0]
    return int(known.min()) + frame.utc_offset_ns if known.size else frame.sequence
