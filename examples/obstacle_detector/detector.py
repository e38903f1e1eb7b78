"""Should a delivery robot brake? Run `python detector.py SOURCE` to watch it decide."""

import enum
import itertools
import sys

import numpy as np

import ads6311

# The space that the robot is about to drive through, in metres from its sensor, which is 1.2 m above the floor.
LANE_FROM_M, LANE_TO_M = (0.5, -0.4, -0.9), (5.0, 0.4, 0.3)
OBSTACLE_POINTS = 15  # a post 5 cm wide gives about twice as many at the end of the lane
UNKNOWN_SHARE = 0.05  # of the pixels on a cross-section of the lane: bad pixels stay below it, and a lost band does not
SECTIONS_M = np.linspace(LANE_FROM_M[0], LANE_TO_M[0], 10)


class Action(enum.Enum):
    GO = "the lane is clear"
    CREEP = "part of the lane cannot be seen"
    BRAKE = "something is in the lane"


def in_lane(points):
    return ((points >= LANE_FROM_M) & (points <= LANE_TO_M)).all(-1)


def unknown_share(depth, ahead_m):
    """Of the lane's cross-section that far ahead, the share that is not known to be clear."""
    range_m = ahead_m / depth.rays[..., 0]
    across = depth.rays[..., 1:] * range_m[..., None]
    section = ((across >= LANE_FROM_M[1:]) & (across <= LANE_TO_M[1:])).all(-1)
    return np.mean(depth.clear_range_m[section] < range_m[section])


def decide(depth):
    if in_lane(depth.points()).sum() >= OBSTACLE_POINTS:
        return Action.BRAKE
    # No point is not the same as free space. Glare, sun or fog could hide something, or a band may have been lost.
    clear = all(unknown_share(depth, ahead_m) <= UNKNOWN_SHARE for ahead_m in SECTIONS_M)
    return Action.GO if clear else Action.CREEP


if __name__ == "__main__":
    with ads6311.open(sys.argv[1] if len(sys.argv) > 1 else "sim://child") as sensor:
        for depth in itertools.islice(sensor.depth(), 10):
            action = decide(depth)
            print(f"Frame {depth.frame.sequence}: {action.name}, as {action.value}")
