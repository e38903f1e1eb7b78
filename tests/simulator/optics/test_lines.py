import os
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import Unit, VirtualModule
from ads6311_sim.address import parse
from ads6311_sim.objects import Mount, Plane, compose
from ads6311_sim.scene.world import View

DATA = Path(os.environ.get("ADS6311_REAL_DATA") or Path(__file__).parents[4] / "shared" / "data")
REAL_LINES = DATA / "ads6311_laser_lines" / "roi_mem.txt"
SHORT = Settings(mode="histogram", bins=96)


@dataclass(eq=False)
class Ramp:
    """Evenly bright, and a mm farther off with each SPAD row."""

    def view(self, lens):
        view = View.empty(0.0, ("ramp",))
        view.range_m[:], view.flux[:], view.label[:] = 2 + np.arange(576)[:, None] / 1000, 0.1, 0
        return view


def stream(module, settings):
    with module.open_device(settings) as device, closing(device.frames()) as frames:
        return next(frames), module.truth()


def light(frame):
    return frame.histograms.sum(axis=2)[frame.measured] / 360


@pytest.fixture(scope="module")
def crooked(perfect_unit):
    return replace(perfect_unit, lines=Unit.draw(1, "kit").lines)


def test_kits_draw_lines_that_are_crooked_in_either_order_with_gaps_and_overlaps():
    tops = np.array([Unit.draw(seed, "kit").lines.top_spad_rows for seed in range(5)])
    assert set(tops[:, 10, 0] < tops[:, 20, 0]) == {True, False}
    assert (np.ptp(tops, axis=2).max(axis=1) >= 4).all() and (tops % 3).any()
    assert set(np.diff(np.sort(tops, axis=1), axis=1).ravel()) >= {17, 18, 19}


def test_the_light_follows_the_lines_and_level_bands_miss_it(take, crooked):
    frame, _ = stream(VirtualModule(Ramp(), crooked), SHORT)
    assert frame.measured.mean() > 0.96 and light(frame).min() > 0.6
    upwards = LaserLines(top_spad_rows=LaserLines.level().top_spad_rows[::-1])
    assert np.median(light(take(VirtualModule(Ramp(), crooked, lines=upwards), mode="histogram", bins=96))) == 0


def test_the_truth_is_of_the_spads_whose_reading_the_frame_holds(crooked):
    frame, truth = stream(VirtualModule(Ramp(), crooked), SHORT)
    tops = plan_readout(frame.settings).spad_rows.repeat(16, axis=1)
    np.testing.assert_allclose(truth.nearest_m, 2 + tops / 1000, atol=1e-5)
    assert np.array_equal(truth.direct_counts > 0, frame.measured)


def test_a_rectangle_crops_the_lines_of_a_moving_scene(crooked):
    scene = compose([Plane(position_m=(3, 0), normal=(1, 0, 0))], sunlight_lux=0, sensor=Mount(velocity_m_s=(1, 0)))
    roi = Roi(first_band=8, bands=2, first_segment=7, segments=2)
    frame, truth = stream(VirtualModule(scene, crooked), SHORT.replace(roi=roi))
    assert frame.measured[48:60, 112:144].sum() == frame.measured.sum() > 300
    assert 360 * light(frame).sum() == pytest.approx(truth.direct_counts.sum(), rel=0.1)


@pytest.mark.skipif(not REAL_LINES.exists(), reason="the real unit's ROI is not in $ADS6311_REAL_DATA")
def test_a_unit_takes_the_lines_of_a_real_roi_memory_file():
    frame, truth = stream(parse(f"sim://stop-sign?model=kit&lines={REAL_LINES}").build(), SHORT)
    assert frame.measured.mean() == pytest.approx(0.976, abs=0.005)
    assert np.percentile(truth.direct_counts[frame.measured], 1) > 100
