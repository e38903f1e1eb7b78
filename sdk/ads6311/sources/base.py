"""What every source of frames can do."""

from __future__ import annotations

import abc
import contextlib
import functools
import os
import time
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Self, TypeVar

from ads6311.sources.counters import Counters, Meter
from ads6311.sources.feed import Feed, Subscription
from ads6311_core.errors import CalibrationError, InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ads6311.calibration import Calibration, LaserLines, Lens
    from ads6311.dsp.deglarer import Deglarer
    from ads6311.dsp.depth import DepthFrame
    from ads6311_drivers.frames import Frame

Item = TypeVar("Item")
Progress = Callable[[str, float], None]
"""Told the name of the present step, and the share of the work that is done."""


class Source(abc.ABC):
    """A sensor or a file. Iterate it for raw frames, or `depth()` for de-glared ones, inside a `with` block."""

    frame_count: int | None = None
    """None for a sensor, which streams until the loop is left."""
    lens: Lens | None = None
    """The lens coefficients, where the source knows them."""
    pose: NDArray[np.float64] | None = None
    """[4, 4]: from the sensor's axes to the product's, in which `points()` then are."""
    closed = False

    @abc.abstractmethod
    def _frames(self) -> Generator[Frame, None, None]:
        """The frames. Closing the generator must leave the source at rest."""

    def find_calibration(self, progress: Progress | None = None) -> Calibration | None:
        """This unit's calibration, where the source can find it."""
        return None

    def follow(self, lines: LaserLines) -> None:  # noqa: B027 (a file's frames are already placed)
        """Read these laser lines from now on. `depth()` does this with those of its calibration."""

    @property
    def counters(self) -> Counters:
        """Frames, drops and latency so far. Any thread may ask."""
        return self._meter.counters

    def __iter__(self) -> Feed[Frame]:
        self._require_open()
        return Feed(self._metered(self._frames, lambda frame: frame), self._subscriptions)

    def __aiter__(self) -> AsyncGenerator[Frame, None]:
        return self.__iter__().__aiter__()

    def subscribe(self, callback: Callable[[Frame], object]) -> Subscription:
        """Call back with each raw frame, on another thread. `depth().subscribe` does so with de-glared ones."""
        return self.__iter__().subscribe(callback)

    def depth(
        self,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        *,
        method: str = "default",
        lens: Lens | str | os.PathLike[str] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Feed[DepthFrame]:
        """De-glare each frame as it arrives. `calibration` and `lens` default to the source's own, and may be files.

        `method="none"` looks for no calibration. `progress` follows the fit, if one has to be made.
        """
        deglare = self.deglarer(calibration, method=method, lens=lens, threads=threads, progress=progress)
        return Feed(self._deglared(deglare), self._subscriptions)

    def deglarer(
        self,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        *,
        method: str = "default",
        lens: Lens | str | os.PathLike[str] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Deglarer:
        """What `depth()` would de-glare with, for frames that are taken out of turn."""
        from ads6311.calibration import Calibration, Lens
        from ads6311.dsp.deglarer import Deglarer

        self._require_open()
        if isinstance(lens, str | os.PathLike):
            lens = Lens.load(lens)
        if isinstance(calibration, str | os.PathLike):
            calibration = Calibration.load(calibration)
        if calibration is None:
            # Trying without one first also reports any other mistake before the time for a fit is spent.
            with contextlib.suppress(CalibrationError):
                return Deglarer(None, method=method, lens=lens or self.lens, pose=self.pose, threads=threads)
            calibration = self.find_calibration(progress)
        if calibration and calibration.lines:
            self.follow(calibration.lines)
        lens = lens or (calibration.lens if calibration else None) or self.lens
        return Deglarer(calibration, method=method, lens=lens, pose=self.pose, threads=threads)

    def _deglared(self, deglare: Deglarer) -> Generator[DepthFrame, None, None]:
        return self._metered(self._frames, deglare)

    def _metered(
        self, read: Callable[[], Generator[Frame, None, None]], work: Callable[[Frame], Item]
    ) -> Generator[Item, None, None]:
        self._require_open()
        # A traceback would keep the stream alive, and the laser with it, if it were left to the garbage collector.
        with contextlib.closing(read()) as frames:
            for frame in frames:
                since_ns, item = self._arrival_ns(frame), work(frame)
                self._meter.count(frame.dropped_before, frame.bands_arrived.all(), time.monotonic_ns() - since_ns)
                yield item

    def _arrival_ns(self, frame: Frame) -> int:
        """From when a frame that has just been read has been waiting, on the host's monotonic clock."""
        return time.monotonic_ns()

    @functools.cached_property
    def _meter(self) -> Meter:
        return Meter()

    @functools.cached_property
    def _subscriptions(self) -> list[Subscription]:
        return []

    def _require_open(self) -> None:
        if self.closed:
            raise InputError("This source is closed. Read it inside its `with` block, or open it again.")

    def close(self) -> None:
        try:
            for subscription in self._subscriptions:
                subscription.stop()
        finally:
            self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
