"""What a test's markers ask for, set up on the simulator or on a bench."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ads6311.sources.rig import RigSensor
from ads6311.sources.sensor import Sensor
from ads6311.sources.simulated import SimulatedSensor
from ads6311.twin import Twin
from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Settings
from ads6311_sim import Truth, Unit, VirtualModule
from ads6311_sim.address import Address
from ads6311_sim.scene.lens import Lens
from ads6311_sim.scene_file import find_scene
from ads6311_sim.truth import truth_of

if TYPE_CHECKING:
    from ads6311_sim.scene.world import Subject


@dataclasses.dataclass(frozen=True)
class Stage:
    """An address, and changes to the settings."""

    address: Address = dataclasses.field(default_factory=Address)
    described: bool = False
    """Whether the test or the command line names a scene."""
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, scene: FilePath | Subject, unit: int | None = None) -> Self:
        """From the arguments of `ads6311_scene`. A file's path starts at `folder`."""
        address = Address.of(scene, unit)
        scene = address.scene
        if isinstance(scene, str | os.PathLike) and Path(scene).suffix:
            scene = (folder / Path(scene).expanduser()).resolve()
        changes = {} if address.mode is None else {"mode": address.mode}
        return cls(dataclasses.replace(address, scene=scene, mode=None), True, changes)

    def check_scene(self) -> None:
        find_scene(self.address.scene)

    def with_settings(self, **changes: Any) -> Self:
        return dataclasses.replace(self, changes={**self.changes, **changes})

    def simulate(self, twin_of: Path | None) -> SimulatedSensor:
        settings = Settings(**self.changes)
        return Twin(twin_of, self.address, settings) if twin_of else SimulatedSensor(self.address, settings=settings)

    def open_rig(self, path: Path) -> Sensor:
        rig = Rig.load(path)
        return RigSensor(rig, rig.settings.replace(**self.changes) if self.changes else None)

    def truth_for(self, sensor: Sensor) -> Callable[..., Truth]:
        if isinstance(sensor, SimulatedSensor):
            return sensor.truth
        survey = functools.cache(functools.partial(self._survey, sensor))
        return lambda depth=None: survey()

    def _survey(self, sensor: Sensor) -> Truth:
        """The scene at its start, through a real unit's lens. Its ranges and labels hold, and it has no counts."""
        if not self.described:
            raise InputError("Nothing says what stands on the bench. Describe it with --ads6311-scene or a marker.")
        calibration = sensor.find_calibration()
        lens = (calibration.lens if calibration else None) or sensor.lens
        if lens is None:
            raise InputError("The truth on a bench needs the unit's lens coefficients. Name them in the rig file.")
        unit = dataclasses.replace(Unit.draw(0), lens=Lens(**lens.model_dump()))
        return truth_of(VirtualModule(self.address.scene, unit), 0.0)
