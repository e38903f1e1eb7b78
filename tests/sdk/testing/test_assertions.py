import dataclasses

import numpy as np
import pytest
from PIL import Image

import ads6311
from ads6311 import Status
from ads6311.painting import GHOST
from ads6311.testing import DepthAssertionError, Region, assert_no_ghost, assert_seen

CHILD = Region(x_m=(3.8, 4.4), y_m=(0.4, 1.0), z_m=(-1.0, 0.0))
AIR = Region(x_m=(3.0, 5.0), y_m=(-3.0, -1.0), z_m=(-0.8, 0.5))


@pytest.fixture(scope="module")
def shot(calibration):
    with ads6311.open("sim://child") as sensor:
        return next(sensor.depth(method="none")), next(sensor.depth()), sensor.truth()


def without(depth, pixels, status):
    return dataclasses.replace(
        depth, range_m=np.where(pixels, np.nan, depth.range_m), status=np.where(pixels, status, depth.status)
    )


def test_a_ghost_is_found_in_raw_depth_and_not_after_deglaring(shot):
    raw, depth, truth = shot
    for where, known in ((AIR, None), (AIR, truth), ("far wall", truth), (None, lambda _: truth)):
        assert_no_ghost(depth, where, known, max_pixels=40)
        with pytest.raises(DepthAssertionError, match=r"Found a ghost.*median range of 4\.\d\d m"):
            assert_no_ghost(raw, where, known, max_pixels=40)


def test_a_real_surface_in_the_region_is_a_ghost_only_where_there_is_no_truth(shot):
    _, depth, truth = shot
    assert_no_ghost(depth, CHILD, truth, max_pixels=20)
    with pytest.raises(DepthAssertionError) as failure:
        assert_no_ghost(depth, CHILD)
    points = int(failure.value.wrong.sum())
    assert_no_ghost(depth, CHILD, max_pixels=points)
    with pytest.raises(DepthAssertionError):
        assert_no_ghost(depth, CHILD, max_pixels=points - 1)


def test_a_region_that_nothing_measured_does_not_pass_for_clear(shot):
    depth = shot[1]
    for frame, region in ((depth, Region(x_m=(-2, -1))), (without(depth, True, Status.NOT_MEASURED), AIR)):
        with pytest.raises(DepthAssertionError, match="No measured pixel"):
            assert_no_ghost(frame, region)


@pytest.mark.parametrize("what", ["child", CHILD], ids=["by name", "by region"])
def test_an_object_is_seen_unless_its_pixels_are_blinded_or_see_past_it(shot, what):
    _, depth, truth = shot
    assert_seen(depth, what, truth)
    child = CHILD.crossed(depth) | truth.mask("child")
    with pytest.raises(DepthAssertionError, match=r"Did not see.* 0 have another range, [1-9]\d+ are blinded"):
        assert_seen(without(depth, child, Status.BLINDED), what, truth)
    with pytest.raises(DepthAssertionError, match=r"[1-9]\d+ have another range"):
        assert_seen(dataclasses.replace(depth, range_m=depth.range_m + child), what, truth)


def test_both_the_share_and_the_count_must_be_reached(shot):
    _, depth, truth = shot
    third = without(depth, np.arange(192)[:, None] % 3 > 0, Status.NOTHING)
    assert_seen(third, "child", truth, min_share=0.1)
    for options in ({}, {"min_share": 0.1, "min_pixels": 1000}):
        with pytest.raises(DepthAssertionError):
            assert_seen(third, "child", truth, **options)


def test_a_region_is_in_the_axes_of_the_points(shot, calibration):
    turned_and_raised = [[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1.2], [0, 0, 0, 1]]
    depth = ads6311.Deglarer(calibration, pose=turned_and_raised)(shot[1].frame)
    low, high = np.array([(0.0, 3.8, 0.2), (0.6, 4.4, 1.2)])
    inside = ((low <= depth.points()) & (depth.points() <= high)).all(1)
    assert inside.sum() > 50
    np.testing.assert_array_equal(Region(*zip(low, high, strict=True)).holds(depth)[np.isfinite(depth.range_m)], inside)


@pytest.mark.parametrize("empty", [False, True], ids=["a ghost", "a frame with no range"])
def test_the_picture_marks_the_pixels_that_failed(shot, tmp_path, empty):
    with pytest.raises(DepthAssertionError) as failure:
        assert_no_ghost(without(shot[0], empty, Status.NOT_MEASURED), AIR)
    failure.value.save_picture(tmp_path / "ghost.png")
    with Image.open(tmp_path / "ghost.png") as picture:
        marked = (np.asarray(picture) == GHOST).all(-1).sum()
    assert marked == 4 * failure.value.wrong.sum() + 16 * 16  # each pixel is drawn 2 x 2, and the key has a patch


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda depth, truth: assert_seen(depth, "kid", truth), "Use one of.*child"),
        (lambda depth, truth: assert_seen(depth, "child"), "needs the scene's truth"),
        (lambda depth, truth: assert_no_ghost(depth), "needs the scene's truth"),
        (lambda depth, truth: assert_seen(depth, "child", truth, min_share=80), "0 to 1"),
        (lambda depth, truth: assert_seen(depth, CHILD, min_pixels=0), "1 or more"),
        (lambda depth, truth: assert_no_ghost(depth, AIR, max_pixels=np.nan), "0 or more"),
        (lambda depth, truth: assert_seen(dataclasses.replace(depth, rays=None), CHILD), "lens"),
        (lambda depth, truth: Region(y_m=(1, -1)), "y_m.*lower first"),
        (lambda depth, truth: assert_no_ghost(depth, truth), "Give the truth after it"),
        (lambda depth, truth: assert_seen(depth.frame, "child", truth), "EchoFrame cannot be judged"),
        (lambda depth, truth: Region(x_m=4), "x_m.*two numbers"),
    ],
)
def test_a_mistake_in_the_test_is_an_error_and_not_a_verdict(shot, mistake, words):
    with pytest.raises(ads6311.InputError, match=words):
        mistake(*shot[1:])
