"""A whole simulated module: what a `Device` is connected to."""

import dataclasses
from numbers import Integral

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_core.model import choices
from ads6311_drivers.device import Device, Openers
from ads6311_drivers.links import Tap
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec.wire import WireFormat
from ads6311_sim import defects
from ads6311_sim.board.boards import BOARDS
from ads6311_sim.board.faults import FAULTS, Faults
from ads6311_sim.board.mcu import VirtualMcu
from ads6311_sim.board.timers import Timers
from ads6311_sim.bridges.links import VirtualControl, VirtualData, VirtualUart
from ads6311_sim.bridges.ports import ChipPort, I2cPort, SpiPort
from ads6311_sim.chip.virtual import VirtualChip
from ads6311_sim.clock import RealTimeClock, VirtualClock
from ads6311_sim.optics.heat import at_temperature
from ads6311_sim.optics.stage import Optics
from ads6311_sim.optics.unit import Unit
from ads6311_sim.places import Place
from ads6311_sim.scene.world import Subject
from ads6311_sim.scene_file import find_scene
from ads6311_sim.truth import Truth, find_truth

TROUBLES = (*defects.DEFECTS, *FAULTS)
MOST_UNITS = 2**63
MOST_DIRT = 10.0  # by then the window scatters more light than it passes
# What the simulated module's maker states. They say nothing about any real laser.
_LIMITS = {
    "pvdd_v": 20.0,
    "vop_v": -22.0,
    "max_pvdd_v": 24.0,
    "max_vop_v": 25.0,
    "max_exposure_us": 4000,
    "max_duty_cycle": 0.05,
    "max_temperature_c": 70.0,
}


def find_unit(unit: int | Unit, model: str | None = None) -> Unit:
    """The unit of that number and model. A unit itself is passed through."""
    if not isinstance(unit, Unit):
        if not (isinstance(unit, Integral) and 0 <= unit < MOST_UNITS):
            raise InputError(f"There is no simulated unit {unit!r}. Use a number from 0 to {MOST_UNITS - 1}.")
        return Unit.draw(unit, "ideal" if model is None else model)
    if model not in (None, unit.model):
        raise InputError(f"model={model} chooses how a unit is drawn, and this one is given ready-made. Leave it out.")
    return unit


class VirtualModule:
    """A chip, laser, lens and MCU before a scene, on a clock of their own.

    `unit` is a number, which draws the same unit each time, or a `Unit`. `dirt` adds glare that a calibration of the
    clean unit does not know. `xclk_mhz` is the board's reference clock. `threads` (default: one a core) changes no
    result. `clock=RealTimeClock()` runs it in real time. `board` is a key of `BOARDS`. `model` is "ideal" or "kit", for
    a unit that is drawn. `lines` take the place of its laser lines. `temperature_c` is the module's own: by default a
    random place's, or else the bench's.

    `control`, `data` and `uart` are its links, and `spi` and `i2c` its pins. `mcu` and `chip` let a test look inside.
    """

    def __init__(
        self,
        scene: FilePath | Subject = "stop-sign",
        unit: int | Unit = 0,
        *,
        dirt: float = 0.0,
        xclk_mhz: float = 24,
        threads: int | None = None,
        clock: VirtualClock | None = None,
        board: str = "Demo4v3",
        serial: str | None = None,
        model: str | None = None,
        lines: LaserLines | None = None,
        temperature_c: float | None = None,
    ) -> None:
        if board not in BOARDS:
            raise InputError(f"There is no simulated board {board!r}. Use one of: {', '.join(BOARDS)}.")
        unit, subject = find_unit(unit, model), find_scene(scene)
        if lines:
            unit = dataclasses.replace(unit, lines=None if lines == LaserLines.level() else lines)
        if temperature_c is None and isinstance(subject, Place):
            temperature_c = subject.temperature_c
        if temperature_c is not None:
            unit = at_temperature(unit, temperature_c)
        if not 0 <= dirt <= MOST_DIRT:
            raise InputError(f"dirt={dirt} is out of range. Use 0 (clean) to {MOST_DIRT:g}; 1 is a dirty window.")
        if dirt:
            unit = dataclasses.replace(unit, halo=unit.halo.with_dirt(dirt))
        self.clock = clock = clock or VirtualClock()
        self.serial, self.limits = serial or unit.serial, dict(_LIMITS)
        self.mcu = VirtualMcu(
            Timers(clock),
            BOARDS[board],
            bench_supply=not isinstance(clock, RealTimeClock),
            seed=unit.seed,
            held_c=temperature_c,
        )
        self.faults = faults = Faults(self.mcu, unit.seed)
        self._chip = VirtualChip(Optics(unit, subject), self.mcu, clock, xclk_mhz, threads)
        self.chip = chip = ChipPort(self._chip, faults)
        self.spi, self.i2c = SpiPort(faults), I2cPort(chip, faults)
        self.control = VirtualControl(chip, self.spi, self.i2c, faults, clock)
        self.data = VirtualData(chip, faults, clock)
        self.uart = VirtualUart(faults, clock)
        self.scene_set_ns = 0
        """When the scene was last changed."""

    def open_device(self, settings: Settings | None = None, *, tap: Tap | None = None) -> Device:
        """The ordinary driver, with this module's links, limits and laser lines. Nothing is powered yet."""
        tap = tap or Tap()
        control, data = tap.control(self.control), tap.data(self.data)
        reopen = Openers(lambda: control, lambda: data, lambda: self.uart)
        device = Device(
            control, data, self.clock, self.serial, limits=self.limits, settings=settings, uart=self.uart, reopen=reopen
        )
        device.follow(self.unit.lines)
        return device

    def inject(self, name: str, after_s: float = 0, **options: object) -> None:
        """Make a defect or a fault set in, this long from now on the module's clock. Only faults have options."""
        if name in FAULTS:
            self.faults.inject(name, after_s, **options)
        elif name not in TROUBLES:
            raise InputError(f"There is no defect or fault {name!r}. {choices(name, TROUBLES)}")
        elif options:
            raise InputError(f"The defect {name} takes no options. Leave out {', '.join(options)}.")
        else:
            defects.apply(self, name, after_s)

    @property
    def unit(self) -> Unit:
        """The true parameters, for judging a calibration."""
        return self._chip.optics.unit

    @property
    def lens(self) -> dict[str, float]:
        """OpenCV coefficients, as the module's maker would supply them."""
        return {name: float(value) for name, value in dataclasses.asdict(self.unit.lens).items()}

    @property
    def scene(self) -> Subject:
        """What it looks at. A new one, or a built-in name, takes effect from the next zone."""
        return self._chip.optics.subject

    @scene.setter
    def scene(self, scene: FilePath | Subject) -> None:
        if (subject := find_scene(scene)) != self.scene:
            self._chip.optics, self.scene_set_ns = Optics(self.unit, subject), self.clock.monotonic_ns()

    @property
    def laser_gate_open(self) -> bool:
        """The MCU's register cannot tell: it reads 0 after a reset, when the gate is open."""
        return self.mcu.gate_open

    @property
    def wire(self) -> WireFormat | None:
        """The packets that the chip's registers ask for. None before it has been configured."""
        program = self._chip.lit_program()
        return program.wire if program else None

    def truth(self) -> Truth:
        """The ground truth of the scene. Its counts follow the chip's registers, and are 0 until those are set."""
        return find_truth(self._chip.optics, self._chip.lit_program())
