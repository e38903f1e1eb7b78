"""Turns the errors of the system, and of pyserial, pyusb and periphery, into ours."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import AccessError, NoAnswerError, UnpluggedError

_GONE = {errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.ESHUTDOWN, errno.ECONNREFUSED, errno.ECONNRESET}
_BUS_FAULTS = {"ENXIO", "EREMOTEIO", "EIO", "ETIMEDOUT", "EAGAIN", "EBADMSG", "EPROTO"}  # not every system has them all


@contextmanager
def translated(name: str, action: str, *, unplugs: bool = False) -> Iterator[None]:
    """`unplugs` is for libraries that hide the error's number: any failure then means that the device has gone."""
    try:
        yield
    except NotImplementedError as error:  # pyusb's word for a device that libusb may not drive
        raise DeviceError(f"Cannot {action} {name}: {error}. On Windows, give it the WinUSB driver.") from error
    except OSError as error:
        reason = f"Cannot {action} {name}: {os.strerror(error.errno) if error.errno else error}."
        if unplugs or error.errno in _GONE:
            raise UnpluggedError(f"{reason} Check that it is plugged in; `ads6311 list` shows what is.") from error
        if error.errno in (errno.EACCES, errno.EPERM):
            raise AccessError(f"{reason} `ads6311 doctor` prints the udev rule that grants access.") from error
        if error.errno == errno.EBUSY:
            raise DeviceError(f"{reason} Close the other program that uses it.") from error
        raise DeviceError(f"{reason} Check that the rig file names the right device for this link.") from error


@contextmanager
def bus_fault(name: str) -> Iterator[None]:
    """For use inside `translated`: tells a transfer that failed from a bus that has gone."""
    try:
        yield
    except OSError as error:
        if errno.errorcode.get(error.errno or 0) not in _BUS_FAULTS:
            raise
        raise NoAnswerError(f"A transfer to {name} failed: {os.strerror(error.errno or 0)}.") from error


def closed(name: str) -> DeviceError:
    return DeviceError(f"The link to {name} is closed. Open it again.")
