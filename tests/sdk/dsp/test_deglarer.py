import dataclasses
import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ads6311
from ads6311 import Deglarer, Status
from ads6311.dsp.parameters import Parameters
from ads6311.scoring import ghost_pixels, score
from ads6311_drivers.settings.model import Roi
from ads6311_sim.scene import props
from ads6311_sim.scene.props import block, room
from ads6311_sim.scene.world import Material, Scene


def arrays(depth):
    images = depth.range_m, depth.intensity, depth.confidence, depth.status, depth.blinded_range_m
    return [*images, depth.clear_range_m, depth.reflectivity, *depth.returns]


def assert_same(one, other):
    for a, b in zip(one, other, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.fixture(scope="module")
def sign(shoot):
    return shoot("stop-sign")


@pytest.fixture(scope="module")
def sky(shoot):
    return shoot("open-sky")


@pytest.mark.parametrize(
    "settings",
    [{}, {"mode": "histogram"}, {"echoes": 5}, {"exposure": 1500}, {"mode": "histogram", "first_bin": 16, "bins": 160}],
    ids=str,
)
def test_the_ghost_goes_and_the_sign_and_the_person_stay(shoot, deglare, calibration, settings):
    frame, truth = shoot("stop-sign", **settings)
    raw, ours = score(Deglarer(calibration, "none")(frame), truth), score(deglare(frame), truth)
    assert raw.ghosts > 5000
    assert ours.wrong < 50
    assert ours.sheeting > 0.95
    assert ours.people > 0.97


def test_a_2d_scan_has_glare_only_within_the_columns_lit_together(shoot, deglare):
    frame, truth = shoot("stop-sign", scan="2d", segments_per_roll=4, roi=Roi(first_segment=2, segments=12))
    assert score(deglare(frame), truth).wrong < 50


def test_intensity_is_the_surfaces_own_light(deglare, sign):
    frame, truth = sign
    depth = deglare(frame)
    ratio = depth.intensity * 3600 / np.maximum(truth.direct_counts, 1)
    assert np.median(ratio[truth.sheeting]) == pytest.approx(1, abs=0.15)
    assert np.median(ratio[~truth.sheeting]) == pytest.approx(1, abs=0.1)


def test_glare_against_the_sky_is_blinded_at_its_own_range_and_clear_sky_is_not(deglare, sky):
    frame, truth = sky
    depth = deglare(frame)
    empty = (truth.coverage == 0) & (depth.status != Status.NOT_MEASURED)
    glared = empty & (truth.glare_counts > 60)
    assert (depth.status[glared] == Status.BLINDED).mean() > 0.99
    assert (depth.status[empty & (truth.glare_counts < 2)] == Status.NOTHING).mean() > 0.999
    apart_m = np.abs(depth.blinded_range_m[glared][:, None] - truth.range_m[truth.sheeting]).min(1)
    assert (apart_m < 0.25).mean() > 0.98
    assert len(depth.points(blinded=True)) == len(depth.points()) + np.isfinite(depth.blinded_range_m).sum()


@pytest.fixture(scope="module")
def risk_and_wrong(shoot, deglare):
    shots = [
        shoot(name, exposure=exposure) for name in ("child", "cones-and-vest", "noon-sun") for exposure in (60, 400)
    ]
    depths = [(deglare(frame), truth) for frame, truth in shots]
    risk = np.concatenate([1 - depth.confidence[depth.status == Status.SURFACE] for depth, _ in depths])
    wrong = np.concatenate([ghost_pixels(depth, truth)[depth.status == Status.SURFACE] for depth, truth in depths])
    return risk, wrong


def test_confidence_promises_no_more_than_it_keeps(risk_and_wrong):
    risk, wrong = risk_and_wrong
    assert wrong.sum() < risk.sum() * 3
    assert wrong[risk < 0.001].mean() < 0.001


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="it is fitted on random places, which are harder")
def test_confidence_is_not_too_cautious_in_plain_scenes(risk_and_wrong):
    risk, wrong = risk_and_wrong
    assert risk.sum() / 3 < wrong.sum()


def test_a_reflector_outside_the_roi_makes_no_ghost_wall(shoot, deglare, calibration):
    frame, truth = shoot("child", roi=Roi(segments=8))
    depth = deglare(frame)
    assert not truth.sheeting[:, :128].any()
    assert score(Deglarer(calibration, "none")(frame), truth).ghosts > 2000
    assert score(depth, truth).ghosts < 50
    assert (depth.clear_range_m > truth.farthest_m + 0.1)[truth.mask("child") & (truth.coverage == 1)].sum() < 5
    assert (depth.status[truth.mask("child")] != Status.NOTHING).all()


def test_a_flat_wall_in_a_partial_roi_is_not_taken_for_such_glare(shoot, deglare):
    walls = [Scene((block("wall", x_m, 0, (0.1, 60, 30)),)) for x_m in (1.5, 3, 7)]
    for wall, segments in itertools.product(walls, (3, 8)):
        frame, truth = shoot(wall, roi=Roi(first_band=12, bands=2, first_segment=8 - segments // 2, segments=segments))
        assert score(deglare(frame), truth).found > 0.98 * frame.measured.sum()


def test_a_close_reflector_is_ranged_though_its_own_glare_fires_its_pixels(shoot, deglare):
    frame, truth = shoot(Scene((*room(6, 8, 4), *props.sign("sign", 1.8, 0.2, 1.4, 1.2, 4, 300))))
    ours = score(deglare(frame), truth)
    assert ours.wrong < 50
    assert ours.sheeting > 0.98


def test_a_person_in_front_of_a_wall_of_sheeting_is_not_given_its_range(shoot, deglare):
    wall = block("wall", 4, 0, (0.1, 40, 20), Material(0.5, 300))
    frame, truth = shoot(Scene((wall, *props.person("adult", 2.5, 0.5, 1.75))), roi=Roi(first_band=14, bands=4))
    assert score(deglare(frame), truth).people > 0.95


def test_a_second_sign_is_not_taken_for_the_tail_of_the_first(shoot, deglare):
    signs = (*props.sign("near", 3, 0, 1.2, 0.6, 4, 700), *props.sign("far", 5, -0.65, 1.2, 0.6, 4, 100))
    frame, truth = shoot(Scene(signs), roi=Roi(first_band=13, bands=6))
    far = truth.mask("far") & (truth.coverage == 1)
    assert (abs(deglare(frame).range_m - truth.range_m)[far] < 0.25).mean() > 0.9


def test_a_dirty_window_leaves_no_ghosts_against_the_sky(shoot, deglare):
    frame, truth = shoot("sim://open-sky?defect=dirty-window")
    assert score(deglare(frame), truth).ghosts < 50


def test_returns_are_in_the_order_of_the_frames_windows(deglare, sign):
    frame = sign[0]
    backwards = dataclasses.replace(
        frame, window_start=frame.window_start[..., ::-1], windows=frame.windows[:, :, ::-1]
    )
    same = np.isclose(deglare(backwards).returns.range_m[..., ::-1], deglare(frame).returns.range_m, equal_nan=True)
    assert same.mean() > 0.995  # echoes of equal strength change places


def test_a_calibration_may_be_a_file(deglare, calibration, sign, tmp_path):
    calibration.save(tmp_path / "unit.cal")
    assert_same(arrays(Deglarer(tmp_path / "unit.cal")(sign[0])), arrays(deglare(sign[0])))


def test_lost_bands_and_bad_pixels_are_not_measured(deglare, calibration, sign):
    frame = sign[0]
    measured = frame.measured.copy()
    measured[12:18] = False
    depth = deglare(dataclasses.replace(frame, measured=measured))
    unknown = ~measured | calibration.bad_pixels
    assert calibration.bad_pixels.any()
    assert ((depth.status == Status.NOT_MEASURED) == unknown).all()
    assert np.isnan(depth.range_m[unknown]).all()
    assert np.isnan(depth.blinded_range_m[unknown]).all()


def test_the_result_depends_on_neither_threads_nor_earlier_frames(deglare, calibration, sign, sky):
    fresh = arrays(Deglarer(calibration, threads=1)(sky[0]))
    deglare(sign[0])
    assert_same(arrays(deglare(sky[0])), fresh)
    assert_same(arrays(Deglarer(calibration, threads=5)(sky[0])), fresh)


def test_two_threads_can_share_a_deglarer(deglare, sign, sky):
    frames = [sign[0], sky[0]] * 4
    alone = [arrays(deglare(frame)) for frame in frames[:2]] * 4
    with ThreadPoolExecutor(2) as pool:
        for depth, expected in zip(pool.map(deglare, frames), alone, strict=True):
            assert_same(arrays(depth), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_it_works_after_a_fork(deglare, sign):
    expected = arrays(deglare(sign[0]))
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(arrays(deglare(sign[0])), expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_frame_is_left_as_it_was(shoot, deglare):
    frame = shoot("stop-sign", exposure=1500)[0]
    before = frame.windows.copy()
    deglare(frame)
    assert before.max() == 4095
    assert (frame.windows == before).all()


@pytest.mark.parametrize("seed", range(4))
def test_counts_that_no_sensor_gives_do_no_harm(deglare, sign, seed):
    rng, frame = np.random.default_rng(seed), sign[0]
    noise = dataclasses.replace(
        frame,
        window_start=rng.integers(-2, [30, 700, 32767, 3][seed], frame.window_start.shape, np.int16),
        windows=rng.choice(np.uint16([0, 0, 3, 4095, 65535][: seed + 2]), frame.windows.shape),
        ambient=rng.choice(np.float32([0, 1, 1e9, np.nan][: seed + 1]), frame.ambient.shape),
    )
    depth = deglare(noise)
    assert (np.isfinite(depth.range_m) == (depth.status == Status.SURFACE)).all()
    assert not (depth.range_m <= 0).any()
    assert score(deglare(frame), sign[1]).wrong < 50


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"method": "best"}, "no method 'best'"),
        ({"threads": 0}, "threads is 0"),
        ({"method": "paper", "parameters": Parameters()}, "no parameters"),
    ],
)
def test_a_bad_option_is_named(calibration, arguments, words):
    with pytest.raises(ads6311.InputError, match=words):
        Deglarer(calibration, **arguments)


def test_there_is_no_deglaring_without_this_units_calibration(deglare, sign):
    with pytest.raises(ads6311.CalibrationError, match="needs this unit's calibration"):
        Deglarer(None)
    with pytest.raises(ads6311.CalibrationError, match="OTHER"):
        deglare(dataclasses.replace(sign[0], serial="OTHER"))


def test_frames_that_cannot_be_deglared_are_refused(deglare, sign):
    frame = sign[0]
    with pytest.raises(ads6311.InputError, match="holds no ranges"):
        deglare(ads6311.GreyFrame(sampling=frame.sampling, counts=np.zeros((576, 768), np.uint32)))
    with pytest.raises(ads6311.InputError, match="away from the band"):
        deglare(dataclasses.replace(frame, sampling=dataclasses.replace(frame.sampling, band_rows=0)))
    with pytest.raises(ads6311.InputError, match="windows must be"):
        deglare(dataclasses.replace(frame, windows=frame.windows[:, :, :2]))
    many = {name: getattr(frame, name).repeat(6, 2) for name in ("window_start", "windows")}
    with pytest.raises(ads6311.InputError, match="18 echoes"):
        deglare(dataclasses.replace(frame, **many))


def test_points_without_a_lens_say_so(sign):
    with pytest.raises(ads6311.InputError, match="lens coefficients"):
        Deglarer(None, "none")(sign[0]).points()


def test_the_glare_ratio_is_seen_over_calibrated_glare_and_needs_a_reflector(shoot, deglare, calibration, sign):
    measured = deglare(sign[0]).glare_ratio
    gsf = calibration.gsf.model_copy(update={"modes": calibration.gsf.modes / 2})
    assert Deglarer(calibration.model_copy(update={"gsf": gsf}))(sign[0]).glare_ratio == pytest.approx(
        2 * measured, 0.1
    )
    assert measured == pytest.approx(1, abs=0.2)
    assert np.isnan(deglare(shoot("stop-sign", roi=Roi(bands=4))[0]).glare_ratio)


def test_a_mounting_pose_moves_the_points(deglare, calibration, sign):
    facing_left = [[0, -1, 0, 0.5], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]]
    x, y, z = deglare(sign[0]).points().T
    np.testing.assert_allclose(
        Deglarer(calibration, pose=facing_left)(sign[0]).points().T, [0.5 - y, x, z + 2], atol=1e-5
    )
    with pytest.raises(ads6311.InputError, match="rigid"):
        Deglarer(calibration, pose=np.diag([1, -1, 1, 1]))
