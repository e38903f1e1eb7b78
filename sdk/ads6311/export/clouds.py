"""A depth frame as a point cloud: PLY, PCD or LAS."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import DepthFrame, Status
from ads6311_core.extras import require

POINT = np.dtype([*((name, "<f4") for name in ("x", "y", "z", "intensity", "confidence")), ("status", "u1")])
LAS_STEP_M = 0.001
_LAS_STEPS_PER_OCTAVE = 2048  # 16 bits then reach from 2 ** -16 photons a shot to 2 ** 16

_PLY_HEADER = """ply
format binary_little_endian 1.0
comment metres: x forward, y left, z up
comment status: 1 a surface, 3 blinded by glare
element vertex {count}
property float x
property float y
property float z
property float intensity
property float confidence
property uchar status
end_header
"""
_PCD_HEADER = """VERSION 0.7
FIELDS x y z intensity confidence status
SIZE 4 4 4 4 4 1
TYPE F F F F F U
COUNT 1 1 1 1 1 1
WIDTH {count}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {count}
DATA binary
"""


def cloud(depth: DepthFrame, blinded: bool = False) -> NDArray[Any]:
    """`depth.points(blinded)` as records of `POINT`."""
    xyz, seen = depth.points(blinded), np.isfinite(depth.range_m)
    points = np.zeros(len(xyz), POINT)
    points["x"], points["y"], points["z"] = xyz.T
    points["status"] = Status.BLINDED
    surfaces = points[: np.count_nonzero(seen)]
    surfaces["intensity"], surfaces["confidence"] = depth.intensity[seen], depth.confidence[seen]
    surfaces["status"] = Status.SURFACE
    return points


def write_ply(depth: DepthFrame, file: BinaryIO, blinded: bool) -> None:
    points = cloud(depth, blinded)
    file.write(_PLY_HEADER.format(count=len(points)).encode() + points.tobytes())


def write_pcd(depth: DepthFrame, file: BinaryIO, blinded: bool) -> None:
    points = cloud(depth, blinded)
    file.write(_PCD_HEADER.format(count=len(points)).encode() + points.tobytes())


def write_las(depth: DepthFrame, file: BinaryIO, blinded: bool) -> None:
    """LAS 1.4. Its own intensity has 16 bits, so that holds a logarithm, and `flux` the float."""
    laspy, points = require("laspy", "export"), cloud(depth, blinded)
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets, header.generating_software = [LAS_STEP_M] * 3, [0, 0, 0], "ads6311"
    extra = {"flux": points["intensity"], "confidence": points["confidence"], "status": points["status"]}
    header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in extra.items()])
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    octaves = np.log2(np.maximum(points["intensity"], 2.0**-16)) + 16
    las.intensity = np.minimum(octaves * _LAS_STEPS_PER_OCTAVE, 65535).astype(np.uint16)
    las.return_number = las.number_of_returns = np.ones(len(points), np.uint8)
    las.X, las.Y, las.Z = (np.rint(points[axis] / LAS_STEP_M).astype(np.int32) for axis in "xyz")
    for name, values in extra.items():
        las[name] = values
    las.write(file)
