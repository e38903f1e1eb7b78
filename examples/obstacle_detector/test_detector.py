"""Run `pytest` here for the simulator. On a bench, add `--ads6311-rig rig.toml --ads6311-scene scenes/child.toml`."""

import itertools

import pytest
from detector import LANE_FROM_M, LANE_TO_M, Action, decide

from ads6311.testing import Region, assert_no_ghost, assert_seen

LANE = Region(*zip(LANE_FROM_M, LANE_TO_M, strict=True))


@pytest.mark.ads6311_scene("scenes/sign.toml")
def test_without_deglaring_it_brakes_for_the_signs_ghost(sensor):
    depth = next(sensor.depth(sensor.find_calibration(), method="none"))
    assert_seen(depth, Region(x_m=(3.8, 4.5), y_m=LANE.y_m, z_m=LANE.z_m), min_pixels=100)  # where nothing stands
    assert decide(depth) is Action.BRAKE


@pytest.mark.ads6311_scene("scenes/sign.toml")
def test_with_deglaring_it_creeps_past_the_sign(sensor, truth):
    for depth in itertools.islice(sensor.depth(), 3):
        assert_no_ghost(depth, LANE, max_pixels=3)
        assert decide(depth) is Action.CREEP  # the ghost is gone, but its brightest part could hide something dark
    assert_seen(depth, "stop sign", truth)


@pytest.mark.ads6311_scene("scenes/far_sign.toml")
def test_it_drives_on_while_the_signs_glare_is_beyond_the_lane(sensor):
    assert decide(next(sensor.depth())) is Action.GO


@pytest.mark.ads6311_scene("scenes/child.toml")
def test_it_still_brakes_for_a_child_inside_the_ghost(sensor, truth):
    depth = next(sensor.depth())
    assert_seen(depth, "child", truth, min_share=0.35)  # most of the rest is blinded
    assert decide(depth) is Action.BRAKE


@pytest.mark.ads6311_scene("scenes/child.toml")
@pytest.mark.parametrize("defect", ["dirty-window", "weak-laser", "dead-rows"])
def test_a_worn_unit_brakes_for_the_child_too(sensor, truth, inject_fault, defect):
    inject_fault(defect)
    depth = next(sensor.depth())
    assert_seen(depth, "child", truth, min_share=0.3)
    assert decide(depth) is Action.BRAKE


@pytest.mark.ads6311_simulator
@pytest.mark.ads6311_scene("scenes/running.toml")
@pytest.mark.ads6311_settings(frame_rate_hz=5)
def test_it_brakes_once_a_running_child_is_in_the_lane(sensor, truth):
    actions = []
    for depth in itertools.islice(sensor.depth(), 3):
        assert_seen(depth, "child", truth, min_share=0.35)
        actions.append(decide(depth))
    assert actions == [Action.CREEP, Action.CREEP, Action.BRAKE]


@pytest.mark.ads6311_scene("scenes/far_sign.toml")
def test_it_creeps_when_the_link_loses_the_lanes_rows(sensor, inject_fault):
    inject_fault("lost-roll", count=20)
    assert decide(next(sensor.depth())) is Action.CREEP


@pytest.mark.ads6311_scene("scenes/far_sign.toml")
@pytest.mark.ads6311_settings(first_bin=100, bins=572)
def test_it_creeps_when_the_bins_begin_beyond_the_lane(sensor):
    depth = next(sensor.depth())
    assert_no_ghost(depth, LANE, max_pixels=3)  # no points, and yet nothing is known
    assert decide(depth) is Action.CREEP
