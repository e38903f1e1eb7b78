import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.settings.model import Roi
from ads6311_sim import SimulatedFixture, VirtualModule

TINY = Roi(first_band=16, bands=1, first_segment=8, segments=1)


@pytest.fixture
def module():
    return VirtualModule()


@pytest.fixture
def bench(module):
    return SimulatedFixture(module)


def test_the_lamp_lights_one_pixel_and_its_halo(module, bench, take):
    def pixel_rates():
        frames = take(module, 4, mode="grey", laser_outputs=0, exposure=800, roi=Roi(first_band=6, bands=2))
        rate = sum(frame.counts.reshape(192, 3, 256, 3).mean(axis=(1, 3)) for frame in frames)[36:48] / 4 / 800e3
        return rate / (1 - rate * (module.unit.dead_time.dead_ns + module.unit.dead_time.rearm_ns))

    bench.aim(40, 200)
    dark = pixel_rates()
    assert np.median(dark) == pytest.approx(150e-9, rel=0.1)
    bench.set_shutter(True)
    lit = np.where(dark < 1e-5, pixel_rates() - dark, 0)
    assert lit[4, 200] == pytest.approx(0.05, rel=0.03)
    assert lit.sum() / lit[4, 200] - 1 == pytest.approx(module.unit.halo.image(40, 200)[36:48].sum(), rel=0.03)


def test_the_reflector_follows_the_filter_the_range_and_the_beam(module, bench, take):
    def flux(row, range_m, transmission):
        bench.aim(row, 130)
        bench.set_target("reflector", range_m)
        true = bench.set_filter(transmission)
        assert true == pytest.approx(transmission, rel=0.16)
        take(module, roi=TINY.replace(row_offset=row - 98))
        direct = module.truth().direct_counts
        assert np.count_nonzero(direct) == 1
        return direct[row, 130] / 3600 / true / module.unit.efficiency[row, 130]

    assert flux(98, 3.5, 1) == pytest.approx(1000, rel=0.01)
    assert flux(98, 7.0, 3e-4) == pytest.approx(250, rel=0.01)
    assert flux(103, 3.5, 0.01) == pytest.approx(1000 * module.unit.beam.profile(7), rel=0.01)


def test_a_return_from_zero_range_peaks_near_bin_17(module, bench, take):
    bench.aim(98, 130)
    bench.set_target("reflector", 30 * 0.7576 * 0.1499)
    bench.set_filter(2e-4)
    counts = take(module, mode="histogram", roi=TINY, exposure=4000).histograms[98, 130]
    assert counts.argmax() - 30 == pytest.approx(17, abs=1)


def test_the_wall_is_square_to_the_axis(module, bench):
    bench.set_target("wall", 4.0)
    truth, lens = module.truth(), module.lens
    assert truth.range_m[round(lens["cy"]), round(lens["cx"])] == pytest.approx(4.0, abs=1e-3)
    assert truth.range_m[0, 0] > 7


@pytest.mark.parametrize(
    ("move", "arguments"),
    [("aim", (192, 0)), ("set_filter", (0,)), ("set_target", ("moon", 1)), ("set_target", ("wall", np.nan))],
)
def test_an_impossible_move_is_refused_and_changes_nothing(module, bench, move, arguments):
    before = module.scene
    with pytest.raises(InputError):
        getattr(bench, move)(*arguments)
    assert module.scene is before
