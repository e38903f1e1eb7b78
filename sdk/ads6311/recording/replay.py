"""A recording as a source."""

from __future__ import annotations

import bisect
import contextlib
import copy
import functools
import logging
import os
import time
import weakref
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar, overload

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ads6311.calibration import Calibration
from ads6311.calibration.record import first_fault
from ads6311.recording import codec, layout
from ads6311.recording.container import DAMAGE, Container
from ads6311.sources.base import Progress, Source
from ads6311.sources.counters import Meter
from ads6311.sources.feed import ahead
from ads6311_core.errors import InputError
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import ImuLine

if TYPE_CHECKING:
    from ads6311.dsp.deglarer import Deglarer
    from ads6311.dsp.depth import DepthFrame

Sample = TypeVar("Sample", Telemetry, ImuLine)

_log = logging.getLogger(__name__)


class Recording(Source):
    """The frames of an .mcap file, in any order and from any thread.

    Slices, `between` and `replay` give views, which are sources too. They read the same file while it stays open.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._reading("it"), contextlib.ExitStack() as on_error:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{path} is not a file. Give the path of the recording itself.")
            self._file = file = Container(self.path)
            on_error.callback(file.close)
            description = self._read_description()
            file.read_index()
            if not file.count(layout.FRAMES):
                why = "was cut short before its first frame" if file.cut_short else "holds no frame"
                raise InputError(f"{path} {why}. Copy or record it again.")
            on_error.pop_all()
        self.identity, self.lens = description.identity, description.lens
        self.pose = None if description.pose is None else np.array(description.pose)
        self.cut_short = file.cut_short
        """The recorder never finished it, or a copy lost its end."""
        self._whole, self._indices = self, range(file.count(layout.FRAMES))
        self.frame_count, self._start, self._loop = len(self), 0, False
        self._views: weakref.WeakSet[Recording] = weakref.WeakSet()
        self._speed: float | None = None
        if self.cut_short:
            _log.warning("%s was cut short. Its first %d frames can be read.", path, len(self))

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, key: int) -> Frame: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    def __getitem__(self, key: int | slice) -> Frame | Self:
        if not isinstance(key, slice):
            return self.frame(key)
        view = self._view()
        view._indices, view._start = self._indices[key], 0
        view.frame_count = None if view._loop else len(view)
        return view

    def frame(self, index: int) -> Frame:
        """A negative index counts from the end."""
        number = self._number(index)
        with self._reading(f"frame {number}"):
            return codec.decode(self._file.message(layout.FRAMES, number).data)

    def time_s(self, index: int) -> float:
        """When a frame was taken, counted from the first."""
        return (self._time_ns(index) - self._time_ns(0)) / 1e9

    @property
    def duration_s(self) -> float:
        return abs(self.time_s(-1)) if len(self) else 0.0

    def index_at(self, time_s: float) -> int:
        """The first frame at or after this time, counted from the first. The number of frames if there is none."""
        if self._indices.step < 0:
            raise InputError("A reversed slice cannot be searched by time. Search first, and then reverse it.")
        if not len(self) or not time_s > 0:
            return 0
        wanted_ns = self._time_ns(0) + round(min(time_s * 1e9, 2**62))
        chunk = int(self._file.end_ns.searchsorted(min(wanted_ns, 2**63 - 1)))
        index = bisect.bisect_left(self._indices, self._file.totals[layout.FRAMES][chunk - 1] if chunk else 0)
        while index < len(self) and self._time_ns(index) < wanted_ns:
            index += 1
        return index

    def seek(self, index: int | None = None, *, time_s: float | None = None) -> None:
        """Let iteration and `depth()` start at this frame or time from now on."""
        if index is not None and time_s is None:
            self._start = self._indices.index(self._number(index))
        elif index is None and time_s is not None:
            self._start = self.index_at(time_s)
        else:
            raise InputError("Give seek() either an index or time_s.")

    def between(self, start_s: float = 0.0, stop_s: float | None = None) -> Self:
        """The frames from `start_s` up to, but not including, `stop_s`."""
        return self[self.index_at(start_s) : None if stop_s is None else self.index_at(stop_s)]

    def replay(self, *, speed: float | None = 1.0, loop: bool = False) -> Self:
        """Frames come at their recorded pace times `speed`, or at once for None. A slow consumer misses none."""
        if speed is not None and not speed > 0:
            raise InputError(f"speed is {speed}. Give a factor above 0, or None to run as fast as possible.")
        view = self._view()
        view._speed, view._loop, view.frame_count = speed, loop, None if loop else len(self)
        return view

    def find_calibration(self, progress: Progress | None = None) -> Calibration | None:
        """The one that was recorded."""
        return self._whole._calibration

    def telemetry(self) -> list[Telemetry]:
        """The readings, about one a second, on the clock of the frames' bands."""
        return self._samples(layout.TELEMETRY, layout.TELEMETRY_JSON)

    def imu(self) -> list[ImuLine]:
        """The IMU's samples, on the clock of the frames' bands."""
        return self._samples(layout.IMU, layout.IMU_JSON)

    def close(self) -> None:
        for view in list(self._views) if self._whole is self else ():
            view.close()
        super().close()
        if self._whole is self:
            self._file.close()

    def _view(self) -> Self:
        """Its callbacks stop with it, and with the whole recording."""
        view = copy.copy(self)
        view._meter, view._subscriptions = Meter(), []
        self._whole._views.add(view)
        return view

    def _deglared(self, deglare: Deglarer) -> Generator[DepthFrame, None, None]:
        if deglare.threads == 1 or self._speed:
            return super()._deglared(deglare)
        return self._metered(lambda: ahead(self._frames()), deglare)

    def _frames(self) -> Generator[Frame, None, None]:
        start, began_s = self._start, time.monotonic()
        while start < len(self) or (self._loop and len(self)):
            for index in range(start, len(self)):
                frame = self.frame(index)
                if self._speed:
                    if index == start:
                        first_ns = self._time_ns(index)
                    due_s = began_s + abs(self._time_ns(index) - first_ns) / 1e9 / self._speed
                    time.sleep(max(due_s - time.monotonic(), 0))
                yield frame
            if not self._loop:
                return
            period_s = self.duration_s / max(len(self) - 1, 1) / self._speed if self._speed else 0
            start, began_s = 0, time.monotonic() + period_s

    @functools.cached_property
    def _calibration(self) -> Calibration | None:
        if layout.CALIBRATION_NAME not in self._file.attachments:
            return None
        from ads6311.calibration.packing import unpack

        self._require_open()
        with self._reading("its calibration"):
            return unpack(self._file.attachment(layout.CALIBRATION_NAME), f"The calibration in {self.path}")

    def _samples(self, topic: str, form: TypeAdapter[Sample]) -> list[Sample]:
        """A slice has those after the frame before it, up to its own last frame."""
        self._require_open()
        if not len(self):
            return []
        whole, (first, last) = self._whole, sorted((self._indices[0], self._indices[-1]))
        after_ns = whole._time_ns(first - 1) if first else -1
        until_ns = whole._time_ns(last) if last < len(whole) - 1 else 2**64
        with self._reading(topic):
            stored = (self._file.message(topic, index) for index in range(self._file.count(topic)))
            return [form.validate_json(bytes(data)) for time_ns, data in stored if after_ns < time_ns <= until_ns]

    def _number(self, index: int) -> int:
        self._require_open()
        self._whole._require_open()
        if not -len(self) <= index < len(self):
            raise FrameIndexError(f"There is no frame {index}: {self.path} has {len(self)}. Count from 0.")
        return self._indices[index]

    def _time_ns(self, index: int) -> int:
        number = self._number(index)
        with self._reading(f"frame {number}"):
            return self._file.message(layout.FRAMES, number).time_ns

    def _read_description(self) -> layout.Description:
        if not self._file.is_mcap:
            what = "is not an MCAP file" if self._file.size else "is empty"
            raise InputError(f"{self.path} {what}. Give a recording that `ads6311 record` made.")
        self._file.read_opening()
        if (facts := self._file.metadata.get(layout.METADATA_NAME)) is None:
            cut = "was cut short at its start, or " * self._file.cut_short
            raise InputError(f"{self.path} {cut}is another program's MCAP file. Give one that `ads6311 record` made.")
        self.format_version = int(facts.get("format_version", ""))
        if self.format_version > layout.FORMAT_VERSION:
            raise InputError(
                f"{self.path} has recording format {self.format_version}, and this release reads up to "
                f"{layout.FORMAT_VERSION}. Upgrade ads6311."
            )
        text = facts.get("description", "")
        if facts.get("crc32") != str(zlib.crc32(text.encode())):
            raise ValueError("its description's checksum does not match")
        return layout.Description.model_validate_json(text)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror or error}. Check the path.") from error
        except DAMAGE as error:
            why = first_fault(error) if isinstance(error, ValidationError) else str(error) or "a record ends early"
            raise InputError(
                f"{self.path} is damaged, so {what} cannot be read ({why:.200}). Copy it again from the original."
            ) from error


class FrameIndexError(InputError, IndexError):
    pass
