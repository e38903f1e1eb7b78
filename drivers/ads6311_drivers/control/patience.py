"""After Ctrl-C, the application is not kept waiting for a control link that does not answer."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from ads6311_drivers.control.bus import Bus

MUTE_S = 0.5  # the link's own retries take seconds

_log = logging.getLogger(__name__)


class Patience:
    """With no bus, it never runs out."""

    def __init__(self, bus: Bus | None) -> None:
        self._bus = bus
        self._interrupted_s = 0.0

    def shorten(self) -> None:
        """A second interrupt gives a link that has been mute since the first no more time."""
        if self._bus and self._bus.answered_s >= self._interrupted_s:
            self._interrupted_s = time.monotonic()

    def restore(self) -> None:
        self._interrupted_s = 0.0

    def run(self, step: Callable[[], None]) -> None:
        """After `shorten`, a step that the link holds up is left to go on behind the application's back."""
        if not (self._bus and self._interrupted_s):
            return step()
        done: Future[None] = Future()

        def work() -> None:
            try:
                step()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        try:
            threading.Thread(target=work, name="ads6311-stopping", daemon=True).start()
        except RuntimeError:  # some versions of Python start no thread while they exit
            work()
        while not wait([done], MUTE_S / 20).done:
            if time.monotonic() > max(self._interrupted_s, self._bus.answered_s) + MUTE_S:
                return _log.warning(
                    "The control link does not answer. If the laser is on, the heartbeat will end that."
                )
        return done.result()
