"""A simulated module as a source, driven by the ordinary driver."""

import dataclasses
import hashlib
import math
from pathlib import Path

import ads6311.calibration
import ads6311_core
import ads6311_drivers
import ads6311_sim
from ads6311.calibration import Calibration, Lens
from ads6311.dsp.depth import DepthFrame
from ads6311.sources.base import Progress
from ads6311.sources.cache import cached_calibration
from ads6311.sources.sensor import Sensor
from ads6311_core.files import FilePath
from ads6311_core.geometry import MAX_BINS, RANGE_M_PER_NS
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.model import Settings
from ads6311_sim import SimulatedFixture, Truth, Unit
from ads6311_sim.address import Address
from ads6311_sim.scene.world import Subject
from ads6311_sim.truth import truth_of

_POWER_UP_FAULTS = ("stuck-supplies",)
_MOST_POWER_AT_USUAL_WALL = 4.5  # 1.25 photons a shot, which leaves enough SPADs armed to time the whole pulse


class SimulatedSensor(Sensor):
    """A private module on virtual time: it drops nothing, and repeats exactly."""

    def __init__(
        self,
        scene: FilePath | Subject | Address = "stop-sign",
        unit: int | Unit | None = None,
        settings: Settings | None = None,
    ) -> None:
        """`scene` may be an address, `sim://SCENE?unit=N&model=kit&mode=M`, whose mode wins over `settings`."""
        asked = Address.of(scene, unit)
        settings = asked.settings(settings)
        # The rest are meant for the stream, so their time counts from when the sensor is ready.
        early = tuple(trouble for trouble in asked.troubles if trouble.name in _POWER_UP_FAULTS)
        module = dataclasses.replace(asked, troubles=early).build(xclk_mhz=settings.xclk_mhz)
        self.unit, self.module, self.lens = asked.unit, module, Lens(**module.lens)
        self._on_bench = Address(unit=asked.unit, model=asked.model, lines=asked.lines)  # sound, at room temperature
        super().__init__(module.open_device(settings), settings)
        for trouble in asked.troubles:
            if trouble not in early:
                module.inject(*trouble)

    def truth(self, frame: Frame | DepthFrame | None = None) -> Truth:
        """What each pixel really sees, or saw when that frame was taken."""
        return self.module.truth() if frame is None else truth_of(self.module, frame)

    def find_calibration(self, progress: Progress | None = None) -> Calibration:
        """Fitted once for each unit, clock and pulse width, as a real unit's would be, and then kept in the cache."""
        settings = self.settings
        bench = Settings(
            system_clock_mhz=settings.system_clock_mhz,
            xclk_mhz=settings.xclk_mhz,
            wide_bins=settings.wide_bins,
            pulse_width_ns=settings.sampling.pulse_width_ns or settings.pulse_width_ns,
            laser_period_ns=max(Settings().laser_period_ns, math.ceil(MAX_BINS * settings.bin_ns)),
        )
        if isinstance(self.unit, Unit):  # it shares its serial with the drawn unit that it was made from
            return self._calibrate_twin(bench, progress)
        packages = (ads6311_core, ads6311_drivers, ads6311_sim, ads6311.calibration)
        code = [path.read_bytes() for package in packages for path in sorted(Path(package.__path__[0]).rglob("*.py"))]
        key = hashlib.sha256(repr((ads6311.__version__, code, bench, self._on_bench)).encode()).hexdigest()[:16]
        return cached_calibration(f"{self.serial}-{key}", lambda: self._calibrate_twin(bench, progress), progress)

    def _calibrate_twin(self, settings: Settings, progress: Progress | None) -> Calibration:
        """A twin goes on the bench, so that this module's scene, clock and noise do not depend on the cache."""
        from ads6311.calibration.capture import Recipe, capture
        from ads6311.calibration.fit import calibrate

        # A longer pulse and wider bins draw the near-range peak out, and the wall must stay behind it.
        usual = Settings()
        longer_ns = max(settings.pulse_width_ns - usual.pulse_width_ns, 0) + 3 * max(settings.bin_ns - usual.bin_ns, 0)
        with SimulatedSensor(self._on_bench, settings=settings) as twin:
            wall_m = Recipe().wall_m * _farther(twin.module.unit) + RANGE_M_PER_NS * longer_ns
            lens, recipe = Lens(**twin.module.lens), Recipe(wall_m=round(wall_m, 1))
            taken = capture(twin.device, SimulatedFixture(twin.module), lens, progress, recipe=recipe)
        return calibrate(taken.spots, taken.ladder, taken.wall, serial=twin.module.serial, lens=lens, progress=progress)


def _farther(unit: Unit) -> float:
    """How much farther off the wall must stand for a strong laser: ten times the light needs half as far again."""
    return max(math.sqrt(unit.laser_power / _MOST_POWER_AT_USUAL_WALL), 1.0)
