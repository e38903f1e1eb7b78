"""A simulated kit with the laser lines of a real unit, before the stop sign."""

from urllib.parse import urlencode

import pytest

import ads6311
from ads6311.scoring import score


@pytest.fixture(scope="module")
def scores(real_data):
    query, found = urlencode({"model": "kit", "lines": real_data("ads6311_laser_lines/roi_mem.txt")}), {}
    with ads6311.open(f"sim://stop-sign?{query}") as sensor:
        deglare = ads6311.Deglarer(sensor.find_calibration())
        for mode in ("echo", "histogram"):
            sensor.configure(ads6311.Settings(mode=mode))
            found[mode] = score(deglare(next(iter(sensor))), sensor.truth())
    print(found)
    return found.values()


def test_it_streams_and_has_no_ghost(scores):
    assert max(each.ghosts for each in scores) < 50
    assert min(each.sheeting for each in scores) > 0.95


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the wall close around the sign is blinded")
def test_at_most_200_pixels_are_wrong(scores):
    assert max(each.wrong for each in scores) <= 200
