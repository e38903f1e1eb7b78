"""The station's steps as OpenHTF phases. Importing this imports OpenHTF, which takes over SIGINT."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from ads6311.sources.base import Source
from ads6311.station.measure import MEASUREMENTS
from ads6311.station.recipe import StationRecipe
from ads6311.station.report import render_report
from ads6311.station.run import STEPS
from ads6311.station.station import Station
from ads6311_core.extras import require

htf: Any = require("openhtf", "openhtf")

STEP_TIMEOUT_S = 4 * 3600  # OpenHTF's three minutes would cut off a bench that is moved by hand
_STATE = "ads6311"


def phases(station: Station, open_sensor: Callable[[], Source]) -> Any:
    """A PhaseGroup for `openhtf.Test`. The test's DUT id is the serial, and `open_sensor` is called for each unit.

    A unit beyond its limits gives the outcome FAIL, and a fault of the station ERROR.
    """

    def load_unit(test: Any) -> None:
        with contextlib.ExitStack() as opened:  # OpenHTF skips the teardown if the setup fails
            run = station.begin(opened.enter_context(open_sensor()), test.dut_id or "")
            test.state[_STATE] = {"run": run, "opened": opened.pop_all()}

    def step(name: str) -> Any:
        return htf.PhaseOptions(name=name, timeout_s=STEP_TIMEOUT_S)(lambda test: test.state[_STATE]["run"].step(name))

    def record(test: Any) -> None:
        result = station.record(test.state[_STATE]["run"].result())
        for each in result.measurements:
            test.measurements[each.name] = float("nan") if each.value is None else each.value
        test.attach("result.json", json.dumps(result.facts()), "application/json")
        test.attach("report.html", render_report(result), "text/html")

    def unload_unit(test: Any) -> None:
        test.state[_STATE]["opened"].close()

    limits = (station.recipe or StationRecipe.simulated()).limits
    declared = htf.measures(
        *(htf.Measurement(name).doc(cause).in_range(*limits.of(name)) for name, (_, cause) in MEASUREMENTS.items())
    )
    return htf.PhaseGroup(setup=[load_unit], main=[*map(step, STEPS), declared(record)], teardown=[unload_unit])
