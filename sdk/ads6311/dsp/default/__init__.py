"""The default method: measure, separate, decide. docs/method.md explains it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ads6311.dsp.default.decide import decide
from ads6311.dsp.default.finish import finish
from ads6311.dsp.default.measure import measure
from ads6311.dsp.default.separate import separate
from ads6311.dsp.default.sources import seed
from ads6311.dsp.default.state import SLICES, Chosen, Counts, Dirt, Measured, Pulses, Round, Verdicts, planes
from ads6311.dsp.default.tables import BANDS, TILE_COLS, optics_tables, timing_tables
from ads6311.dsp.depth import Floats, Returns
from ads6311.dsp.method import Echoes, Estimate
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import core_count, run_tasks
from ads6311_core.jit.lanes import WIDTH
from ads6311_drivers.frames import Sampling

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

# A frame's time is bounded by doing less where there is too much to do. Its burden is the slices of time that hold
# bright echoes in a mean band, plus those echoes in units that cost as much. Sheeting in a third of the view makes 17.
ECHOES_A_SLICE, MOST_BURDEN = 80, 18
USUAL, HURRIED = (Round(last=False), Round(last=True)), (Round(last=True, examine=False, pool=WIDTH),)
HURRIED_CONFIDENCE = 0.85  # about that share of such a frame's ranges is right in the simulator
CLEAN_WEIGHT = 1e4  # the window is taken to be clean until halos show otherwise to 1 %


class Default:
    """Corrects pile-up, removes glare, and keeps what is left if it stands out."""

    echoes, window_bins = 4, WIDTH

    def __init__(self, calibration: Calibration) -> None:
        if calibration.holds_for.band_rows != BAND_ROWS:
            raise CalibrationError(
                f"This calibration is for bands of {calibration.holds_for.band_rows} rows, and the ADS6311's have "
                f"{BAND_ROWS}. Check band_rows in its captures."
            )
        with threadpool_limits(1):  # BLAS threads spin on a busy machine, and make this ten times slower
            self._timing, self._optics = timing_tables(calibration), optics_tables(calibration)
        self._scratch = threading.local()

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        timing, optics, count = self._timing, self._optics, echoes.start.shape[2]
        assert echoes.shots is not None
        columns = _lit_cols(echoes.sampling), _read_cols(echoes.measured)
        frame = Counts(echoes.start, echoes.windows, echoes.ambient, float(echoes.shots), *columns)
        measured, sources, verdicts, chosen = self._workspace(count)
        tasks = min(threads or core_count(), BANDS)

        def each_band(stage: Callable[..., None], *arguments: object) -> None:
            queue = np.zeros(1, np.int64)
            run_tasks(lambda _: stage(queue, *arguments), tasks, threads)

        each_band(measure, frame, timing, measured)
        each_band(seed, optics, measured, sources)
        usual, rounds = Dirt(), _plan(measured)
        for turn in rounds:
            fits = np.zeros((BANDS, len(usual) + 1), np.float32)
            each_band(separate, frame, timing, optics, measured, sources, usual, turn, verdicts, fits)
            usual = _mean_dirt(fits)
            if not turn.last:
                sources, verdicts = Pulses(*verdicts[:2]), Verdicts(*sources, *verdicts[2:])
        # The spare rows and columns are for the cache, as in `planes`.
        images = np.empty((4, ROWS + 1, COLS), np.float32)[:, :ROWS]
        layers = np.empty((4, count, ROWS + 1, COLS + WIDTH), np.float32)
        estimate = Estimate(images[0], images[1], images[2], images[3], Returns(*layers))
        each_band(decide, frame, timing, measured, verdicts, chosen, estimate)
        finish(frame, timing, measured, verdicts, chosen, estimate)
        if rounds is HURRIED:
            np.multiply(estimate.confidence, HURRIED_CONFIDENCE, out=estimate.confidence)
            np.multiply(layers[3, :, :ROWS, :COLS], HURRIED_CONFIDENCE, out=layers[3, :, :ROWS, :COLS])
        ratio = sum(usual) if fits[:, -1].sum() > 10 * CLEAN_WEIGHT else np.nan
        return estimate._replace(
            returns=Returns(*layers[..., :ROWS, :COLS].transpose(0, 2, 3, 1)), glare_ratio=float(ratio)
        )

    def _workspace(self, echoes: int) -> tuple[Measured, Pulses, Verdicts, Chosen]:
        """Kept for each calling thread: fresh memory would cost a page fault for every 4 kB of it, every frame."""
        spaces: dict[int, tuple[Measured, Pulses, Verdicts, Chosen]] = vars(self._scratch).setdefault("spaces", {})
        if echoes not in spaces:
            energy, typical = np.empty((BANDS, 3, SLICES + WIDTH), np.float32), np.empty((BANDS, SLICES), np.float32)
            measured = Measured._make([*planes(len(Measured._fields) - 2, echoes), energy, typical])
            verdicts, chosen = Verdicts(*planes(len(Verdicts._fields), echoes)), Chosen(*planes(3, 1, np.nan))
            spaces[echoes] = measured, Pulses(*planes(2, echoes)), verdicts, chosen
        return spaces[echoes]


def _plan(measured: Measured) -> tuple[Round, ...]:
    bright = measured.energy[:, 2]
    burden = (np.count_nonzero(bright) + bright.sum() / ECHOES_A_SLICE) / BANDS
    return USUAL if burden <= MOST_BURDEN else HURRIED


@functools.lru_cache(maxsize=8)
def _lit_cols(sampling: Sampling) -> NDArray[np.int64]:
    tile_cols = np.arange(0, COLS, TILE_COLS)
    first = tile_cols - (tile_cols - sampling.band_first_col) % sampling.band_cols
    edges = np.stack([first, first + sampling.band_cols + TILE_COLS - 1], 1) // TILE_COLS * TILE_COLS
    return np.asarray(np.clip(edges, 0, COLS), np.int64)


def _read_cols(measured: NDArray[np.bool_]) -> NDArray[np.int64]:
    read = measured[::BAND_ROWS, ::TILE_COLS]
    first = read.argmax(1)
    return np.stack([first, first + read.sum(1)], 1).astype(np.int64) * TILE_COLS


def _mean_dirt(fits: Floats) -> Dirt:
    *sums, weight = fits.sum(0).tolist()
    return Dirt(
        *((found + CLEAN_WEIGHT * clean) / (weight + CLEAN_WEIGHT) for found, clean in zip(sums, Dirt(), strict=True))
    )
