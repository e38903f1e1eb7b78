"""The reflector scene: a sign before a wall, de-glared with the new calibration and held against its known shape."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration import Calibration, Lens
from ads6311.calibration.capture.bench import Bench, Spoilt, rows_about
from ads6311.calibration.captures import Ladder
from ads6311.dsp import Deglarer, DepthFrame, Status
from ads6311.dsp.parameters import Parameters
from ads6311.scoring import RIGHT_WITHIN_M
from ads6311.station.fault import StationFault
from ads6311.station.recipe import Verify
from ads6311_core.geometry import BAND_ROWS, ROWS, WINDOW_BINS
from ads6311_drivers.frames import EchoFrame

Mask = NDArray[np.bool_]

JUDGED_DEG = 30.0  # to either side: most of the halo, on a wall of a size that a room can hold
OUTLINE_PIXELS = 2  # about the sign's edge, where a pixel may see either surface
SATURATED = 0.8  # of the shots: sheeting fires nearly all
MISPLACED_M = 0.1  # the unit has just timed this wall at another range, so an error common to all pixels is the bench's


@dataclass(frozen=True)
class SignView:
    """One depth image of the scene, judged."""

    range_m: NDArray[np.float32]
    judged: Mask
    wrong: Mask
    """Ghosts, and surfaces that were lost or blinded."""
    error_m: NDArray[np.float32]
    """Of the pixels that are not wrong; else NaN."""

    @property
    def wrong_share(self) -> float:
        return float(self.wrong.sum() / max(self.judged.sum(), 1))


@dataclass(frozen=True)
class SignTest:
    before: SignView
    after: SignView
    range_error_m: float
    """RMS, of the sign or of the wall, whichever is worse."""
    white_flux_at_1_m: float
    """Photons a shot: the wall's de-glared light, scaled to a white surface that faces the sensor from 1 m."""


def take_sign(bench: Bench, verify: Verify, lens: Lens, ladder: Ladder) -> EchoFrame:
    """One echo frame of the rows about the sign, at the exposure of the ladder."""
    bench.fixture.set_target("wall", verify.backdrop_m)
    bench.fixture.set_target("sign", verify.sign_m)
    width_px = lens.fy * verify.sign_width_m / verify.sign_m
    roi = rows_about(min(max(round(lens.cy), 0), ROWS - 1), math.ceil(width_px / 2) + 3 * BAND_ROWS)

    def take(attempt: int) -> EchoFrame:
        (frame,) = bench.frames(1, EchoFrame, mode="echo", roi=roi, exposure=ladder.exposure)
        fired = frame.windows.sum(3).max(2) - WINDOW_BINS * frame.ambient
        if (fired > SATURATED * ladder.shots).sum() < width_px**2 / 2:
            raise Spoilt("The sign does not show. Check that it stands on the axis and faces the sensor.")
        return frame

    return bench.retaking("the sign", take)


def judge_sign(frame: EchoFrame, calibration: Calibration, lens: Lens, verify: Verify) -> SignTest:
    # The wall behind would give a ghost away as a layer even under a wrong calibration, which is what is on trial.
    no_layers = Parameters()._replace(layer_pixels=math.inf)
    before, after = Deglarer(calibration, "none")(frame), Deglarer(calibration, parameters=no_layers)(frame)
    rays = lens.rays_of(frame)
    on_plane_m = verify.sign_m * rays[..., 1:] / rays[..., :1]
    # Nobody centres a sign to a pixel, so it is taken to be where it shines.
    shining = after.intensity > np.percentile(after.intensity[frame.measured], 99.5) / 2
    inside = (np.abs(on_plane_m - on_plane_m[shining].mean(0)) < verify.sign_width_m / 2).all(2)
    sign = ndimage.binary_erosion(inside, np.ones((3, 3)), OUTLINE_PIXELS)
    wall = ~ndimage.binary_dilation(inside, np.ones((3, 3)), OUTLINE_PIXELS)
    wall &= rays[..., 0] > math.cos(math.radians(JUDGED_DEG))
    true_m = np.where(inside, verify.sign_m, verify.backdrop_m) / rays[..., 0]

    def view(depth: DepthFrame) -> SignView:
        judged = (sign | wall) & (depth.status != Status.NOT_MEASURED)
        error_m = (depth.range_m - true_m).astype(np.float32)
        right = np.abs(error_m) <= RIGHT_WITHIN_M
        return SignView(depth.range_m, judged, judged & ~right, np.where(judged & right, error_m, np.nan))

    # Ghosts are left out, or a unit that is full of them would be taken for a misplaced wall.
    midway_m = (verify.sign_m + verify.backdrop_m) / 2
    for name, where in (("sign", sign & (after.range_m < midway_m)), ("wall", wall & (after.range_m > midway_m))):
        errors_m = (after.range_m - true_m)[where]
        if errors_m.size and abs(offset_m := np.median(errors_m)) > MISPLACED_M:
            raise StationFault(
                f"The {name} stands {offset_m:+.2f} m from where the recipe has it. Move it, or correct [verify]."
            )
    deglared = view(after)
    squares = [deglared.error_m[where & np.isfinite(deglared.error_m)] ** 2 for where in (sign, wall)]
    worst_m = math.sqrt(max(each.mean() for each in squares)) if all(each.size for each in squares) else math.nan
    flux = (after.intensity * true_m**2 / rays[..., 0] / verify.wall_albedo)[wall & deglared.judged]
    return SignTest(view(before), deglared, worst_m, float(np.median(flux)) if flux.size else math.nan)
