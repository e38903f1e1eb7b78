"""De-glaring a source into files."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ads6311.export import check_output, save_depth
from ads6311.sources.feed import ahead
from ads6311.sources.opening import open as open_source
from ads6311.sources.sensor import Sensor

if TYPE_CHECKING:
    from ads6311.dsp.depth import DepthFrame
    from ads6311.sources.base import Progress


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """How to de-glare a source. The fields are those of `open`, `Source.depth` and `save_depth`."""

    calibration: Path | None = None
    method: str = "default"
    frames: int | None = None
    """By default all of a file, or one from a sensor."""
    lens: Path | None = None
    pulses: int | None = None
    bin_ns: float | None = None
    blinded: bool = False
    threads: int | None = None

    def run(
        self, source: str | os.PathLike[str], output: str | os.PathLike[str], progress: Progress | None = None
    ) -> tuple[int, list[Path]]:
        """Write the depth in the format that `output`'s suffix names. Gives the number of frames, and the files."""
        check_output(output, source, self.calibration, self.lens)
        report, done = progress or (lambda step, share: None), 0
        with open_source(source, pulses=self.pulses, bin_ns=self.bin_ns) as opened:
            wanted = self.frames or opened.frame_count or 1
            depths = opened.depth(
                self.calibration, method=self.method, lens=self.lens, threads=self.threads, progress=progress
            )

            def counted() -> Generator[DepthFrame, None, None]:
                nonlocal done
                report("De-glaring", 0)
                with contextlib.closing(depths):  # a sensor's laser need not wait for the file
                    for done, depth in enumerate(itertools.islice(depths, wanted), 1):
                        report("De-glaring", done / wanted)
                        yield depth

            overlapped = self.threads != 1 and not isinstance(opened, Sensor)
            with contextlib.closing(ahead(counted()) if overlapped else counted()) as frames:
                files = save_depth(frames, output, blinded=self.blinded, imu_from=opened)
        return done, files
