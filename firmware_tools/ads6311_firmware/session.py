"""What updates and backups share: the MCU's registers, waiting for it, and making the laser safe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from ads6311_core.errors import DeviceError
from ads6311_drivers.clock import Clock
from ads6311_drivers.control.bus import Bus
from ads6311_drivers.control.mcu import Mcu
from ads6311_drivers.links import ControlLink, NoAnswerError
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import BootOptions, Register, SupplyState
from ads6311_firmware.image import ALWAYS_POWERED

# Erase and reset times are not public. This is twice the longest wait that is, and many times what such flash needs.
PATIENCE_S = 10.0
FIRST_PAUSE_S, LAST_PAUSE_S = 100e-6, 0.05

Progress = Callable[[str, float], None]
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Status:
    running: Literal["application", "bootloader"]
    firmware_version: str | None = None
    """Of whichever runs. None if that is the bootloader, and it is reached over the UART."""
    hardware_version: str | None = None
    """None in the bootloader, which reports 3.0.0 on every board."""
    board: str | None = None
    boot_options: tuple[str, ...] = ()
    """Those of the four that the MCU reports by name."""


class Session:
    def __init__(self, link: ControlLink, clock: Clock) -> None:
        self.link, self.clock, self.bus = link, clock, Bus(link, None)
        self._mcu = Mcu(self.bus, clock, None)
        self.read, self.laser_off = self._mcu.read, self._mcu.laser_off

    def send(self, address: int, value: int) -> None:
        """For a write that must not be repeated, or that does not read back."""
        self.bus.use(lambda link: link.write_mcu(address, value))

    def write(self, address: int, value: int) -> None:
        self.bus.write_checked(
            f"MCU register {address:#04x}",
            lambda link: link.write_mcu(address, value),
            lambda link: link.read_mcu(address) == value,
        )

    def wait(self, what: str, look: Callable[[], Result | None], patience_s: float = PATIENCE_S) -> Result:
        """The first true value that `look` gives. An MCU that resets or erases may give bad replies meanwhile."""
        deadline_ns, pause_s = self.clock.monotonic_ns() + patience_s * 1e9, FIRST_PAUSE_S
        while True:
            late, cause = self.clock.monotonic_ns() > deadline_ns, ""
            try:
                if result := look():
                    return result
            except NoAnswerError as error:
                cause = f" {error}"
            if late:
                raise NoAnswerError(f"The MCU did not {what} within {patience_s:g} s.{cause}")
            self.clock.sleep(pause_s)
            pause_s = min(4 * pause_s, LAST_PAUSE_S)

    def look(self) -> Status | None:
        """None while it changes from one image to the other. Nothing is written."""
        running = self.read(Register.RUNNING_IMAGE)
        if (mcu_type := self.read(Register.MCU_TYPE)) not in mcu.MCU_TYPES or running not in tuple(mcu.Image):
            raise NoAnswerError(f"Its type reads {mcu_type:#06x} and its image {running:#06x}. Check the wiring.")
        if running == mcu.Image.BOOTLOADER:
            return Status(running="bootloader", firmware_version=mcu.version(self.read(Register.FIRMWARE_VERSION)))
        hardware, options = self.read(Register.HARDWARE_VERSION), self.read(Register.BOOT_OPTIONS)
        status = Status(
            running="application",
            firmware_version=mcu.version(self.read(Register.FIRMWARE_VERSION)),
            hardware_version=mcu.version(hardware),
            board=mcu.BOARDS.get(hardware, "unknown"),
            boot_options=tuple(name for name, bit in boot.OPTION_BITS.items() if options & bit),
        )
        leaving = self.read(Register.UPDATE_REQUEST) == mcu.Image.BOOTLOADER
        return None if leaving or self.read(Register.RUNNING_IMAGE) != running else status

    def make_safe(self, status: Status) -> None:
        """The laser, and then the supplies if this board and firmware can switch them."""
        self.laser_off()
        if status.hardware_version == ALWAYS_POWERED or self.read(Register.BOOT_OPTIONS) & BootOptions.NO_POWER_CONTROL:
            return

        def off() -> bool:
            if (state := self.read(Register.SUPPLY_STATE)) in (SupplyState.RISING, SupplyState.ON):
                self.send(Register.SUPPLIES, 0)  # the request may have been lost
            return state in (SupplyState.OFF, SupplyState.UNKNOWN)

        self.send(Register.SUPPLIES, 0)
        self.wait("switch its supplies off", off)


class Setback(DeviceError):
    """The transfer went wrong, and can be started again."""
