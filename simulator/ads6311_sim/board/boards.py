"""How the vendor's five boards differ."""

from dataclasses import dataclass

from ads6311_drivers.spec.mcu_registers import BOARDS as NAMES
from ads6311_drivers.spec.mcu_registers import HostBus


@dataclass(frozen=True)
class Board:
    """Voltages are in the registers' steps of 10 mV."""

    hardware_version: int
    bus: HostBus = HostBus.SPI
    variant: int = 2
    """1 senses the laser's current. 2 has a weak laser supply instead."""
    boot_pvdd: int = 900
    max_weak_pvdd: int = 1760
    vop_span: tuple[int, int] = (1620, 2550)
    has_imu: bool = False
    monitors_receiver: bool = False
    always_powered: bool = False

    @property
    def boot_vop(self) -> int:
        return -2000 if self.variant == 1 else -1700


BOARDS = {
    NAMES[board.hardware_version]: board
    for board in (
        Board(0x3000, variant=1, boot_pvdd=2000, monitors_receiver=True),
        Board(0x4000, boot_pvdd=2000),
        Board(0x4004, has_imu=True),
        Board(0x4100, HostBus.I2C, always_powered=True),
        Board(0x4200, max_weak_pvdd=1569),
    )
}
