from pathlib import Path

import numpy as np
import pytest

from ads6311_sim import Unit
from ads6311_sim.halo import Halo, Lobe, Ring, Streak
from ads6311_sim.optics.laser import PULSE_STEP_NS, Pulse, arrival_curve

FIGURES = Path(__file__).parents[4] / "shared" / "data" / "ads6311_paper_figures"
needs_figures = pytest.mark.skipif(not FIGURES.is_dir(), reason="the published measurements are not on this machine")


def figure(name):
    return np.genfromtxt(FIGURES / f"{name}.csv", delimiter=",", names=True)


def test_a_number_always_draws_the_same_unit_and_another_number_another(unit):
    same, other = Unit.draw(0), Unit.draw(1)
    for part in ("lens", "halo", "pulse", "beam", "dead_time"):
        assert getattr(same, part) == getattr(unit, part) != getattr(other, part)
    assert np.array_equal(same.skew_ns, unit.skew_ns) and not np.array_equal(other.skew_ns, unit.skew_ns)


@pytest.mark.parametrize("seed", range(3))
def test_a_unit_has_the_flaws_of_a_real_one(seed):
    unit = Unit.draw(seed)
    assert 0.7 < np.ptp(unit.skew_ns) < 1.3
    assert (unit.efficiency == 0).sum() == 6 and 50 < (unit.dark_hz > 1e4).sum() < 70
    assert 0.2 < unit.halo.image(98, 128)[96:102].sum() < 0.4


def test_the_halo_changes_shape_across_the_field(unit):
    middle, corner = unit.halo.image(96, 128)[96, 88:169], unit.halo.image(10, 215)[10, 175:256]
    assert middle[65] / middle[15] == pytest.approx(1, abs=0.02)
    assert corner[65] / corner[15] > 1.2
    assert corner[41] / middle[41] > 1.05


@needs_figures
def test_the_halo_follows_the_published_one(unit):
    radial, section = figure("fig5a_gsf_radial"), figure("fig9c_gsf_cross_section")
    lamp = (10 ** section["log10_intensity"][125:132]).sum() ** 2 / 10 ** section["log10_intensity"][128]
    radial = radial[radial["radius_px"] >= 6]  # nearer in, the published curve is the lamp's own image
    ours = unit.halo.image(96, 128)[96, 128 + radial["radius_px"].astype(int)]
    assert np.abs(np.log10(ours * lamp) - radial["log10_median"]).max() < 0.15


@needs_figures
def test_the_pulse_follows_the_published_glare_pixel():
    measured = figure("fig3_histograms")["glare_measured"][16:32]
    start_ns, curve = arrival_curve(Pulse(delay_ns=12.45), 3.0)
    ours = np.diff(np.interp(0.757 * np.arange(16, 33), start_ns + PULSE_STEP_NS * np.arange(len(curve)), curve))
    assert np.abs(ours - measured / measured.sum()).max() < 0.01
    assert np.abs(np.log10(ours * measured.sum() / measured)).max() < 0.15


@needs_figures
def test_range_walk_follows_the_published_curve(unit, draw):
    walk = figure("fig3_range_walk")
    start_ns, curve = arrival_curve(unit.pulse, 3.0)
    pulse = np.diff(np.interp(0.75 * np.arange(26), start_ns + PULSE_STEP_NS * np.arange(len(curve)), curve))
    means = [
        np.average(range(25), weights=draw(flux * pulse, 0, 3000, 200, 25).sum(axis=0)) for flux in (0.01, 1, 6, 30)
    ]
    published = np.interp([1, 6, 30], walk["photons_per_pulse"], walk["mean_shift_ns"])
    assert 0.75 * (means[0] - np.array(means[1:])) == pytest.approx(published, abs=0.25)


def test_a_halo_can_have_a_ring_and_a_streak():
    ring, streak = (Halo((Lobe(shape, 1e-3),)).image(96, 128) for shape in (Ring(40, 2), Streak(30, 1, 45)))
    assert ring[96, 128:].argmax() == ring[96:, 128].argmax() == 40 and ring[96, 148] < 1e-9
    assert streak[106, 138] == pytest.approx(1e-3 * np.exp(-(200**0.5) / 30), rel=1e-3) and streak[86, 138] < 1e-9
