import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_sim import VirtualModule
from ads6311_sim.places import LAYOUTS, draw_place


@pytest.fixture(scope="module")
def places():
    return [draw_place(seed) for seed in range(40)]


def test_a_number_always_names_the_same_place(places):
    assert VirtualModule("place-17").scene == places[17] != places[18]
    with pytest.raises(InputError, match="whole number"):
        draw_place(-1)


def test_places_vary_in_kind_contents_mounting_and_conditions(places):
    assert {place.kind for place in places} == set(LAYOUTS)
    names = {name for place in places for name in place.names}
    assert names > {"rack", "door frame", "guard rail", "fence", "person", "post", "cone", "sign"}
    heights_m = [place.sensor.poses[0][2] for place in places]
    assert min(heights_m) < 0.3 and max(heights_m) > 2
    for condition in ("visibility_m", "sun_deg", "temperature_c"):
        assert 0 < sum(getattr(place, condition) is not None for place in places) < 25


def test_the_sensor_is_never_inside_a_thing(places, unit):
    for place in places:
        ahead_m = place.view(unit.lens, spad_rows=range(279, 288)).range_m
        assert np.nan_to_num(ahead_m, nan=np.inf).max() > 1.5


def test_a_module_has_the_temperature_of_its_place(places, unit):
    hottest = max(places, key=lambda place: place.temperature_c or 0)
    assert VirtualModule(hottest).unit.laser_power < 1 == VirtualModule(hottest, temperature_c=25).unit.laser_power
