"""Compiling the kernels of a first depth frame in a second process, while the first calibrates the unit.

A thread would not do: numba compiles one function at a time, and holds the GIL for most of it.
"""

import contextlib
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

import ads6311
from ads6311.calibration.gsf import KERNEL_COLS, SPILL_ROWS, GlareSpread
from ads6311.calibration.model import Calibration, HoldsFor, Provenance
from ads6311.calibration.timing import DeadTime, Pulse
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import core_count

logger = logging.getLogger(__name__)

LONGEST_WAIT_S = 120.0  # three times the whole job. After that, this process compiles what is missing for itself


@contextlib.contextmanager
def compiling_meanwhile() -> Iterator[None]:
    """Fill numba's cache on disk while the block runs. If that fails, it costs only time."""
    # In a frozen application, sys.executable is the application.
    if core_count() < 2 or not sys.executable or getattr(sys, "frozen", False):
        yield
        return
    with contextlib.ExitStack() as afterwards:
        process = None
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            afterwards.callback(process.wait)
            afterwards.callback(process.kill)
        except OSError as error:
            logger.debug("Not compiling in a second process: %s", error)
        yield
        _compile_echo_mode()  # this process has the shorter job, and would otherwise sit idle
        with contextlib.suppress(subprocess.TimeoutExpired):
            if process and process.wait(LONGEST_WAIT_S):
                logger.debug("`python -m %s` failed with status %d", __name__, process.returncode)


def _compile_echo_mode() -> None:
    """Of the simulator and the decoder. A calibration takes only histograms and grey frames."""
    with ads6311.SimulatedSensor(settings=ads6311.Settings(roi=ads6311.Roi(bands=1))) as sensor:
        next(iter(sensor))


def _compile_default_method() -> None:
    dark = ads6311.EchoFrame(
        sampling=ads6311.Sampling(bin_width_s=ads6311.Settings().sampling.bin_width_s, pulses=1),
        window_start=np.full((ROWS, COLS, 1), -1, np.int16),
        windows=np.zeros((ROWS, COLS, 1, 12), np.uint16),
        ambient=np.zeros((ROWS, COLS), np.float32),
    )
    ads6311.Deglarer(_stand_in(dark.sampling), threads=1)(dark)


def _stand_in(sampling: ads6311.Sampling) -> Calibration:
    """Of no unit: numba needs only the types of its arrays."""
    from ads6311.calibration.spad.pileup import tabulate_pileup

    pulse, dead_time = Pulse(start_ns=0, step_ns=4, arrived=np.arange(2.0)), DeadTime(dead_ns=9, rearm_ns=2)
    lit_rows, blank = BAND_ROWS + 2 * SPILL_ROWS, np.zeros((ROWS, COLS), np.float32)
    return Calibration(
        serial="none",
        provenance=Provenance(
            created=datetime.now(UTC), software="", spots=1, spots_misfit=0, ladder_misfit=0, wall_misfit=0
        ),
        holds_for=HoldsFor(
            bin_width_s=sampling.bin_width_s, spads_per_pixel=sampling.spads_per_pixel, band_rows=BAND_ROWS
        ),
        gsf=GlareSpread(
            modes=np.zeros((1, lit_rows + BAND_ROWS - 1, KERNEL_COLS), np.float32),
            weights=np.ones((2, 2, 1), np.float32),
            beam_profile=np.ones(lit_rows, np.float32),
        ),
        pulse=pulse,
        dead_time=dead_time,
        pileup=tabulate_pileup(pulse, dead_time, sampling.bin_width_s * 1e9),
        skew_ns=blank,
        bad_pixels=blank.astype(bool),
        dark_hz=blank,
    )


if __name__ == "__main__":
    _compile_default_method()
