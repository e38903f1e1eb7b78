"""Assertions about a depth frame. When one fails a test, the plugin saves its picture."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ads6311.dsp.depth import DepthFrame, Status
from ads6311.scoring import RIGHT_WITHIN_M, Mask, ghost_pixels
from ads6311.testing.region import Region
from ads6311_core.errors import InputError

if TYPE_CHECKING:
    from ads6311_sim import Truth

    TruthOf = Truth | Callable[[DepthFrame], Truth]

__all__ = ["DepthAssertionError", "Region", "assert_no_ghost", "assert_seen"]

FEWEST_PIXELS = 5  # daylight gives about one false point a frame, so this many in one place are not chance


class DepthAssertionError(AssertionError):
    """Holds the frame, the pixels that were `judged`, and those of them that were `wrong`."""

    def __init__(self, message: str, depth: DepthFrame, judged: Mask, wrong: Mask) -> None:
        super().__init__(message)
        self.depth, self.judged, self.wrong = depth, judged, wrong

    def save_picture(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG of the depth image beside the verdict on each pixel."""
        from ads6311.testing.picture import draw
        from ads6311_core.atomic import atomic_write

        with atomic_write(path) as file:
            draw(str(self), self.depth, self.judged, self.wrong).save(file, "PNG")


def assert_seen(
    depth: DepthFrame,
    what: str | Region,
    truth: TruthOf | None = None,
    *,
    min_share: float = 0.5,
    min_pixels: int = FEWEST_PIXELS,
) -> None:
    """Fail unless an object is seen. Blinded and unmeasured pixels do not see it.

    `what` is its name in the scene, and `min_share` of its pixels must then have its range. Or it is a region about
    the object, which needs no `truth`. Either way, at least `min_pixels` must see it.
    """
    __tracebackhide__ = True
    _check_kinds(depth, what)
    if not (0 <= min_share <= 1 and min_pixels >= 1):
        raise InputError(f"min_share is {min_share} and min_pixels {min_pixels}. Give 0 to 1, and 1 or more.")
    if isinstance(what, Region):
        judged, seen, needed = what.crossed(depth), what.holds(depth), min_pixels
    else:
        known = _truth(depth, truth, what)
        judged = known.mask(what)
        # On its outline, a pixel's mean range is partly the background's.
        error_m = np.fmin(np.abs(depth.range_m - known.range_m), np.abs(depth.range_m - known.nearest_m))
        seen = judged & (error_m <= RIGHT_WITHIN_M)
        needed = max(min_pixels, int(np.ceil(min_share * judged.sum())))
    if seen.sum() >= needed:
        return
    missed = judged & ~seen
    tally = np.bincount(depth.status[missed], minlength=len(Status))
    detail = (
        f"Of the others, {tally[Status.SURFACE]} have another range, {tally[Status.BLINDED]} are blinded, "
        f"{tally[Status.NOTHING]} have no return and {tally[Status.NOT_MEASURED]} were not measured."
        if judged.any()
        else "It is hidden, or outside the field of view."
    )
    message = f"Did not see {_named(what)}: {seen.sum()} of its {judged.sum()} pixels do, and {needed} must. {detail}"
    raise DepthAssertionError(message, depth, judged, missed)


def assert_no_ghost(
    depth: DepthFrame, where: str | Region | None = None, truth: TruthOf | None = None, *, max_pixels: int = 0
) -> None:
    """Fail if more than `max_pixels` report a surface that is not there, or if none that looks there was measured.

    `where` is a region, the name of an object whose pixels are to be judged, or None for the whole frame. Without
    `truth` it must be a region that is really empty, as every point in it then counts as a ghost.
    """
    __tracebackhide__ = True
    _check_kinds(depth, "" if where is None else where)
    if not max_pixels >= 0:
        raise InputError(f"max_pixels is {max_pixels}. Give 0 or more.")
    if isinstance(where, Region):
        judged, ghosts = where.crossed(depth), where.holds(depth)
        if truth is not None:
            ghosts &= ghost_pixels(depth, _truth(depth, truth, where))
    else:
        known = _truth(depth, truth, where)
        judged = np.ones(depth.status.shape, bool) if where is None else known.mask(where)
        ghosts = judged & ghost_pixels(depth, known)
    if not (depth.status[judged] != Status.NOT_MEASURED).any():
        message = f"No measured pixel looks at {_named(where)}, so it cannot be judged. Check its place and the ROI."
        raise DepthAssertionError(message, depth, judged, judged)
    if ghosts.sum() > max_pixels:
        message = (
            f"Found a ghost in {_named(where)}: {ghosts.sum()} pixels report a surface that is not there, at a median "
            f"range of {np.median(depth.range_m[ghosts]):.2f} m. At most {max_pixels} may."
        )
        raise DepthAssertionError(message, depth, judged, ghosts)


def _check_kinds(depth: object, subject: object) -> None:
    __tracebackhide__ = True
    if not isinstance(depth, DepthFrame):
        raise InputError(f"A {type(depth).__name__} cannot be judged. Give one depth frame, as next(sensor.depth()).")
    if not isinstance(subject, str | Region):
        raise InputError("The second argument is an object's name or a Region. Give the truth after it, or as truth=.")


def _truth(depth: DepthFrame, truth: TruthOf | None, subject: str | Region | None) -> Truth:
    __tracebackhide__ = True
    if truth is None:
        raise InputError(f"Judging {_named(subject)} needs the scene's truth. Pass the `truth` fixture, or a Region.")
    return truth(depth) if callable(truth) else truth


def _named(subject: str | Region | None) -> str:
    return repr(subject) if isinstance(subject, str) else str(subject or "the frame")
