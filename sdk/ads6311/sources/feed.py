"""One run of frames, taken by a loop, an `async for` or a callback."""

import contextlib
import logging
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

_log = logging.getLogger(__name__)


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each made on a thread while the one before is used. Not for a sensor, whose stop cannot wait."""
    with contextlib.closing(items), ThreadPoolExecutor(1, "ads6311-ahead") as worker:
        item = next(items, None)  # here, where Ctrl-C can reach it: kernels may have to compile
        while item is not None:
            coming = worker.submit(next, items, None)
            yield item
            item = coming.result()


class Subscription:
    """Calls back on a thread of its own, a frame at a time, until it is stopped, the frames end or anything raises."""

    def __init__(self, items: Generator[Item, None, None], callback: Callable[[Item], object]) -> None:
        self._stopping, self._ended = threading.Event(), threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(items, callback), name="ads6311-callback", daemon=True)

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether it ended in this time. Raises what ended it, be that the source's error or the callback's."""
        ended = self._ended.wait(timeout_s)
        if ended and self._error:
            raise self._error
        return ended

    def stop(self) -> None:
        """Afterwards no callback runs, and the laser is off. The callback may call it too, and is then the last."""
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._ended.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if kind is None:
            self.wait(0)

    def _run(self, items: Generator[Item, None, None], callback: Callable[[Item], object]) -> None:
        try:
            with contextlib.closing(items):
                for item in items:
                    if not self._stopping.is_set():
                        callback(item)
                    if self._stopping.is_set():
                        break
        except Exception as error:
            self._error = error
            _log.exception("The callbacks have stopped.")
        finally:
            self._ended.set()


class Feed(Generator[Item, None, None]):
    """A generator that also serves `async for` and `subscribe`. However it is left, the source comes to rest."""

    def __init__(self, items: Generator[Item, None, None], subscriptions: list[Subscription]) -> None:
        self._items, self._subscriptions = items, subscriptions

    def subscribe(self, callback: Callable[[Item], object]) -> Subscription:
        """Closing the source stops it."""
        subscription = Subscription(self._items, callback)
        self._subscriptions[:] = [*(each for each in self._subscriptions if each.running), subscription]
        subscription._thread.start()
        return subscription

    async def __aiter__(self) -> AsyncGenerator[Item, None]:
        """Frames are read and de-glared on a thread, so that the event loop stays free."""
        import asyncio

        worker = ThreadPoolExecutor(1, "ads6311-async")
        try:
            while (item := await asyncio.wrap_future(worker.submit(next, self._items, None))) is not None:
                yield item
        finally:
            closed = worker.submit(self._items.close)  # after the read in hand, if this was cancelled during one
            worker.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closed))

    def send(self, value: None) -> Item:
        return next(self._items)

    def throw(self, *error: Any) -> Item:
        return self._items.throw(*error)

    def close(self) -> None:
        self._items.close()
