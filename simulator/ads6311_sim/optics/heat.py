"""A unit when it is warmer or colder than on the bench. The coefficients are estimates, and not measured."""

from dataclasses import replace

import numpy as np

from ads6311_core.errors import InputError
from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_sim.optics.laser import MeasuredPulse
from ads6311_sim.optics.unit import BLIND_HZ, Unit

ROOM_C = 25.0
COLDEST_C, HOTTEST_C = -40.0, 105.0
# Each unit draws its own from between these.
_DRIFT_M_PER_K = 0.5e-3, 3e-3
_POWER_PER_K = -0.006, -0.002
_DARK_DOUBLING_K = 8.0, 10.0
_WIDENING_NS_PER_K = 0.002, 0.006
_DEAD_TIME_PER_K = 0.0005, 0.002


def at_temperature(unit: Unit, temperature_c: float) -> Unit:
    """The bias is taken to follow the temperature, so the pixels keep their efficiency."""
    if not COLDEST_C <= temperature_c <= HOTTEST_C:
        raise InputError(f"temperature_c={temperature_c} is out of range. Use {COLDEST_C:g} to {HOTTEST_C:g}.")
    rng, warmer_k = np.random.default_rng([6311, unit.seed, 273]), temperature_c - ROOM_C
    later_ns = warmer_k * rng.uniform(*_DRIFT_M_PER_K) / RANGE_M_PER_NS
    wider_ns = warmer_k * rng.uniform(*_WIDENING_NS_PER_K)
    slower = 1 + warmer_k * rng.uniform(*_DEAD_TIME_PER_K)
    darker = 2 ** (warmer_k / rng.uniform(*_DARK_DOUBLING_K))
    pulse, dead_time = unit.pulse, unit.dead_time
    if isinstance(pulse, MeasuredPulse):  # it keeps its shape
        pulse = replace(pulse, start_ns=pulse.start_ns + later_ns)
    else:  # it widens about its middle
        pulse = replace(
            pulse, delay_ns=pulse.delay_ns + later_ns - wider_ns / 2, stretch_ns=pulse.stretch_ns + wider_ns
        )
    return replace(
        unit,
        pulse=pulse,
        laser_power=unit.laser_power * (1 + warmer_k * rng.uniform(*_POWER_PER_K)),
        dead_time=replace(dead_time, dead_ns=dead_time.dead_ns * slower, rearm_ns=dead_time.rearm_ns * slower),
        dark_hz=np.minimum(unit.dark_hz * darker, 100 * BLIND_HZ, dtype=np.float32),
    )
