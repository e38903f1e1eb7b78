"""The de-glaring stage."""

from __future__ import annotations

import os
import pkgutil
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ads6311.dsp.depth import DepthFrame, Floats, Status
from ads6311_core.errors import CalibrationError, InputError
from ads6311_core.geometry import SEGMENT_COLS
from ads6311_drivers.frames import EchoFrame, Frame, HistogramFrame

if TYPE_CHECKING:
    from ads6311.calibration import Calibration, Lens
    from ads6311.dsp.method import Method
    from ads6311.dsp.parameters import Parameters

# By name, so that numba is imported only once a method is chosen.
METHODS = {
    "default": "ads6311.dsp.fast:Fast",
    "reference": "ads6311.dsp.reference:Reference",
    "paper": "ads6311.dsp.baselines.paper:Paper",
    "photographic": "ads6311.dsp.baselines.photographic:Photographic",
    "none": "ads6311.dsp.baselines.none:Strongest",
}


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose one of: {', '.join(METHODS)}.")


class Deglarer:
    """Turns echo and histogram frames into depth frames.

    The result depends on the frame and the calibration alone, so one Deglarer may serve several threads.
    `calibration` may be a file. `lens` replaces the calibration's, `pose` is the 4 x 4 transform from the sensor's axes
    to the product's, in metres, and `threads` limits the cores used (default: all). `parameters` replaces the
    choices of the default method or its reference.
    """

    def __init__(
        self,
        calibration: Calibration | str | os.PathLike[str] | None,
        method: str = "default",
        *,
        lens: Lens | None = None,
        pose: ArrayLike | None = None,
        threads: int | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        from ads6311.calibration import Calibration

        check_method(method)
        if isinstance(calibration, str | os.PathLike):
            calibration = Calibration.load(calibration)
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}. Give 1 or more, or None for every core.")
        if parameters and method not in ("default", "reference"):
            raise InputError(f"The method {method!r} has no parameters. Leave them out, or use the default method.")
        if calibration is None and method != "none":
            raise CalibrationError(
                "De-glaring needs this unit's calibration. Pass one (--calibration FILE), make one with "
                "`ads6311 calibrate`, or choose the method 'none' for raw depth."
            )
        self.calibration, self.method, self.threads = calibration, method, threads
        self._lens = lens or (calibration.lens if calibration else None)
        self._pose = None if pose is None else _rigid(pose)
        make = pkgutil.resolve_name(METHODS[method])
        self._method: Method = make(calibration, parameters) if parameters else make(calibration)

    def __call__(self, frame: Frame) -> DepthFrame:
        from ads6311.dsp.echoes import find_echoes

        if not isinstance(frame, EchoFrame | HistogramFrame):
            raise InputError(f"A {type(frame).__name__} holds no ranges. Use echo or histogram mode.")
        unusable = ~frame.measured
        if self.calibration:
            self.calibration.check(frame)
            unusable |= self.calibration.bad_pixels
        echoes = find_echoes(frame, self.calibration, self._method, self.threads)
        if echoes.illumination is not None:  # a plain file does not say that no laser line reads a pixel
            unusable |= (echoes.illumination.channel < 0).repeat(SEGMENT_COLS, 1)
        estimate = self._method(echoes, self.threads)

        unknown = np.divmod(np.flatnonzero(unusable), unusable.shape[1])  # ten times as fast as np.nonzero
        for value in (estimate.range_m, estimate.blinded_range_m, estimate.reflectivity, estimate.returns.range_m):
            value[unknown] = np.nan
        for amount in (estimate.intensity, estimate.confidence, estimate.clear_range_m, estimate.returns.confidence):
            amount[unknown] = 0
        status = np.full(unusable.shape, Status.NOTHING, np.uint8)
        np.putmask(status, np.isfinite(estimate.blinded_range_m), Status.BLINDED.value)
        np.putmask(status, np.isfinite(estimate.range_m), Status.SURFACE.value)
        status[unknown] = Status.NOT_MEASURED
        lines = self.calibration.lines if self.calibration else None
        rays = self._lens.rays_of(frame, lines, self._pose) if self._lens else None
        return DepthFrame(**estimate._asdict(), status=status, frame=frame, rays=rays, lens=self._lens, pose=self._pose)


def _rigid(pose: ArrayLike) -> Floats:
    matrix = np.array(pose, np.float32)
    if matrix.shape == (4, 4) and np.isfinite(matrix).all() and matrix[3].tolist() == [0, 0, 0, 1]:
        rotation = matrix[:3, :3]
        if np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0:
            return matrix
    raise InputError("This pose is not a rigid transform. Give a 4 x 4 matrix of a rotation and a shift in metres.")
