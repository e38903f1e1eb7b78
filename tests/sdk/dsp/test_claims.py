"""What a depth frame may claim: surfaces only on evidence, and clear space only where it could have seen."""

import dataclasses

import numpy as np
import pytest

from ads6311 import Deglarer, Roi, Status
from ads6311.scoring import PATCH_PIXELS, score, score_space
from ads6311_sim.scene import props
from ads6311_sim.scene.materials import MATERIALS
from ads6311_sim.scene.props import GROUND_Z_M, block
from ads6311_sim.scene.shapes import Box, Plane
from ads6311_sim.scene.world import Material, Part, Scene, Track

MIDDLE = np.s_[90:102, 112:144]


def wall(x_m, material=props.CARDBOARD):
    return Part("wall", Plane((x_m, 0, 0), (1, 0, 0)), material)


def low(*parts):
    """Seen from half a metre above the ground."""
    return Scene(parts, sensor=Track(((0, 0, GROUND_Z_M + 0.5, 0, 0, 0),)))


def test_an_empty_corridor_has_no_barrier(calibration, shoot, deglare):
    frame, truth = shoot(low(*props.room(42, 3.2, 3)))
    space = score_space(deglare(frame), truth)
    assert space.phantom < PATCH_PIXELS
    assert space.clear_m > 0.9 * space.empty_m


def test_two_taped_boxes_have_no_barrier_between_them(shoot, deglare):
    boxes = [block(f"box {side}", 5.15, 2.1 * side, (5, 1, 1)) for side in (-1, 1)]
    tape = MATERIALS["engineer-sheeting"]
    tapes = [block(f"tape {side}", 2.65, 1.5 * side, (0.1, 0.2, 1), tape) for side in (-1, 1)]
    frame, truth = shoot(low(props.ground(0.3), *boxes, *tapes))
    assert score_space(deglare(frame), truth).phantom < PATCH_PIXELS


@pytest.mark.parametrize(("scene", "least_ranged"), [("child", 0.55), ("cones-and-vest", 0.6)])
def test_a_person_in_glare_is_ranged_or_blinded_and_never_in_clear_space(shoot, deglare, scene, least_ranged):
    frame, truth = shoot(scene)
    depth = deglare(frame)
    person = truth.person & (truth.farthest_m - truth.nearest_m < 0.1) & (depth.status != Status.NOT_MEASURED)
    ranged, blinded = (np.abs(m - truth.range_m) < 0.25 for m in (depth.range_m, depth.blinded_range_m))
    assert score(depth, truth).people > least_ranged
    assert (ranged | blinded)[person].mean() > 0.98
    assert (depth.clear_range_m > truth.range_m + 0.1)[person].mean() < 0.01


def test_the_way_to_a_wall_is_clear(shoot, deglare):
    frame, truth = shoot(Scene((wall(3),)))
    depth = deglare(frame)
    short_m = (truth.range_m - depth.clear_range_m)[depth.status == Status.SURFACE]
    assert np.percentile(short_m, [1, 99]) == pytest.approx([0.05, 0.05], abs=0.1)
    assert (depth.clear_range_m[depth.status == Status.NOT_MEASURED] == 0).all()


def test_nothing_is_clear_if_the_bins_begin_beyond_a_wall(shoot, deglare):
    depth = deglare(shoot(Scene((wall(3),)), first_bin=100, bins=300)[0])
    assert (depth.status[MIDDLE] != Status.SURFACE).all()
    assert not depth.clear_range_m.any()


def test_nothing_is_clear_beyond_the_last_bin(shoot, deglare):
    depth = deglare(shoot(Scene((wall(9),)), bins=64)[0])
    assert 3 < np.median(depth.clear_range_m) <= depth.clear_range_m.max() < 64 * 0.1125


def test_nothing_is_clear_with_the_laser_off(shoot, deglare):
    frame = shoot(Scene((wall(3),)))[0]
    noise = np.random.default_rng(0).poisson(frame.ambient[..., None, None], frame.windows.shape)
    assert not deglare(dataclasses.replace(frame, windows=noise.astype(np.uint16))).clear_range_m.any()


def test_a_calibration_without_the_lasers_strength_knows_only_the_way_to_surfaces(calibration, shoot):
    depth = Deglarer(calibration.model_copy(update={"white_flux": None}))(shoot("open-sky")[0])
    assert not depth.clear_range_m[depth.status != Status.SURFACE].any()
    assert np.isnan(depth.reflectivity).all()
    assert np.median(depth.clear_range_m[depth.status == Status.SURFACE]) > 1


@pytest.mark.parametrize("weather", [{}, {"ambient_per_ns": 0.02}, {"visibility_m": 20}], ids=str)
def test_a_wall_of_ten_percent_is_seen_at_the_end_of_the_clear_range(shoot, deglare, weather):
    roi = Roi(first_band=15, bands=2)
    clear_m = np.median(deglare(shoot(Scene((), **weather), roi=roi)[0]).clear_range_m[MIDDLE])
    depth = deglare(shoot(Scene((wall(0.95 * float(clear_m), Material(0.1)),), **weather), roi=roi)[0])
    assert clear_m > 1
    assert (depth.clear_range_m[MIDDLE] > clear_m).mean() < 0.05
    assert (depth.status[MIDDLE] == Status.SURFACE).mean() > 0.8


def test_fog_is_no_wall(shoot, deglare):
    frame, truth = shoot(Scene((wall(4),), visibility_m=15))
    result = score(deglare(frame), truth)
    assert result.ghosts < 50
    assert result.found > 0.75 * frame.measured.sum()


@pytest.mark.parametrize(("model", "x_m", "albedo"), [("ideal", 0.2, 0.5), ("kit", 0.35, 0.05), ("kit", 0.6, 0.05)])
def test_a_close_wall_is_no_fog(shoot, deglarer_of, tmp_path, model, x_m, albedo):
    (path := tmp_path / "wall.toml").write_text(
        f'[[objects]]\nkind = "box"\nposition_m = [{x_m + 0.5}, 0.0]\nsize_m = [1.0, 9.0, 5.0]\n'
        f"material = {{ albedo = {albedo} }}\n"
    )
    frame, truth = shoot(f"sim://{path}?model={model}")
    assert score(deglarer_of(model)(frame), truth).found > 0.8 * frame.measured.sum()


@pytest.mark.parametrize("x_m", [2, 6])
def test_reflectivity_is_even_over_the_field_and_over_range(shoot, deglare, x_m):
    frame, truth = shoot(Scene((wall(x_m, Material(0.4)),)))
    ratio = deglare(frame).reflectivity / truth.reflectivity
    assert np.nanmedian(ratio.reshape(4, 48, 4, 64), (1, 3)) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("step_m", [0.3, 0.5, 0.7])
def test_a_pixel_on_a_step_reports_one_of_its_surfaces(shoot, deglare, step_m):
    slats = [Part("slat", Box((3, y, 0), (0.002, 0.2, 1.5)), props.CARDBOARD) for y in np.arange(-1, 1, 0.413)]
    frame, truth = shoot(Scene((wall(3 + step_m), *slats)))
    range_m, step = deglare(frame).range_m, truth.farthest_m - truth.nearest_m > 0.8 * step_m
    between = np.minimum(range_m - truth.nearest_m, truth.farthest_m - range_m) > 0.1
    assert step.sum() > 200
    assert between[step].mean() < 0.1


@pytest.fixture(scope="module", params=[1, 4])
def all_sheeting(request, shoot, deglare):
    frame, truth = shoot(Scene((wall(request.param, MATERIALS["prismatic-sheeting"]),)))
    return deglare(frame), truth


def test_a_view_full_of_sheeting_has_no_empty_pixel_and_is_not_seen_through(all_sheeting):
    assert score_space(*all_sheeting).overlooked < PATCH_PIXELS
    assert not (all_sheeting[0].status == Status.NOTHING).any()


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="where the nearer part's glare fires it, it ranges short")
def test_a_view_full_of_sheeting_has_no_phantom(all_sheeting):
    assert score_space(*all_sheeting).phantom < PATCH_PIXELS


@pytest.mark.parametrize("temperature_c", [-20, 70])
def test_the_windows_echo_keeps_ranges_right_in_heat_and_cold(shoot, deglare, temperature_c):
    frame, truth = shoot(f"sim://stop-sign?temperature_c={temperature_c}")
    depth = deglare(frame)
    assert abs(np.nanmedian(depth.range_m - truth.range_m)) < 0.015
    assert score(depth, truth).wrong < 50


@pytest.mark.parametrize("mode", ["echo", "histogram"])
def test_the_returns_of_a_short_histogram_are_not_taken_for_daylight(shoot, deglare, mode):
    frame, truth = shoot("stop-sign", mode=mode, bins=124)
    assert score(deglare(frame), truth).wrong < 50
