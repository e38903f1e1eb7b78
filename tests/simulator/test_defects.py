import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.settings.model import Roi
from ads6311_sim import VirtualModule, defects
from ads6311_sim.defects import DEFECTS


def glare_gain(unit, name, row, col):
    band = slice(row - 3, row + 3)
    return DEFECTS[name](unit).halo.image(row, col)[band].sum() / unit.halo.image(row, col)[band].sum()


def test_a_smudge_adds_glare_in_one_place_and_dirt_everywhere(unit):
    assert glare_gain(unit, "smudge", 82, 140) > 2
    assert glare_gain(unit, "smudge", 180, 10) == pytest.approx(1, abs=0.01)
    assert all(1.4 < glare_gain(unit, "dirty-window", *place) < 2 for place in [(82, 140), (180, 10)])


def test_defocus_moves_light_to_the_neighbours_and_loses_none(unit):
    blurred = DEFECTS["defocus"](unit).halo
    added = blurred.image(96, 128) - unit.halo.image(96, 128)
    assert added.sum() + blurred.focused == pytest.approx(1, abs=1e-3)
    assert added[93:100, 125:132].sum() > 0.3


def test_dead_rows_and_hot_pixels_show_in_a_frame(take):
    module, roi = VirtualModule(), Roi(first_band=16, bands=2)
    before = take(module, roi=roi)
    defects.apply(module, "dead-rows")
    defects.apply(module, "hot-pixels")
    after = take(module, roi=roi)
    assert np.flatnonzero(~after.windows[96:108].any(axis=(1, 2, 3))).tolist() == [4, 5, 6]
    assert (before.ambient[96:108] > 1).mean() < 0.005 and (after.ambient[96:108] > 1).mean() > 0.012


def test_a_scheduled_defect_sets_in_at_its_time_while_streaming(take):
    module = VirtualModule()
    defects.apply(module, "weak-laser", after_s=0.5)
    due_ns = module.clock.monotonic_ns() + 0.5e9
    frames = take(module, 20, roi=Roi(bands=1, segments=2), mode="histogram", bins=96, frame_rate_hz=25)
    light = np.array([np.median(frame.histograms[frame.measured].sum(axis=1)) for frame in frames])
    late = np.array([frame.band_time_ns[0] - 0.04e9 >= due_ns for frame in frames])
    assert 0 < late.sum() < 20
    assert light / light[0] == pytest.approx(np.where(late, 0.42, 1), abs=0.08)


@pytest.mark.parametrize(("arguments", "words"), [(("mud",), "smudge"), (("smudge", -1), "0 or more")])
def test_a_defect_that_cannot_be_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        defects.apply(VirtualModule(), *arguments)
