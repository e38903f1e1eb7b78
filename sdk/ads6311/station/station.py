"""A bench, a recipe and a store, for one unit after another."""

import dataclasses
import os
from contextlib import ExitStack
from typing import Self

from pydantic import TypeAdapter, ValidationError

from ads6311.calibration import Fixture, Lens
from ads6311.sources.base import Progress, Source
from ads6311.sources.sensor import Sensor
from ads6311.sources.simulated import SimulatedSensor
from ads6311.station.fixtures import Rehearsal, open_fixture
from ads6311.station.folder import captures_root, end_run
from ads6311.station.golden import GoldenCheck
from ads6311.station.recipe import StationRecipe
from ads6311.station.result import Result
from ads6311.station.run import STEPS, UnitRun
from ads6311.store import Store
from ads6311.store.records import Name
from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_sim import SimulatedFixture

MOST_REPEATS = 100  # a gauge study takes ten to thirty
_CAPTURES = "Captures: "  # how the note of a physical unit's run starts


class Station:
    """Calibrates, judges and records units. A simulated unit brings its own recipe, fixture and lens.

    `recipe` and `lens` may be files, and `lens` defaults to the sensor's. `fixture` is "manual", a fixture file, or
    any `Fixture`. `captures` is the folder for raw captures. `name` and `operator` default to the host and the user.
    """

    def __init__(
        self,
        recipe: StationRecipe | FilePath | None = None,
        fixture: Fixture | FilePath | None = None,
        *,
        lens: Lens | FilePath | None = None,
        store: Store | FilePath | None = None,
        captures: FilePath | None = None,
        name: str | None = None,
        operator: str | None = None,
    ) -> None:
        for text in (name, operator):
            try:
                TypeAdapter(Name).validate_python(text or "")
            except ValidationError as error:
                raise InputError(f"{text!r:.60} cannot be recorded. Give at most 256 printable characters.") from error
        self.recipe = StationRecipe.load(recipe) if isinstance(recipe, str | os.PathLike) else recipe
        self._lens = Lens.load(lens) if isinstance(lens, str | os.PathLike) else lens
        self._fixture = None if fixture == "simulated" else fixture
        self.store = store if isinstance(store, Store) else Store(store)
        self._captures, self._name, self._operator = captures, name, operator
        self._opened = ExitStack()

    def run(self, sensor: Source, serial: str, *, resume: bool = True, progress: Progress | None = None) -> Result:
        """Take the unit through every step, and record it whether it passes or fails.

        An interrupted run of the same unit is carried on, unless `resume` is False. A fault of the bench, the links or
        the store raises DeviceError, and records nothing.
        """
        run = self.begin(sensor, serial, resume=resume, progress=progress)
        for step in STEPS:
            run.step(step)
        return self.record(run.result())

    def check(
        self, sensor: Source, serial: str | None = None, repeats: int = 3, *, progress: Progress | None = None
    ) -> GoldenCheck:
        """Measure a golden unit several times over. Its records stay as they are."""
        if not 2 <= repeats <= MOST_REPEATS:
            raise InputError(f"A spread cannot be had from {repeats} repeats. Ask for 2 to {MOST_REPEATS}.")
        serial, sampling = serial or _live(sensor).serial or "", _live(sensor).settings.sampling
        passes = [
            each
            for each in self.store.history(serial)
            if each.verdict == "PASS" and each.measurements and each.is_for(sampling) and not each.revocation
        ]
        results: list[Result] = []

        def report(what: str, share: float) -> None:
            if progress:
                progress(f"Repeat {len(results) + 1}: {what}", (len(results) + share) / repeats)

        for _ in range(repeats):
            run = self._prepare(sensor, serial, False, report)
            for step in STEPS:
                run.step(step)
            results.append(run.result())
            end_run(results[-1].captures)
        return GoldenCheck.of(results, passes[-1].measurements if passes else ())

    def begin(self, sensor: Source, serial: str, *, resume: bool = True, progress: Progress | None = None) -> UnitRun:
        """A run to take step by step, for a test executive. Its result then goes to `record`."""
        run = self._prepare(sensor, serial, resume, progress)
        self.store.prepare()
        if isinstance(sensor, SimulatedSensor) and any(
            r.note.startswith(_CAPTURES) for r in self.store.history(serial)
        ):
            raise InputError(
                f"{serial!r} is a physical unit in {self.store.name}, and a simulated run would take the place of its "
                "calibration. Give another serial, or another --store."
            )
        return run

    def record(self, result: Result) -> Result:
        """Add the result to the store. Until that has worked, the run can be resumed."""
        revision = self.store.add(
            result.calibration,
            passed=result.passed,
            station=self._name,
            operator=self._operator,
            recipe=result.recipe.model_dump(mode="json"),
            versions=result.versions,
            measurements=result.measurements,
            note=f"{'Simulated unit. ' * result.simulated}{_CAPTURES}{str(result.captures)!a}",
        )
        end_run(result.captures)
        return dataclasses.replace(
            result, revision=revision.revision, station=revision.station, operator=revision.operator, time=revision.time
        )

    def close(self) -> None:
        """Let go of a fixture that the station opened."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, sensor: Source, serial: str, resume: bool, progress: Progress | None) -> UnitRun:
        sensor = _live(sensor)
        module = sensor.module if isinstance(sensor, SimulatedSensor) else None
        recipe, lens = self.recipe or (StationRecipe.simulated() if module else None), self._lens or sensor.lens
        if not (recipe and lens and (module or self._fixture)):
            needs = {
                "a recipe (--recipe)": recipe,
                "a lens file (--lens)": lens,
                "a fixture (--fixture)": self._fixture,
            }
            raise InputError(
                f"A physical unit needs {' and '.join(need for need, given in needs.items() if not given)}. "
                "The defaults are for simulated units only; `ads6311 station recipe` prints a recipe to start from."
            )
        if isinstance(self._fixture, str | os.PathLike):
            self._opened.callback(setattr, self, "_fixture", self._fixture)
            self._fixture = open_fixture(self._fixture, lens)
            self._opened.callback(self._fixture.close)
        fixture = self._fixture
        if module and not isinstance(fixture, SimulatedFixture):
            fixture = Rehearsal(fixture, SimulatedFixture(module)) if fixture else SimulatedFixture(module)
        assert fixture
        root = captures_root(self._captures)
        return UnitRun(
            sensor, serial, fixture=fixture, lens=lens, recipe=recipe, root=root, resume=resume, progress=progress
        )


def _live(source: Source) -> Sensor:
    if not isinstance(source, Sensor):
        raise InputError("The station needs a live sensor. Give a rig file or a sim:// address.")
    return source
