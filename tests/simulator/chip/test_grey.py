import dataclasses

import numpy as np
import pytest

from ads6311_drivers.settings.model import Roi
from ads6311_sim import Material, Part, Scene, VirtualModule
from ads6311_sim.scene.shapes import Plane
from ads6311_sim.scene.world import View

TINY = Roi(first_band=16, bands=1, first_segment=8, segments=2)
SPADS = np.s_[288:306, 384:480]


@dataclasses.dataclass(eq=False)
class Steady:
    per_ns: object

    def view(self, lens):
        return View.empty(self.per_ns)


def photon_by_photon(dead_time, per_ns, exposure_ns, rng):
    count, armed_from = 0, -np.inf
    for photon in np.sort(rng.uniform(-100, exposure_ns, rng.poisson(per_ns * (exposure_ns + 100)))).tolist():
        if photon >= armed_from:
            count += photon >= 0
            armed_from = photon + dead_time.dead_ns + rng.exponential(dead_time.rearm_ns)
    return count


@pytest.mark.parametrize("per_ns", [4e-5, 2e-3, 0.05])
def test_counts_match_a_photon_by_photon_loop(perfect_unit, take, per_ns):
    rng = np.random.default_rng(0)
    plain = np.array([photon_by_photon(perfect_unit.dead_time, per_ns, 10_000, rng) for _ in range(1728)])
    ours = take(VirtualModule(Steady(per_ns), perfect_unit), mode="grey", exposure=10, roi=TINY).counts[SPADS]
    assert ours.mean() == pytest.approx(plain.mean(), abs=4 * plain.std() * np.sqrt(2 / 1728))
    assert ours.var() == pytest.approx(plain.var(), rel=0.2)


def test_each_of_the_eight_words_clips(perfect_unit, take):
    frame = take(VirtualModule(Steady(0.05), perfect_unit), mode="grey", exposure=2000, roi=TINY)
    assert (frame.counts[SPADS] == 8 * 4095).all()


def test_every_spad_lands_in_its_place(perfect_unit, take):
    lit = np.random.default_rng(1).random((576, 768)) < 0.5
    frame = take(VirtualModule(Steady(0.01 * lit), perfect_unit), mode="grey", laser_outputs=0)
    assert np.array_equal(frame.counts > 0, lit)


def test_the_laser_fires_a_spad_at_most_once_a_pulse(perfect_unit, take):
    sheet = Scene((Part("sheet", Plane((2, 0, 0), (1, 0, 0)), Material(0.5, 100)),), ambient_per_ns=0)
    module = VirtualModule(sheet, perfect_unit)
    assert take(module, mode="grey", roi=TINY).counts[SPADS] == pytest.approx(400, abs=1)
    assert not take(module, mode="grey", roi=TINY, laser_outputs=0).counts.any()
