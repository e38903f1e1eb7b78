import numpy as np
import pytest

import ads6311
from ads6311.viewer import markup
from ads6311.viewer.pixel import inspect
from ads6311.viewer.snapshot import Snapshot


@pytest.mark.parametrize("mode", ["echo", "histogram"])
def test_predicted_glare_accounts_for_a_ghosts_counts_and_not_for_a_surfaces(calibration, bands, mode):
    with ads6311.open(f"sim://stop-sign?mode={mode}", settings=bands) as sensor:
        snapshot = Snapshot(next(iter(sensor)), ads6311.Deglarer(calibration), ads6311.Deglarer(calibration, "none"))
    ghosts, surfaces = [], []
    for row, col in np.argwhere(snapshot.ghosts())[::40]:
        for echo in inspect(snapshot, row, col).echoes:
            if np.nansum(echo.counts) > 100:
                (surfaces if echo.confidence else ghosts).append(echo)

    def explained(echoes):
        assert len(echoes) > 10
        return np.median([1 - np.nansum(np.abs(e.counts - e.glare_counts)) / np.nansum(e.counts) for e in echoes])

    assert explained(ghosts) > 0.7
    assert explained(surfaces) < 0.5


@pytest.mark.parametrize(("clear_m", "verdict"), [(6.5, "No return, clear to 6.50 m"), (0, "No return")])
def test_a_pixel_with_no_return_is_called_clear_only_as_far_as_that_is_known(changed, snapshot, clear_m, verdict):
    empty = changed(status=np.full((192, 256), ads6311.Status.NOTHING), clear_range_m=np.full((192, 256), clear_m))
    empty.calibration = snapshot.calibration
    assert f"<b>{verdict}</b>" in markup.pixel(inspect(empty, 96, 128), in_photons=True)
