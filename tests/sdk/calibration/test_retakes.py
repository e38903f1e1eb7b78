"""A bench that misbehaves once costs a retake. One that keeps at it is blamed."""

import dataclasses

import numpy as np
import pytest

import ads6311
from ads6311.calibration.capture import Recipe
from ads6311.calibration.capture.bench import Bench
from ads6311.calibration.capture.grey import take_dark
from ads6311.calibration.capture.lamp import find_centre
from ads6311.calibration.capture.laser import take_ladder, take_wall
from ads6311.calibration.capture.spots import take_spots
from ads6311_core.errors import CalibrationError
from ads6311_sim import SimulatedFixture, defects

QUICK = Recipe(spot_frames=4, ladder_filters=12, ladder_ranges=4, ladder_repeats=4, wall_frames=2)
PLACES = [(40, 60), (40, 128), (40, 200)]


@dataclasses.dataclass(frozen=True)
class Leaky:
    """The bench's view with room light on top."""

    bench: object
    per_ns: float

    def view(self, lens):
        view = self.bench.view(lens)
        view.steady_per_ns[...] += self.per_ns
        return view


class Unreliable(SimulatedFixture):
    """`mishap(state)` gives what the sensor really sees, the first `times` times that the lamp is on PLACES[1]."""

    mishap, times, _at = None, 1, None

    def aim(self, row, col):
        self._at = abs(row - PLACES[1][0]) + abs(col - PLACES[1][1]) < 3
        self.times -= self._at
        super().aim(row, col)

    def _move(self, state):
        super()._move(state)
        if self._at and self.times >= 0:
            self._module.scene = self.mishap(state)


@pytest.fixture
def unit():
    with ads6311.SimulatedSensor() as sensor:
        yield sensor


def spots_with(unit, captures, mishap, times=1):
    fixture = Unreliable(unit.module)
    fixture.mishap, fixture.times = mishap, times
    with Bench(unit.device, fixture, QUICK) as bench:
        return take_spots(bench, take_dark(bench), captures.ladder, captures.spots.beam_profile, PLACES), bench.retakes


def drifting():
    opened = []

    def mishap(state):
        opened.append(state.shutter_open)
        return Leaky(state, 1e-7 * any(opened))

    return mishap


@pytest.mark.parametrize(
    ("mishap", "why"),
    [
        (lambda state: dataclasses.replace(state, col=state.col + 9), "lamp missed"),
        (lambda state: dataclasses.replace(state, shutter_open=False), "lamp missed"),
        (lambda state: dataclasses.replace(state, transmission=1.0), "saturated"),
        (lambda state: Leaky(state, 2e-5), "Stray light"),
        (lambda state: Leaky(state, 1e-6 * state.shutter_open), "may be stray light"),
        (drifting(), "drifted"),
    ],
)
def test_a_spoilt_spot_is_taken_again(unit, captures, mishap, why):
    spots, (retake,) = spots_with(unit, captures, mishap)
    assert (retake.what, why in retake.why) == (f"the spot at {PLACES[1]}", True)
    net = spots.lit - (spots.dark_before / 2 + spots.dark_after / 2)
    assert np.abs(np.subtract(np.unravel_index(net[1].argmax(), net[1].shape), PLACES[1])).max() <= 1
    np.testing.assert_allclose(net[1].max(), net[0].max(), rtol=0.1)
    assert np.median(net[1, 36:44]) < 2 * np.median(net[0, 36:44])


def test_a_spot_that_stays_spoilt_stops_the_capture(unit, captures):
    with pytest.raises(CalibrationError, match="Stray light"):
        spots_with(unit, captures, lambda state: Leaky(state, 2e-5), times=3)


def test_dead_rows_are_steered_round_and_not_blamed_on_the_bench(unit, captures):
    defects.apply(unit.module, "dead-rows")
    with Bench(unit.device, SimulatedFixture(unit.module), QUICK) as bench:
        dark = take_dark(bench)
        spots = take_spots(bench, dark, captures.ladder, captures.spots.beam_profile, [(defects.DEAD_ROWS[1], 50)])
        assert find_centre(bench, dark)[0] // 6 not in {row // 6 for row in defects.DEAD_ROWS}
    assert bench.retakes == []
    assert (spots.lit - spots.dark_after.astype(float)).max() > 1e5


def test_a_laser_that_fades_during_the_ladder_has_it_taken_again(unit):
    def fade(step, share):
        if "ladder" in step and share > 0.2 and unit.module.unit.laser_power == 1:
            defects.apply(unit.module, "weak-laser")

    with Bench(unit.device, SimulatedFixture(unit.module), QUICK, fade) as bench:
        assert take_ladder(bench, take_dark(bench)).pulses == 400
    assert [(what, "drifted" in why) for what, why in bench.retakes] == [("the filter ladder", True)]


def test_a_laser_that_fades_during_the_wall_is_noticed(unit, captures):
    defects.apply(unit.module, "weak-laser", after_s=0.2)
    bench = Bench(unit.device, SimulatedFixture(unit.module), QUICK.model_copy(update={"retakes": 0}))
    with pytest.raises(CalibrationError, match="wall's light drifted"), bench:
        take_wall(bench, unit.lens, captures.ladder)
