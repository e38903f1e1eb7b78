import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.settings.model import Roi
from ads6311_sim import SCENES, Material, Part, Scene, VirtualModule
from ads6311_sim.scene.shapes import Plane
from ads6311_sim.truth import truth_of

SIGN_BANDS = Roi(first_band=12, bands=3)


def test_runs_repeat_exactly_on_any_number_of_threads_with_fresh_noise_in_each_frame(take):
    one, many = (take(VirtualModule(threads=threads), 2, roi=SIGN_BANDS) for threads in (1, 3))
    for ours, theirs in zip(one, many, strict=True):
        assert np.array_equal(ours.windows, theirs.windows) and np.array_equal(ours.band_time_ns, theirs.band_time_ns)
    assert (one[0].windows != one[1].windows).any(axis=(2, 3))[one[0].measured].mean() > 0.99


def test_a_white_wall_at_1_m_gives_five_photons_a_shot(perfect_unit, take):
    module = VirtualModule(Scene((Part("wall", Plane((1, 0, 0), (1, 0, 0)), Material(1.0)),)), perfect_unit)
    take(module, roi=Roi(first_band=16, bands=1))
    assert module.truth().direct_counts[98, 128] == pytest.approx(5 * 3600, rel=0.01)


def test_an_empty_view_shows_the_near_range_peak(take):
    module = VirtualModule(Scene((), ambient_per_ns=0))
    frame = take(module, mode="histogram", roi=Roi(first_band=16, bands=2))
    counts = np.sort(frame.histograms[frame.measured], axis=0)[:-20].sum(axis=0)  # without the hot pixels
    assert counts[19:33].sum() > 0.9 * counts.sum()
    assert 0.01 < counts.sum() / frame.measured.sum() / 3600 < 0.05


def test_the_stop_sign_casts_a_ghost_over_the_wall_and_dirt_adds_to_it(take):
    clean, dirty = VirtualModule(), VirtualModule(dirt=1)
    frame = take(clean, roi=SIGN_BANDS)
    take(dirty, roi=SIGN_BANDS)
    truth = clean.truth()
    wall, sign = truth.mask("far wall") & frame.measured, truth.mask("stop sign") & frame.measured
    strongest = frame.window_start[..., 0]
    assert np.mean(np.abs(strongest[wall] - np.median(strongest[sign])) < 5) > 0.95
    gain = dirty.truth().glare_counts[80] / truth.glare_counts[80]
    assert 1.1 < gain[128] < gain[190]
    assert dirty.serial == clean.serial


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_has_sheeting_and_shows_every_object(name):
    truth = VirtualModule(name).truth()
    assert truth.sheeting.sum() > 30
    assert all(truth.mask(each).any() for each in truth.names)
    assert np.array_equal(np.isnan(truth.range_m), truth.label < 0)
    assert np.isnan(truth.range_m).any() == (name in ("open-sky", "noon-sun"))
    seen = truth.label >= 0
    assert ((truth.nearest_m <= truth.range_m) & (truth.range_m <= truth.farthest_m))[seen].all()
    assert not truth.direct_counts.any()  # the chip has not been configured


def test_the_child_stands_at_the_signs_range_in_more_glare_than_its_own_light(take):
    module = VirtualModule("child")
    take(module, roi=Roi(first_band=17, bands=2))
    truth = module.truth()
    child = truth.mask("child") & (truth.direct_counts > 0)
    assert truth.person[child].all()
    assert np.median(truth.range_m[child]) == pytest.approx(np.median(truth.range_m[truth.sheeting]), abs=0.25)
    assert np.median(truth.glare_counts[child] / truth.direct_counts[child]) > 3


def test_the_ambient_level_of_noon_is_reported_less_its_dead_time(take):
    module = VirtualModule("noon-sun")
    frame = take(module, roi=Roi(bands=1, segments=2))
    assert np.median(module.truth().ambient_counts[frame.measured]) == pytest.approx(5e-3 * 0.7576 * 3600, rel=0.01)
    assert np.median(frame.ambient[frame.measured]) == pytest.approx(13.64 / (1 + 5e-3 * 10.7), rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"scene": "moon"}, "stop-sign"),
        ({"unit": -1}, "unit -1"),
        ({"unit": "3"}, "unit '3'"),
        ({"scene": []}, "compose"),
        ({"dirt": np.nan}, "dirt"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(InputError, match=words):
        VirtualModule(**arguments)


def test_a_frame_is_not_given_the_truth_of_a_later_scene(take):
    module, roi = VirtualModule("child"), Roi(bands=1, segments=1)
    frame = take(module, roi=roi)
    module.scene = "open-sky"
    with pytest.raises(InputError, match="changed since"):
        truth_of(module, frame)
    assert truth_of(module, take(module, roi=roi)).names == SCENES["open-sky"].names
