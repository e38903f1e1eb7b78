"""What all dumps share: they do not say how they were measured."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ads6311.sources.base import Source
from ads6311_core.errors import InputError
from ads6311_drivers.frames import Frame, GreyFrame, Sampling
from ads6311_drivers.settings.model import Settings

if TYPE_CHECKING:
    from ads6311.calibration import Calibration
    from ads6311.dsp.deglarer import Deglarer
    from ads6311.dsp.depth import DepthFrame

MAX_PULSES, BIN_NS = 10**9, (0.01, 100)  # wide of every clock, yet it catches a width in s or ps
MAX_TEXT_BYTES = 700_000_000  # twice a saturated histogram frame in UTF-16

_ASK_BIN_WIDTH = (
    "A dump does not state its bin width. Give it as bin_ns (--bin-ns): 0.7576 at 330 MHz from a 24 MHz reference, "
    "0.75 from 25 MHz. Or give the unit's calibration, which holds it."
)


class _NoBinWidth(Sampling):
    """The counts can be read. Whatever needs the bin width asks for it."""

    def __init__(self, pulses: int | None) -> None:
        object.__setattr__(self, "pulses", pulses)

    def __getattr__(self, name: str) -> Any:
        raise InputError(_ASK_BIN_WIDTH) if name == "bin_width_s" else AttributeError(name)

    def __repr__(self) -> str:
        return f"Sampling(bin_width_s unknown, pulses={self.pulses})"


class Dump(Source):
    """`pulses` and `bin_ns` come first, then `settings`, and then the calibration that `depth()` is given."""

    kind: str

    def __init__(
        self, path: Path, files: Sequence[Path], settings: Settings | None, pulses: int | None, bin_ns: float | None
    ) -> None:
        self.path, self.files, self.settings = path, tuple(files), settings
        self._pulses, self._bin_width_s = pulses, None if bin_ns is None else bin_ns * 1e-9
        if pulses is not None and not 1 <= pulses <= MAX_PULSES:
            raise InputError(f"pulses cannot be {pulses}. Give the number of laser pulses that lit each band.")
        if bin_ns is not None and not BIN_NS[0] <= bin_ns <= BIN_NS[1]:
            raise InputError(f"bin_ns cannot be {bin_ns:g}. Give the bin width in nanoseconds, such as 0.7576.")

    @abc.abstractmethod
    def _read(self) -> Generator[Frame, None, None]:
        """The frames, whose sampling and settings are yet to be set."""

    def complete(self, frame: Frame, calibration: Calibration | None) -> Frame:
        """One of its frames, with the calibration's bin width if it had none. Asks for what neither holds."""
        if calibration and not (self._pulses or self.settings or isinstance(frame, GreyFrame)):
            raise InputError(
                "A dump does not state how many laser pulses lit each band, which the pile-up correction needs. "
                "Give them as pulses (--pulses)."
            )
        if calibration and isinstance(frame.sampling, _NoBinWidth):
            sampling = Sampling(bin_width_s=calibration.holds_for.bin_width_s, pulses=self._pulses)
            return dataclasses.replace(frame, sampling=sampling)
        return frame

    def _frames(self) -> Generator[Frame, None, None]:
        with contextlib.closing(self._read()) as frames:
            for frame in frames:
                yield self._described(frame)

    def _described(self, frame: Frame) -> Frame:
        # A grey image has no bins, so nothing reads its bin width.
        settings = self.settings or (Settings() if isinstance(frame, GreyFrame) else None)
        width_s = self._bin_width_s or (settings.sampling.bin_width_s if settings else None)
        if width_s is None:
            sampling: Sampling = _NoBinWidth(self._pulses)
        elif self.settings:
            sampling = dataclasses.replace(self.settings.sampling, bin_width_s=width_s, pulses=self._pulses)
        else:
            sampling = Sampling(bin_width_s=width_s, pulses=self._pulses)
        return dataclasses.replace(frame, sampling=sampling, settings=self.settings)

    def _deglared(self, deglare: Deglarer) -> Generator[DepthFrame, None, None]:
        return self._metered(self._frames, lambda frame: deglare(self.complete(frame, deglare.calibration)))
