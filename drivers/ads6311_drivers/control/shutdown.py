"""Turns every laser off when the process is signalled or exits, and then lets the application have the signal."""

import atexit
import contextlib
import faulthandler
import logging
import os
import signal
import threading
import weakref
from types import FrameType
from typing import Any, Protocol

from ads6311_core.errors import Error

SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name))

_log = logging.getLogger(__name__)


class Guarded(Protocol):
    def interrupt(self) -> None:
        """Turn the laser off and have the stream end. It may wait for the control bus, but for nothing else."""

    def power_down(self) -> None:
        """Likewise for the supplies."""

    def close(self) -> None: ...


class _Undisturbed(threading.local):
    """Holds signals back during a transfer. Their handlers run on the main thread, and would cut it in two."""

    def __init__(self) -> None:
        self.depth = 0
        self.held_back: list[int] = []

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        while self.held_back and not self.depth:
            _handlers[self.held_back[0]].handle(self.held_back.pop(0), None)


class _Handler:
    """Each keeps its own predecessor, so that an application's handler may chain to ours and ours to it."""

    def __init__(self, previous: Any) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if undisturbed.depth:
            _handlers[number] = self
            undisturbed.held_back.append(number)
        else:
            self.handle(number, frame)

    def handle(self, number: int, frame: FrameType | None) -> None:
        with undisturbed:
            _make_safe(dying=not callable(self.previous))
        if callable(self.previous):
            self.previous(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


class _Relay:
    """Catches a signal for a thread that is not the main one, which Python does not let set a handler.

    `faulthandler` can be set from any thread, and writes to a file when the signal comes. A thread waits on that file,
    turns the lasers off, puts the earlier handler back and sends the signal again.
    """

    def __init__(self, number: int) -> None:
        self._number, self._previous = number, signal.getsignal(number)
        self._reader, self._writer = os.pipe()
        faulthandler.register(number, self._writer, all_threads=False)
        threading.Thread(target=self._wait, name="ads6311-signal", daemon=True).start()

    def remove(self) -> None:
        if _relays.pop(self._number, None) is self:
            # Unregistering would overwrite a handler that the application has set since.
            if signal.getsignal(self._number) == self._previous:
                faulthandler.unregister(self._number)
            os.close(self._writer)

    def _wait(self) -> None:
        with open(self._reader, "rb") as pipe:  # noqa: PTH123
            if pipe.read(1):
                _make_safe(dying=not callable(self._previous))
                self.remove()
                os.kill(os.getpid(), self._number)


undisturbed = _Undisturbed()
_guarded: weakref.WeakSet[Guarded] = weakref.WeakSet()
_handlers: dict[int, _Handler] = {}
_relays: dict[int, _Relay] = {}
_lock = threading.RLock()


def guard(device: Guarded) -> None:
    """Call this again before each stream, as the application may have set a handler of its own since."""
    with _lock:
        _guarded.add(device)
        atexit.unregister(_close_all)
        atexit.register(_close_all)  # the last to be registered is the first to run
        for number in SIGNALS:
            previous = signal.getsignal(number)
            # A signal that is ignored ends nothing. None is a handler from C, which Python could not call afterwards.
            if isinstance(previous, _Handler) or previous in (signal.SIG_IGN, None) or number in _relays:
                continue
            if threading.current_thread() is threading.main_thread():
                signal.signal(number, _Handler(previous))
            elif hasattr(faulthandler, "register"):
                _relays[number] = _Relay(number)


def release(device: Guarded) -> None:
    """With the last device, the application gets its handlers back."""
    with _lock:
        _guarded.discard(device)
        if _guarded:
            return
        for relay in list(_relays.values()):
            relay.remove()
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if isinstance(handler := signal.getsignal(number), _Handler):
                    signal.signal(number, handler.previous)


def _devices() -> list[Guarded]:
    while True:
        # The lock cannot be taken in a handler, so another thread may open a device meanwhile.
        with contextlib.suppress(RuntimeError):
            return list(_guarded)


def _make_safe(*, dying: bool) -> None:
    devices = _devices()
    steps = [device.interrupt for device in devices] + [device.power_down for device in devices if dying]
    for step in steps:
        try:
            step()
        except Error as error:
            _log.error("%s", error)


def _close_all() -> None:
    _make_safe(dying=True)
    for device in _devices():
        with contextlib.suppress(Error):
            device.close()


def _forget_in_child() -> None:
    """The modules stay the parent's. A child that turned their lasers off would also garble the parent's bus."""
    global _lock
    _lock = threading.RLock()
    _guarded.clear()
    for relay in list(_relays.values()):
        relay.remove()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
