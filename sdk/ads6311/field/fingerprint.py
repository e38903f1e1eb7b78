"""Telling a module by its hot pixels, since it has no serial that can be read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration import Calibration
from ads6311_core.geometry import COLS, MAX_COUNT, ROWS
from ads6311_drivers.frames import EchoFrame, HistogramFrame

LANDMARKS = 128  # the hottest pixels that are looked for
HOT_OVER_MEDIAN = 30.0  # ordinary pixels' dark rates spread over about a decade
COLD_FACTOR = 10.0  # dark counts halve about every 10 K: a pixel is missed only if it should show when 35 K colder
SIGMAS = 4.0
GAIN_SPREAD = 0.02  # between neighbouring pixels under even light
FEWEST_NEIGHBOURS = 3  # what a corner has
FEWEST_TESTED = 3  # one or two hot pixels may anneal, flicker, or look at something dark
MATCH_SHARE = 0.5  # of the tested pixels. Two units share none, but for chance
MISMATCH_SHARE = 0.1
FEWEST_STRANGERS = 3
BLOCK_BINS = 32  # a return fills at most two such blocks of a histogram
AMBIENT_BINS = 256  # the level is a mean over about this many quiet bins, or over all of a shorter window

_AROUND = np.array([(0, 0), *((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)])

Pixels = NDArray[np.intp]
Levels = NDArray[np.float64]


class Comparison(NamedTuple):
    """What one frame shows. Neither verdict holds where the light or the ROI hides the pattern."""

    tested: int
    """The calibration's hot pixels that must stand out in this light."""
    found: int
    """Those of them that do."""
    strangers: int
    """Hot pixels that the calibration lacks. They are counted only where its own are missing."""

    @property
    def matches(self) -> bool:
        return self.found >= max(FEWEST_TESTED, MATCH_SHARE * self.tested)

    @property
    def missing(self) -> bool:
        return self.tested >= FEWEST_TESTED and self.found <= MISMATCH_SHARE * self.tested

    @property
    def differs(self) -> bool:
        """Frost or a SPAD mask can hide hot pixels, and age adds some. Only another chip does both."""
        return self.missing and self.strangers >= FEWEST_STRANGERS


class Fingerprint:
    """The hot pixels of one calibration."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._dark_hz = dark_hz = calibration.dark_hz.ravel()
        hottest = np.argpartition(dark_hz, -LANDMARKS)[-LANDMARKS:]
        self._hot = hottest[dark_hz[hottest] > HOT_OVER_MEDIAN * np.median(dark_hz)]

    def compare(self, frame: EchoFrame | HistogramFrame) -> Comparison:
        """Look for them in the frame's ambient level."""
        pixels, level, lowest, ceiling = _survey(frame, self._hot)
        cold = self._with_dark(frame, lowest, self._dark_hz[pixels] / COLD_FACTOR)
        tested = cold - _margin(frame, cold) > ceiling
        own = Comparison(int(tested.sum()), int((level > ceiling)[tested].sum()), 0)
        if not own.missing:
            return own
        pixels, level, _, ceiling = _survey(frame, _standing_out(frame))
        warm = self._with_dark(frame, ceiling, self._dark_hz[pixels] * COLD_FACTOR)
        return own._replace(strangers=int((level - _margin(frame, level) > warm).sum()))

    def _with_dark(self, frame: EchoFrame | HistogramFrame, level: Levels, dark_hz: NDArray[np.floating]) -> Levels:
        """The counts a bin of pixels that show `level`, once dark events are added. Dead time limits both."""
        sampling, blind_s = frame.sampling, self._calibration.dead_time.blind_ns * 1e-9
        spad_seconds = self._calibration.pulses(sampling) * sampling.spads_per_pixel * sampling.bin_width_s
        counted_hz = level / spad_seconds
        events_hz = counted_hz / np.maximum(1 - counted_hz * blind_s, 1e-6) + dark_hz
        return np.asarray(np.minimum(spad_seconds * events_hz / (1 + events_hz * blind_s), MAX_COUNT))


def _standing_out(frame: EchoFrame | HistogramFrame) -> Pixels:
    """A quick sieve for hot pixels: those clearly above the next in their row. To survey all takes two frame times."""
    level = _ambient(frame, np.arange(ROWS * COLS)).reshape(ROWS, COLS) * frame.measured
    return np.flatnonzero(level - _margin(frame, level) > np.pad(level[:, 1:], ((0, 0), (0, 1))))


def _survey(frame: EchoFrame | HistogramFrame, pixels: Pixels) -> tuple[Pixels, Levels, Levels, Levels]:
    """The pixels that can be judged, their levels, their dimmest neighbours', and the most that light explains."""
    rows, cols = pixels // COLS + _AROUND[:, :1], pixels % COLS + _AROUND[:, 1:]
    around = rows.clip(0, ROWS - 1) * COLS + cols.clip(0, COLS - 1)
    usable = (around // COLS == rows) & (around % COLS == cols) & frame.measured.ravel()[around]
    kept = usable[0] & (usable[1:].sum(0) >= FEWEST_NEIGHBOURS)
    levels, usable = _ambient(frame, around[:, kept]), usable[1:, kept]
    lowest = levels[1:].min(0, where=usable, initial=np.inf)
    highest = levels[1:].max(0, where=usable, initial=0)
    # In a textured scene a pixel may outshine its neighbours by as much as they differ among themselves.
    return pixels[kept], levels[0], lowest, 2 * highest - lowest + _margin(frame, highest)


def _ambient(frame: EchoFrame | HistogramFrame, pixels: Pixels) -> Levels:
    if isinstance(frame, EchoFrame):
        return frame.ambient.ravel()[pixels].astype(float)
    distinct, places = np.unique(pixels, return_inverse=True)
    counts = frame.histograms[distinct // COLS, distinct % COLS]
    blocks = np.array_split(counts, max(counts.shape[1] // BLOCK_BINS, 1), axis=1)
    return np.asarray(np.median([block.mean(1) for block in blocks], axis=0)[places].reshape(pixels.shape))


def _margin(frame: EchoFrame | HistogramFrame, level: Levels) -> Levels:
    """How far noise can move a level."""
    bins = min(frame.histograms.shape[2], AMBIENT_BINS) if isinstance(frame, HistogramFrame) else AMBIENT_BINS
    return np.asarray(SIGMAS * np.sqrt((level + 1 / bins) / bins + (GAIN_SPREAD * level) ** 2))
