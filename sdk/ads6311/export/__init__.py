"""Writing depth frames, in the format that the file's suffix names. docs/export.md describes each."""

import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from ads6311.dsp.depth import DepthFrame
from ads6311.export.arrays import write_npz
from ads6311.export.bag import write_bag
from ads6311.export.clouds import write_las, write_pcd, write_ply
from ads6311.export.png import write_png
from ads6311.sources.base import Source
from ads6311_core.atomic import atomic_write, check_target
from ads6311_core.errors import InputError
from ads6311_drivers.frames import Frame

_ONE_FRAME_A_FILE: dict[str, Callable[[DepthFrame, BinaryIO, bool], None]] = {
    ".ply": write_ply,
    ".pcd": write_pcd,
    ".las": write_las,
    ".png": write_png,
}
_BAG_START = b"\x04\0\0\0ros2"  # the profile, after the magic and the header record's opcode and length
SUFFIXES = (".npz", ".mcap", *_ONE_FRAME_A_FILE)


def check_output(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Raise InputError if `save_depth` would refuse this path, or it is among the inputs, before any frame is made."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(
            f"The name {path} gives no format that can be written. End it in one of {', '.join(SUFFIXES)}."
        )
    check_target(path, *inputs)
    if Path(path).suffix.lower() == ".mcap" and Path(path).is_file():
        with Path(path).open("rb") as file:
            if file.read(len(_BAG_START) + 17)[17:] != _BAG_START:
                raise InputError(f"{path} is not a ROS 2 bag, and may be a recording. Give the output another name.")


def save_depth(
    depths: DepthFrame | Iterable[DepthFrame],
    path: str | os.PathLike[str],
    *,
    blinded: bool = False,
    imu_from: Source | None = None,
) -> list[Path]:
    """Write each file whole or not at all, and return their paths. Memory does not grow with the number of frames.

    An .npz file holds every frame, and so does an .mcap file, a ROS 2 bag, with the IMU samples of `imu_from`.
    In the other formats a single frame goes to `path`, and several go to
    `NAME-000000.SUFFIX` and on. There, `blinded` adds the blinded pixels, at the range of their glare.
    """
    if isinstance(depths, str | os.PathLike | Frame):
        raise InputError(
            f"save_depth takes depth frames and then a path, and was given a {type(depths).__name__} first."
        )
    check_output(path)
    path, frames = Path(path), iter([depths] if isinstance(depths, DepthFrame) else depths)
    first = list(itertools.islice(frames, 2))
    if not first:
        raise InputError(f"There is no frame to write to {path}. Give at least one.")
    frames = itertools.chain(first, frames)
    if path.suffix.lower() == ".npz":
        with atomic_write(path) as file:
            write_npz(frames, file, path.parent)
        return [path]
    if path.suffix.lower() == ".mcap":
        with atomic_write(path) as file:
            write_bag(frames, file, path.parent, imu_from)
        return [path]
    written = []
    for index, depth in enumerate(frames):
        written.append(path.with_stem(f"{path.stem}-{index:06d}") if len(first) > 1 else path)
        with atomic_write(written[-1]) as file:
            _ONE_FRAME_A_FILE[path.suffix.lower()](depth, file, blinded)
    return written
