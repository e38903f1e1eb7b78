"""What the MCU prints on its UART: IMU samples, news of faults, and its log."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable

from ads6311_core.errors import DeviceError
from ads6311_drivers.control.bus import Slot
from ads6311_drivers.links import FaultLine, ImuLine, UartLink

MAX_SAMPLES = 4096  # well over a minute at the most that the UART carries

_log = logging.getLogger(__name__)


class Reports:
    """Safety never rests on the UART, so its failure ends no stream."""

    def __init__(self, uart: Slot[UartLink], on_fault: Callable[[], None]) -> None:
        self.uart, self._on_fault = uart, on_fault
        self._samples: deque[ImuLine] = deque(maxlen=MAX_SAMPLES)

    def listen(self, timeout_s: float) -> bool:
        """Take in one line, if it comes in time."""
        with contextlib.suppress(DeviceError):
            if self.uart.failure:
                self.uart.mend()
            line = self.uart.use(lambda link: link.read(timeout_s))
            if isinstance(line, ImuLine):
                self._samples.append(line)
            elif isinstance(line, FaultLine):
                self._on_fault()
            elif line:
                _log.debug("MCU: %s", line.text)
            return line is not None
        return False

    def take_samples(self) -> list[ImuLine]:
        if not self._samples and (failure := self.uart.failure):
            raise DeviceError(f"No IMU samples can come. {failure}")
        return [self._samples.popleft() for _ in range(len(self._samples))]
