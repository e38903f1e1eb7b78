import functools

import pytest

from ads6311 import Deglarer, Settings, SimulatedSensor


@pytest.fixture(scope="session")
def shoot():
    """One frame of a scene or an address, and its truth."""

    def shoot(scene, **settings):
        with SimulatedSensor(scene, settings=Settings(**settings)) as sensor:
            return next(iter(sensor)), sensor.truth()

    return shoot


@pytest.fixture(scope="session")
def deglarer_of(calibration):
    """For simulated unit 0 of a model."""

    @functools.cache
    def deglarer_of(model):
        with SimulatedSensor(f"sim://stop-sign?model={model}") as sensor:
            return Deglarer(sensor.find_calibration())

    return deglarer_of


@pytest.fixture(scope="session")
def deglare(deglarer_of):
    return deglarer_of("ideal")
