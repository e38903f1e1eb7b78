"""Links that can fail and be opened again, and the control bus that the driver's threads share."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from ads6311_core.errors import DeviceError
from ads6311_drivers.control.shutdown import undisturbed
from ads6311_drivers.links import ControlLink, UnpluggedError

CLOSED = "The device is closed. Open it again."
WRITE_ATTEMPTS = 5  # noise may spoil a write or its reading back, but hardly five in a row


class _Closable(Protocol):
    def close(self) -> None: ...


Link = TypeVar("Link", bound=_Closable)
Result = TypeVar("Result")


class Slot(Generic[Link]):
    """Holds a link, and remembers that it failed."""

    def __init__(self, link: Link | None, reopen: Callable[[], Link] | None) -> None:
        self._link: Link | None = link
        self._reopen = reopen
        self.failure: DeviceError | None = None

    @property
    def reopens(self) -> bool:
        return self._reopen is not None

    @property
    def ready(self) -> bool:
        return self._link is not None and self.failure is None

    def use(self, action: Callable[[Link], Result]) -> Result:
        if (link := self._link) is None:
            raise UnpluggedError(str(self.failure)) if self.failure else DeviceError(CLOSED)
        try:
            return action(link)
        except DeviceError as error:
            self.failure = type(error)(*error.args)  # without the traceback, which would keep frames alive
            raise

    def mend(self) -> None:
        """Open the link again. One that cannot be reopened is just given another try."""
        if reopen := self._reopen:
            with contextlib.suppress(DeviceError):
                self._drop()
            try:
                self._link = reopen()
            except DeviceError as error:
                self.failure = type(error)(*error.args)
                raise
        self.failure = None

    def close(self) -> None:
        self._reopen = self.failure = None
        self._drop()

    def _drop(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            link.close()


class Bus(Slot[ControlLink]):
    """`with bus:` keeps other threads and signal handlers off it."""

    def __init__(self, link: ControlLink, reopen: Callable[[], ControlLink] | None) -> None:
        super().__init__(link, reopen)
        self._lock = threading.RLock()
        self.answered_s = 0.0
        """When the link last did as it was told, by `time.monotonic`."""

    def __enter__(self) -> None:
        undisturbed.__enter__()
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()
        undisturbed.__exit__()

    def use(self, action: Callable[[ControlLink], Result]) -> Result:
        with self:
            result = super().use(action)
            self.answered_s = time.monotonic()
            return result

    def write_checked(
        self, name: str, write: Callable[[ControlLink], None], took: Callable[[ControlLink], bool]
    ) -> None:
        """Write until the value reads back, as nothing on the bus acknowledges it."""

        with self:
            for _ in range(WRITE_ATTEMPTS):
                self.use(write)
                if self.use(took):
                    return
            self.fail(name)

    def fail(self, name: str) -> NoReturn:
        message = f"{name} did not read back as it was written, {WRITE_ATTEMPTS} times. Check the wiring."
        self.failure = DeviceError(message)
        raise DeviceError(message)
