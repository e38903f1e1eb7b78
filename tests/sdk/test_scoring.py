from types import SimpleNamespace

import numpy as np
import pytest

from ads6311 import Status
from ads6311.scoring import Score, ghost_pixels, score, score_space

NAN = np.nan
PIXELS = [  # nearest, farthest, direct counts, person, sheeting, the range given, its status
    (5, 5, 900, 1, 0, 5.2, Status.SURFACE),  # right
    (5, 5, 900, 1, 0, 4.7, Status.SURFACE),  # a ghost before a person
    (5, 5, 900, 1, 0, NAN, Status.BLINDED),  # lost
    (5, 5, 900, 1, 0, NAN, Status.NOT_MEASURED),
    (5, 5, 50, 0, 0, NAN, Status.NOTHING),  # too dim to be lost
    (3, 3, 9e5, 0, 1, 3.0, Status.SURFACE),
    (3, 3, 9e5, 0, 1, 2.9, Status.SURFACE),  # right, but not within 5 cm
    (3, 8, 900, 0, 0, 6.0, Status.SURFACE),  # an edge
    (3, 8, 900, 0, 0, 9.0, Status.SURFACE),  # a ghost behind an edge
    (NAN, NAN, 0, 0, 0, 3.0, Status.SURFACE),  # a ghost in the sky
    (NAN, NAN, 0, 0, 0, NAN, Status.NOTHING),
]


def test_each_kind_of_pixel_counts_where_it_should():
    nearest, farthest, direct, person, sheeting, given, status = np.array(PIXELS).T
    truth = SimpleNamespace(
        range_m=(nearest + farthest) / 2,
        nearest_m=nearest,
        farthest_m=farthest,
        coverage=np.isfinite(nearest),
        direct_counts=direct,
        ambient_counts=0.1,
        person=person > 0,
        sheeting=sheeting > 0,
        focus_px=0,
    )
    result = score(SimpleNamespace(range_m=given, status=status), truth)
    rmse_m = pytest.approx(np.sqrt((0.2**2 + 0.3**2 + 0.1**2) / 4))
    assert result == Score(ghosts=3, lost=1, found=3, rmse_m=rmse_m, people=1 / 3, sheeting=0.5)
    assert result.wrong == 4


def wall_with_post(focus_px=0):
    """A wall at 8 m, with a post at 3 m in column 2, and sky from column 9 on."""
    range_m = np.full((10, 12), 8.0)
    range_m[:, 2], range_m[:, 9:] = 3, NAN
    truth = SimpleNamespace(
        nearest_m=range_m,
        farthest_m=range_m,
        coverage=np.isfinite(range_m),
        reflectivity=np.full(range_m.shape, 0.5),
        focus_px=focus_px,
    )
    return SimpleNamespace(range_m=range_m.copy(), clear_range_m=np.nan_to_num(range_m, nan=50)), truth


@pytest.mark.parametrize(("focus_px", "ghosts"), [(0, [1, 3, 4, 9, 10]), (1, [1, 4, 10])])
def test_with_soft_focus_a_pixel_may_report_a_neighbours_surface_but_not_a_range_between(focus_px, ghosts):
    depth, truth = wall_with_post(focus_px)
    depth.range_m[5, [1, 3, 4, 9, 10]] = 5.5, 3, 3, 8, 8
    assert np.flatnonzero(ghost_pixels(depth, truth)[5]).tolist() == ghosts


def test_a_phantom_is_a_patch_of_near_points_in_empty_space():
    depth, truth = wall_with_post()
    depth.range_m[0, 3:9], depth.range_m[:, 11] = 9, 10.5  # behind the wall, and too far
    assert score_space(depth, truth).phantom == 0
    depth.range_m[[4, 5, 6, 7, 9], [7, 8, 9, 10, 4]] = 6
    assert score_space(depth, truth).phantom == 4


def test_the_clear_range_answers_for_solid_surfaces_and_counts_only_empty_space():
    depth, truth = wall_with_post()
    depth.clear_range_m[:, 2], depth.clear_range_m[:, 0] = 8, 2
    truth.reflectivity[3, 2] = 0.09
    result = score_space(depth, truth)
    assert (result.overlooked, result.empty_m, result.clear_m) == (6, 970, 910)
