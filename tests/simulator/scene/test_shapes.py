import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_sim import Material, Part, Scene
from ads6311_sim.scene.lens import Lens, spad_rays
from ads6311_sim.scene.shapes import Box, Cone, Ellipsoid, Polygon

SOLIDS = {
    Box((3, 1, -1), (1, 0.8, 0.6)): lambda x, y, z: (abs(x - 3) <= 0.5) & (abs(y - 1) <= 0.4) & (abs(z + 1) <= 0.3),
    Ellipsoid((3, -1, 0.5), (0.3, 0.5, 0.7)): lambda x, y, z: (
        ((x - 3) / 0.3) ** 2 + ((y + 1) / 0.5) ** 2 + ((z - 0.5) / 0.7) ** 2 <= 1
    ),
    Cone((3, 0.5, -1.5), 0.8, 0.6, 0.3): lambda x, y, z: (
        (abs(z + 1.1) <= 0.4) & (np.hypot(x - 3, y - 0.5) <= 0.6 - 0.3 * (z + 1.5) / 0.8)
    ),
}


def view_of(*shapes):
    return Scene(tuple(Part(str(index), shape, Material(1.0)) for index, shape in enumerate(shapes))).view(Lens())


@pytest.mark.parametrize("shape", SOLIDS, ids=lambda shape: type(shape).__name__)
def test_a_ray_stops_where_walking_along_it_enters_the_solid(shape):
    rays, steps_m = spad_rays(Lens())[::9, ::9], np.arange(2, 4.5, 0.002, dtype=np.float32)
    inside = SOLIDS[shape](*(rays[..., axis, None] * steps_m for axis in range(3)))
    walked = np.where(inside.any(axis=2), steps_m[inside.argmax(axis=2)], np.nan)
    cast = view_of(shape).range_m[::9, ::9]
    assert np.isfinite(walked).sum() > 80
    assert (~np.isclose(cast, walked, atol=0.003, equal_nan=True)).sum() <= 1  # a ray may graze between two steps


@pytest.mark.parametrize("shape", SOLIDS, ids=lambda shape: type(shape).__name__)
def test_brightness_follows_the_slope_of_the_surface(shape):
    view, rays = view_of(shape), spad_rays(Lens())
    points = rays.astype(float) * view.range_m[..., None]
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    cosine = np.abs((normals * rays).sum(axis=2)) / np.linalg.norm(normals, axis=2)
    error = np.abs(view.flux / (5 * cosine * np.sqrt(rays[..., 0]) / view.range_m**2) - 1)
    assert np.nanpercentile(error, 85) < 0.02


def test_an_octagon_has_its_area_and_hides_what_is_behind_it_in_either_order():
    sign, wall = Polygon((4, 0, 0), 0.9, 8), Box((6, 0, 0), (1, 3, 3))
    first, second = view_of(sign, wall), view_of(wall, sign)
    assert np.array_equal(first.range_m, second.range_m, equal_nan=True)
    spad_m = 4 / 3 / 122.57
    assert (first.label == 0).sum() * spad_m**2 == pytest.approx(0.8284 * 0.9**2, rel=0.02)


def test_an_impossible_material_is_refused():
    with pytest.raises(InputError, match="albedo from 0 to 1"):
        Material(50)
