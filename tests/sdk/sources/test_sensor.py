from itertools import islice

import pytest

import ads6311
from ads6311.sources.sensor import Sensor
from ads6311_drivers.clock import SystemClock
from ads6311_drivers.device import Device


def test_depth_confirms_the_unit_by_its_hot_pixels(calibration):
    with ads6311.open("sim://child") as sensor:
        assert sensor.watch is None
        next(sensor.depth(calibration, method="none"))
        assert sensor.watch.confirmed


def test_depth_stops_the_laser_of_a_swapped_unit(calibration):
    with ads6311.open("sim://child?unit=5") as sensor:
        with pytest.raises(ads6311.CalibrationError, match="swapped") as held:
            list(islice(sensor.depth(calibration.model_copy(update={"serial": sensor.serial}), method="none"), 2))
        assert held.tb and not sensor.module.laser_gate_open


def test_depth_is_tried_before_a_real_stream_starts(calibration, mocker):
    link = mocker.Mock(**{"read.side_effect": AssertionError})
    with Sensor(Device(None, link, SystemClock(), "another"), None) as sensor:
        with pytest.raises(ads6311.CalibrationError, match="another"):
            next(sensor.depth(calibration))
        assert not link.start.called
