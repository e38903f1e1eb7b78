from contextlib import closing

import numpy as np
import pytest

from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_drivers.device import Device
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import VirtualModule, defects
from ads6311_sim.objects import Box, Mount, Person, Plane, Sign, Waypoint, compose
from ads6311_sim.scene.lens import Lens
from ads6311_sim.truth import truth_of

WALL = {"name": "wall", "position_m": (6, 0), "normal": (1, 0, 0)}
MIDDLE = Roi(first_band=14, bands=4, first_segment=7, segments=2)


def test_a_sensor_that_drives_and_turns_sees_what_the_opposite_motion_shows():
    driven = compose([Box(position_m=(5, 1), size_m=(1, 2, 2))], sensor=Mount(velocity_m_s=(1, 1), turn_deg_s=45))
    x, y = np.array([[0.5**0.5, 0.5**0.5], [-(0.5**0.5), 0.5**0.5]]) @ (4, 0)
    placed = compose([Box(position_m=(x, y), size_m=(1, 2, 2), yaw_deg=-45)])
    ours, theirs = driven.view(Lens(), 1.0).range_m, placed.view(Lens()).range_m
    assert np.isfinite(theirs).sum() > 5000
    assert (~np.isclose(ours, theirs, atol=1e-3, equal_nan=True)).sum() < 5


def test_pitch_turns_the_nose_down_and_roll_the_left_side_up():
    down = compose([Plane()], sensor=Mount(pitch_deg=90)).view(Lens())
    rolled = compose([Plane()], sensor=Mount(roll_deg=90)).view(Lens())
    assert np.nanmin(down.range_m) == pytest.approx(1.2, abs=1e-3) == down.range_m[288, 386]
    assert np.isnan(rolled.range_m[:, :380]).all() and np.isfinite(rolled.range_m[:, 392:]).all()


def test_a_path_is_followed_and_held_at_its_ends():
    path = [Waypoint(time_s=1, position_m=(3, 0)), Waypoint(time_s=3, position_m=(7, 0))]
    module = VirtualModule(compose([Plane(path=path, normal=(1, 0, 0))]))
    nearest = [np.nanmin(truth_of(module, time_s).range_m) for time_s in (0, 2, 9.0)]
    assert nearest == pytest.approx([3, 5, 7], abs=1e-3)


@pytest.mark.parametrize("mode", ["echo", "grey"])
def test_a_scene_that_hardly_moves_gives_the_frame_of_a_still_one(take, mode):
    things = [Plane(**WALL), Sign(position_m=(3, 0), height_m=1.3), Person(position_m=(4, 0.4))]
    scenes = (compose(things, sensor=Mount(velocity_m_s=(speed, 0))) for speed in (0, 1e-12))
    still, moving = (take(VirtualModule(scene), roi=MIDDLE, mode=mode) for scene in scenes)
    name = "windows" if mode == "echo" else "counts"
    assert getattr(still, name).any() and np.array_equal(getattr(still, name), getattr(moving, name))


def test_each_band_is_taken_at_its_own_time_and_its_truth_says_so(perfect_unit):
    module = VirtualModule(compose([Plane(**WALL, velocity_m_s=(-10, 0))], sunlight_lux=0), perfect_unit)
    with Device(module.control, module.data, module.clock, limits=module.limits) as device:
        device.configure(Settings(roi=MIDDLE, mode="histogram", bins=96, frame_rate_hz=10, exposure=2000))
        with closing(device.frames()) as stream:
            frames = [next(stream)]
            latest = module.truth()
            module.clock.sleep(0.05)
            defects.apply(module, "weak-laser")  # must not start the scene anew
            frames.append(next(stream))
        truths = [truth_of(module, frame) for frame in frames]
    assert np.array_equal(latest.range_m, truths[0].range_m)
    times_s = np.concatenate([frame.band_time_ns for frame in frames]) / 1e9
    true_m = np.concatenate([truth.range_m[87:108:6, 129] for truth in truths])
    assert true_m == pytest.approx(6 - 10 * (times_s - times_s[0] + 0.025), rel=0.006)
    counts = np.concatenate([frame.histograms[87:108:6, 127:132].sum(axis=1) for frame in frames])
    seen_m = (counts * np.arange(96)).sum(axis=1) / counts.sum(axis=1) * frames[0].sampling.bin_width_s * 1e9
    assert np.ptp(seen_m * RANGE_M_PER_NS - true_m) < 0.05 < 2 < np.ptp(true_m)


def test_a_moving_scene_repeats_on_any_number_of_threads(take):
    scene = compose([Plane(**WALL, velocity_m_s=(-10, 0))])
    one, many = (take(VirtualModule(scene, threads=threads), 2, roi=Roi(bands=6, segments=1)) for threads in (1, 3))
    assert np.array_equal(one[1].windows, many[1].windows)
