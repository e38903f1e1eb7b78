import numpy as np

from ads6311 import Roi, Settings, SimulatedSensor
from ads6311_sim.true_glare import TrueGlare


def test_glare_by_range_adds_up_to_the_truths_and_is_strongest_at_the_signs_range():
    with SimulatedSensor("stop-sign", settings=Settings(roi=Roi(first_band=14, bands=2))) as sensor:
        truth, glare = sensor.truth(), TrueGlare(sensor.module)
    lit = truth.glare_counts > 0
    assert lit.sum() > 3000
    np.testing.assert_allclose(glare.between(0, 100)[lit], truth.glare_counts[lit], rtol=0.05)
    np.testing.assert_allclose(glare.strongest(0.8)[lit], glare.between(2.4, 3.2)[lit], rtol=0.01)
    assert not glare.between(np.nan, np.nan).any()
