"""Things that happen at set times. No thread runs them: they catch up whenever anyone looks at the module."""

import math
import threading
from collections.abc import Callable, Hashable

from ads6311_drivers.clock import Clock


class Timers:
    """`with timers:` holds the module's state still, after running all that is due, each at its own time."""

    def __init__(self, clock: Clock) -> None:
        self.now_ns = clock.monotonic_ns()
        self._clock = clock
        self._lock = threading.RLock()
        self._depth = 0
        self._pending: dict[Hashable, tuple[int, Callable[[], object]]] = {}
        self._earliest_ns = math.inf  # may be too early, never too late

    def set(self, name: Hashable, after_s: float, action: Callable[[], object]) -> None:
        """Takes the place of any timer of that name."""
        due_ns = self.after(after_s)
        self._pending[name] = due_ns, action
        self._earliest_ns = min(self._earliest_ns, due_ns)

    def cancel(self, name: Hashable) -> None:
        self._pending.pop(name, None)

    def after(self, duration_s: float) -> int:
        return self.now_ns + round(duration_s * 1e9)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1
        try:
            if self._depth == 1:
                self._catch_up()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        self._lock.release()

    def _catch_up(self) -> None:
        now_ns = self._clock.monotonic_ns()
        while self._pending and self._earliest_ns <= now_ns:
            name = min(self._pending, key=lambda name: self._pending[name][0])
            self._earliest_ns = due_ns = self._pending[name][0]
            if due_ns <= now_ns:
                self.now_ns = due_ns
                self._pending.pop(name)[1]()
        self.now_ns = now_ns
