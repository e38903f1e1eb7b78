"""The default method as numba kernels. Each file follows the file of that name in `ads6311.dsp.reference`.

Read that first: it has the reasons, and the constants. A stage's threads each claim one band at a time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ads6311.dsp.depth import Returns
from ads6311.dsp.fast.finish import finish
from ads6311.dsp.fast.glare import first_round, second_round
from ads6311.dsp.fast.halo import PARTS, Halo, new_halo
from ads6311.dsp.fast.measure import measure
from ads6311.dsp.fast.planes import BANDS, STRIDE, Chosen, Counts, Detected, Glare, Measured, Order, Sources, planes
from ads6311.dsp.fast.select import select
from ads6311.dsp.fast.sources import find_roles, sharpen
from ads6311.dsp.fast.spread import Slices, new_slices
from ads6311.dsp.method import Echoes, Estimate
from ads6311.dsp.model import Bands, Model, unless_dark
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.halo import CLEAN, frame_amounts
from ads6311.dsp.tables import floats
from ads6311_core.geometry import COLS, ROWS
from ads6311_core.jit.kernels import core_count, run_tasks

if TYPE_CHECKING:
    from ads6311.calibration import Calibration


class Workspace(NamedTuple):
    """Kept for each calling thread: fresh memory would cost a page fault for every 4 kB of it, every frame."""

    bands: Bands
    order: Order
    measured: Measured
    sources: Sources
    glare: Glare
    detected: Detected
    chosen: Chosen
    rooms: list[tuple[Slices, Halo]]
    """One for each thread that has worked on a frame."""


class Fast(Model):
    """`method="default"`"""

    def __init__(self, calibration: Calibration, parameters: Parameters | None = None) -> None:
        super().__init__(calibration, parameters)
        self._kept = threading.local()

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        now, timing, optics, p = self.conditions(echoes), self.timing, self.optics, self.parameters
        count, tasks = echoes.start.shape[2], min(threads or core_count(), BANDS)
        frame = Counts(
            echoes.start, echoes.windows, echoes.ambient, np.require(echoes.measured, bool, ["C", "W"]).view(np.uint8)
        )
        bands, order, measured, sources, glare, detected, chosen, rooms = self.workspace(now.bands, count)
        rooms += [(new_slices(count), new_halo(count)) for _ in range(len(rooms), tasks)]

        def each_band(stage: Callable[..., None], *arguments: object, roomy: bool = False) -> None:
            queue = np.zeros(1, np.int64)
            run_tasks(lambda task: stage(queue, *arguments, *rooms[task] * roomy), tasks, threads)

        first, second = np.zeros((2, len(bands.rows), PARTS + 1), np.float32)
        each_band(measure, frame, now, timing, p, order, measured, sources.seen)
        each_band(find_roles, bands, p, measured, sources)
        each_band(sharpen, timing, optics, p, measured, sources, False)
        each_band(first_round, now, timing, optics, p, measured, sources, floats(CLEAN), first, roomy=True)
        each_band(sharpen, timing, optics, p, measured, sources, True)
        usual = frame_amounts(first.sum(0))[0]
        each_band(
            second_round,
            frame,
            order,
            now,
            timing,
            optics,
            p,
            measured,
            sources,
            usual,
            second,
            glare,
            detected,
            roomy=True,
        )

        # The spare rows and columns are for the cache.
        images, layers = np.empty((6, ROWS + 1, COLS), np.float32), np.empty((4, count, ROWS + 1, STRIDE), np.float32)
        range_m, intensity, confidence, blinded_m, clear_m, reflectivity = images[:, :ROWS]
        out = Estimate(range_m, intensity, confidence, blinded_m, Returns(*layers), clear_m, reflectivity)
        each_band(select, order, now, timing, optics, p, measured, glare, detected, chosen, out)
        each_band(finish, now, p, chosen, out)
        returns = Returns(*layers[..., :ROWS, :COLS].transpose(0, 2, 3, 1))
        return unless_dark(out._replace(returns=returns, glare_ratio=frame_amounts(second.sum(0))[1]), now)

    def workspace(self, bands: Bands, echoes: int) -> Workspace:
        """This thread's. It holds the stages' results until the next frame."""
        kept: Workspace | None = getattr(self._kept, "space", None)
        # Pixels that no band reads are never written, so other bands need new zeros.
        if kept is None or kept.bands is not bands or len(kept.order.start) != echoes:
            stack = iter(
                planes(len(Measured._fields) + 2 * len(Glare._fields) + len(Sources._fields) + 2, echoes)
            )  # one block gets huge pages
            self._kept.space = kept = Workspace(
                bands,
                Order(next(stack), next(stack), next(stack), *planes(3, 1)),
                Measured(*(next(stack) for _ in Measured._fields)),
                Sources._make([*(next(stack) for _ in Sources._fields[1:]), planes(PARTS, echoes)]),
                Glare(*(next(stack) for _ in Glare._fields)),
                Detected(*(next(stack) for _ in Detected._fields)),
                Chosen(planes(1, fill=np.nan), *planes(2, 1)),
                [],
            )
        return kept
