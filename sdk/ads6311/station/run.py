"""One unit's way through the station, step by step."""

import dataclasses
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import ads6311
from ads6311.calibration import Fixture, Lens
from ads6311.calibration.capture.bench import Bench, Pixel
from ads6311.calibration.capture.grey import take_dark
from ads6311.calibration.capture.laser import measure_beam, take_ladder, take_wall
from ads6311.calibration.capture.spots import take_spots
from ads6311.calibration.captures import Capture, Ladder, Spots, Wall
from ads6311.calibration.fit import calibrate
from ads6311.calibration.model import check_serial
from ads6311.frame_file import save_frame
from ads6311.sources.base import Progress
from ads6311.sources.sensor import Sensor
from ads6311.sources.simulated import SimulatedSensor
from ads6311.station.fault import StationFault
from ads6311.station.folder import end_run, run_folder
from ads6311.station.measure import measure
from ads6311.station.recipe import StationRecipe
from ads6311.station.result import Result, StepTime
from ads6311.station.sign import judge_sign, take_sign
from ads6311_core.errors import CalibrationError, InputError, SettingsError
from ads6311_core.geometry import COLS, ROWS

Kind = TypeVar("Kind", bound=Capture)

STEPS = ("dark", "ladder", "spots", "spares", "wall", "sign", "fit", "verify")

logger = logging.getLogger(__name__)


class UnitRun:
    """Call `step` with each of STEPS in turn, and then `result`. Between steps the laser is off."""

    def __init__(
        self,
        sensor: Sensor,
        serial: str,
        *,
        fixture: Fixture,
        lens: Lens,
        recipe: StationRecipe,
        root: Path,
        resume: bool,
        progress: Progress | None,
    ) -> None:
        check_serial(serial)
        found = sensor.identity.firmware_version if sensor.identity else "unknown"
        if recipe.firmware and found != recipe.firmware:
            raise StationFault(
                f"The recipe requires firmware {recipe.firmware}, but this unit's is {found}. Nothing was recorded. "
                "Load that version with `ads6311 firmware update`, and run the unit again."
            )
        self._serial, self._lens, self._recipe, self._root, self._resume = serial, lens, recipe, root, resume
        self._progress, self._simulated = progress, isinstance(sensor, SimulatedSensor)
        # The sign stands before the same wall, so a recipe need not state its albedo twice.
        albedo = {} if "wall_albedo" in recipe.capture.model_fields_set else {"wall_albedo": recipe.verify.wall_albedo}
        self._bench = Bench(sensor.device, fixture, recipe.capture.model_copy(update=albedo), self._report)
        self._versions = {"ads6311": ads6311.__version__}
        if identity := sensor.identity:
            self._versions |= {"firmware": identity.firmware_version, "hardware": identity.hardware_version}
        # Limits are left out, as they change no capture.
        self._conditions = repr(
            (self._bench.settings, self._bench.lines, recipe.capture, recipe.verify, lens, self._versions)
        )
        self._times: list[StepTime] = []
        self._resumed = False

    def step(self, name: str) -> None:
        """Raises StationFault, or another DeviceError, if the step cannot be done."""
        began, self._resumed = time.perf_counter(), False
        try:
            getattr(self, f"_{name}_step")()
        except SettingsError:
            raise
        except (InputError, StationFault) as error:
            if name in ("fit", "verify"):
                end_run(self._folder)  # or the next run would take up the same captures, and stop here again
            # A dark reflector and a dead laser look alike from here, so neither may fail a unit.
            advice = " If a golden unit passes `station check`, suspect this unit." * isinstance(
                error, CalibrationError
            )
            raise StationFault(f"Station fault in the step {name!r}. {error}{advice}") from error
        self._times.append(StepTime(name, time.perf_counter() - began, self._resumed))

    def result(self) -> Result:
        return Result(
            serial=self._serial,
            measurements=self._measurements,
            time=datetime.now(UTC),
            simulated=self._simulated,
            recipe=self._recipe,
            versions=self._versions,
            steps=tuple(self._times),
            retakes=tuple(self._bench.retakes),
            captures=self._folder,
            calibration=self._calibration,
            sign=self._sign,
            worst_spot=self._worst_spot,
        )

    def _dark_step(self) -> None:
        with self._bench as bench:
            self._dark = take_dark(bench)
        self._folder = run_folder(self._root, self._serial, self._conditions, self._dark, self._resume)

    def _ladder_step(self) -> None:
        self._ladder = self._kept(Ladder, lambda bench: take_ladder(bench, self._dark))

    def _spots_step(self) -> None:
        dark, ladder = self._dark, self._ladder
        self._spots = self._kept(
            Spots, lambda bench: take_spots(bench, dark, ladder, measure_beam(bench, dark, ladder))
        )

    def _wall_step(self) -> None:
        self._wall = self._kept(Wall, lambda bench: take_wall(bench, self._lens, self._ladder))

    # The next two are never resumed, so that a calibration is verified on the unit as it is now.
    def _spares_step(self) -> None:
        places = spare_places(self._recipe.verify.spares_per_side)
        with self._bench as bench:
            self._spares = take_spots(bench, self._dark, self._ladder, self._spots.beam_profile, places)
        self._spares.save(self._folder / "spares.npz")

    def _sign_step(self) -> None:
        self._report("Capturing the sign", 0.0)
        with self._bench as bench:
            frame = take_sign(bench, self._recipe.verify, self._lens, self._ladder)
        self._frame = dataclasses.replace(frame, serial=self._serial)
        save_frame(self._frame, self._folder / "sign.npz")

    def _fit_step(self) -> None:
        self._calibration = calibrate(
            self._spots, self._ladder, self._wall, serial=self._serial, lens=self._lens, progress=self._report
        )

    def _verify_step(self) -> None:
        self._report("Verifying", 0.0)
        self._sign = judge_sign(self._frame, self._calibration, self._lens, self._recipe.verify)
        self._measurements, self._worst_spot = measure(
            self._calibration, self._dark, self._spots, self._spares, self._sign, self._recipe
        )

    def _kept(self, kind: type[Kind], take: Callable[[Bench], Kind]) -> Kind:
        """The capture that an interrupted run left, or a new one."""
        if (path := self._folder / f"{kind.kind}.npz").exists():
            try:
                kept, self._resumed = kind.load(path), True
            except CalibrationError as error:
                self._bench.note_retake(f"the {kind.kind}", str(error))
            else:
                logger.info("Resuming with %s", path)
                return kept
        with self._bench as bench:
            taken = take(bench)
        taken.save(path)
        return taken

    def _report(self, what: str, share: float) -> None:
        if self._progress:
            self._progress(what, (len(self._times) + share) / len(STEPS))


def spare_places(side: int) -> list[Pixel]:
    """The middles of a grid's cells. With one fewer a side than the fitted spots, they lie furthest from those."""
    middles = [(index + 0.5) / side for index in range(side)]
    return [(int(ROWS * down), int(COLS * across)) for down in middles for across in middles]
