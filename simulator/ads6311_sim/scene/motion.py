"""Where things are at each time. A pose is six numbers: x, y, z in metres, and yaw, pitch, roll in degrees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311_sim.scene.shapes import Point

Pose = tuple[float, ...]
_REST = (0.0,) * 6


@dataclass(frozen=True)
class Track:
    """Straight lines between poses at rising times, held before the first and after the last, plus a steady drift."""

    poses: tuple[Pose, ...] = (_REST,)
    times_s: tuple[float, ...] = (0.0,)
    drift: Pose = _REST
    """Each second."""
    pivot: Point = (0.0, 0.0, 0.0)
    """The point of the shapes that the pose places, and that they turn about."""

    @property
    def moves(self) -> bool:
        return len(set(self.poses)) > 1 or any(self.drift)


class Tracks:
    """Many tracks, followed together."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._first = np.array([track.poses[0] for track in tracks], float)
        self._drift = np.array([track.drift for track in tracks], float)
        self._pivot = np.array([track.pivot for track in tracks], float)
        self._bent = [
            (index, np.array(track.times_s), np.array(track.poses).T.copy())
            for index, track in enumerate(tracks)
            if len(track.poses) > 1
        ]

    def at(self, time_s: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Rotations [n, 3, 3] and shifts [n, 3]: a point p of the shapes is at rotation @ p + shift."""
        poses = self._first.copy()
        for index, times_s, values in self._bent:
            poses[index] = [np.interp(time_s, times_s, each) for each in values]
        poses += self._drift * time_s
        angles = np.radians(poses[:, 3:].T)
        (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
        rotation = np.array(  # yaw about z, then pitch about the new y, then roll about the new x
            [
                [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
                [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
                [-sp, cp * sr, cp * cr],
            ]
        ).transpose(2, 0, 1)
        return rotation, poses[:, :3] - np.einsum("nij,nj->ni", rotation, self._pivot)
