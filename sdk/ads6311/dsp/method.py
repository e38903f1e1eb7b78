"""What a de-glaring method is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats, Returns
from ads6311_drivers.frames import Sampling

if TYPE_CHECKING:
    from ads6311.calibration.illumination import Illumination


@dataclass(frozen=True, eq=False)
class Echoes:
    """An echo or histogram frame as windows of raw counts. The arrays are contiguous, and not to be written to."""

    start: NDArray[np.int16]
    """[192, 256, echoes]: each window's first bin, from the start of the laser period; -1 for no echo."""
    windows: NDArray[np.uint16]
    """[192, 256, echoes, window bins]"""
    ambient: Floats
    """[192, 256], counts per bin."""
    measured: NDArray[np.bool_]
    sampling: Sampling
    shots: int | None
    """Pulses times SPADs; None where neither the frame nor a calibration tells."""
    last_bin: int
    """The one after the last in which the chip counted."""
    illumination: Illumination | None
    """None for a method that needs none."""


class Estimate(NamedTuple):
    """The arrays of a `DepthFrame` that a method works out. They must be new, as the frame takes them over."""

    range_m: Floats
    intensity: Floats
    confidence: Floats
    blinded_range_m: Floats
    returns: Returns
    clear_range_m: Floats
    reflectivity: Floats
    glare_ratio: float = np.nan


class Method(Protocol):
    """Made from a calibration. It keeps nothing between frames, so that two threads can share it."""

    echoes: int
    """How many peaks it wants from a histogram."""
    window_bins: int
    """And how many bins about each."""
    predicts_glare: bool
    """Whether it needs to know which laser channel lit each pixel."""

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate: ...
