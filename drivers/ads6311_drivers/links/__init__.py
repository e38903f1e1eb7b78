"""The interfaces between the driver and a module, real or simulated. A link that fails raises DeviceError."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import DeviceError
from ads6311_drivers.spec.wire import WireFormat


class UnpluggedError(DeviceError):
    """The link's device is not there, or has gone. Close the link, and open it again once the device is back."""


class AccessError(DeviceError):
    """The user may not open the link's device."""


class NoAnswerError(DeviceError):
    """The link works, but the chip or the MCU behind it gives no valid answer."""


class EndOfStreamError(DeviceError):
    """A data link that reads a file has come to its end."""


class ControlLink(Protocol):
    """The registers of the chip (8 bits each) and of the module's MCU (16 bits each, unsigned).

    Any thread may call it. An MCU read is checked, and tried again if need be. A write is not read back.
    """

    @property
    def feeds_heartbeat(self) -> bool:
        """Whether its MCU commands keep the laser on. Those of the UART do not."""

    def read_chip(self, address: int) -> int: ...

    def read_chip_block(self, address: int, size: int) -> bytes:
        """Read consecutive bytes, such as the ROI memory."""

    def write_chip(self, address: int, value: int) -> None: ...

    def write_chip_block(self, address: int, data: bytes) -> None:
        """Write consecutive bytes, such as the ROI memory."""

    def read_mcu(self, address: int) -> int: ...

    def write_mcu(self, address: int, value: int) -> None: ...

    def close(self) -> None: ...


class Stream(Enum):
    """Which of the chip's packets a chunk holds."""

    WIRE = auto()
    """The payloads of all packets in wire order, with no headers or padding, cut anywhere."""
    VC0 = auto()
    """One CSI-2 frame of a virtual channel's RAW12 lines, as a V4L2 node gives it."""
    VC1 = auto()
    INFO0 = auto()
    """One CSI-2 frame of a virtual channel's packets of type 0x30."""
    INFO1 = auto()


@dataclass(frozen=True)
class Chunk:
    """Bytes from the chip. They need stay valid only until the link's next read."""

    data: bytes | bytearray | memoryview | NDArray[np.uint8]
    time_ns: int = 0
    """When the last byte arrived, on the device's clock; 0 if unknown."""
    stream: Stream = Stream.WIRE
    aligned: bool = False
    """WIRE only: the link knows that a roll begins at the first byte. This saves the roll that follows a loss."""
    stride: int = 0
    """Not WIRE: bytes from the start of one line to the next; 0 if lines are not padded."""
    sequence: int = 0
    """Not WIRE: the number of the CSI-2 frame, the same on each stream. Needed only beside INFO streams."""


class DataLink(Protocol):
    """The chip's CSI-2 output. A link gives either WIRE chunks or those of the separate streams."""

    def start(self, wire: WireFormat) -> None:
        """Get ready for packets of these sizes, and forget any of an earlier stream. The chip starts afterwards."""

    def read(self, timeout_s: float) -> Chunk | None:
        """The next chunk, or None if nothing came in time."""

    def stop(self) -> None: ...

    def close(self) -> None: ...


class Tap:
    """Stands between a device and its links, as a log of their traffic does. This one leaves them as they are."""

    def control(self, link: ControlLink) -> ControlLink:
        return link

    def data(self, link: DataLink) -> DataLink:
        return link


@dataclass(frozen=True)
class ImuLine:
    """A sample of the board's IMU, in the IMU's own axes."""

    time_ns: int
    """When the MCU began to send the line, on the link's clock."""
    mcu_time_ms: int
    acceleration_m_s2: tuple[float, float, float]
    rotation_deg_s: tuple[float, float, float]


@dataclass(frozen=True)
class FaultLine:
    time_ns: int
    errors: int
    """The MCU's ERRORS register."""


@dataclass(frozen=True)
class LogLine:
    """Any other text, such as a report whose checksum is wrong."""

    time_ns: int
    text: str


class UartLink(Protocol):
    """What the MCU prints on its UART."""

    def read(self, timeout_s: float) -> ImuLine | FaultLine | LogLine | None:
        """The next line, or None if none came in time."""

    def close(self) -> None: ...
