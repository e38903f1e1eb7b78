"""A simulated module, wired to this host as a real one would be on a bench."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ads6311_drivers.links.config import ByteStreamConfig, SerialUartConfig, UsbIssConfig
from ads6311_drivers.spec.mcu_registers import HostBus
from ads6311_sim.bridges.grabber import Grabber
from ads6311_sim.bridges.serial_ports import UartPort, UsbIssPort
from ads6311_sim.module import VirtualModule


class Bench:
    """Inside `with`, any process of this user can open `control`, `data` and `uart`, which are link configs.

    The MCU is behind one USB-ISS. If it is on SPI, the chip's I2C bus is behind a second.
    """

    def __init__(self, module: VirtualModule) -> None:
        self.module = module

    def __enter__(self) -> Self:
        module, spi = self.module, self.module.mcu.board.bus is HostBus.SPI
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ads6311-simulated-")))
            port = stack.enter_context(UsbIssPort(module, folder / "control", spi=spi)).path
            chip_port = str(stack.enter_context(UsbIssPort(module, folder / "chip", spi=False)).path) if spi else None
            self.control = UsbIssConfig(port=str(port), mcu_bus="spi" if spi else "i2c", chip_port=chip_port)
            self.uart = SerialUartConfig(port=str(stack.enter_context(UartPort(module, folder / "uart")).path))
            self.data = ByteStreamConfig(path=str(stack.enter_context(Grabber(module, folder / "data")).path))
            self._bridges = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bridges.close()
