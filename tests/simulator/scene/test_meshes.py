import sys

import numpy as np
import pytest
import trimesh

from ads6311_core.errors import InputError
from ads6311_sim.objects import Box, Mesh, Mount, compose
from ads6311_sim.scene import meshes
from ads6311_sim.scene.lens import Lens, spad_rays
from ads6311_sim.scene.shapes import MOST_TRIANGLES, Triangles

POSE = {"position_m": (4, 0.5, 0.2), "yaw_deg": 30, "pitch_deg": 10, "material": "wood"}


def test_a_ray_stops_at_the_nearest_of_all_triangles():
    rng = np.random.default_rng(0)
    corners = rng.uniform((2, -3, -2), (6, 3, 2), (203, 1, 3)) + rng.normal(0, 0.4, (203, 3, 3))
    mesh = trimesh.Trimesh(corners.reshape(-1, 3), np.arange(609).reshape(-1, 3), process=False)
    cast = compose([Mesh(mesh=mesh)], sensor=Mount(position_m=(0, 0, 0))).view(Lens()).range_m[::9, ::9]
    rays = spad_rays(Lens())[::9, ::9].astype(float)
    weights = np.einsum("tij,yxj->yxti", np.linalg.inv(corners.swapaxes(1, 2)), rays)  # the ray as a sum of corners
    nearest = np.fmin.reduce(np.where((weights >= 0).all(axis=3), 1 / weights.sum(axis=3), np.nan), axis=2)
    assert np.isfinite(nearest).mean() > 0.3
    assert (~np.isclose(cast, nearest, atol=1e-3, equal_nan=True)).mean() < 0.01  # edges overlap a little


@pytest.mark.parametrize("suffix", [".stl", ".obj", ".ply", ".glb"])
def test_a_box_from_a_file_in_mm_looks_like_a_box(tmp_path, suffix):
    bounds = [(-500, 0, -750), (500, 2000, 750)] if suffix == ".glb" else [(-500, -750, 0), (500, 750, 2000)]
    trimesh.creation.box(bounds=bounds).subdivide().subdivide().export(tmp_path / f"box{suffix}")
    ours = compose([Mesh(file=tmp_path / f"box{suffix}", scale=0.001, **POSE)]).view(Lens())
    theirs = compose([Box(size_m=(1, 1.5, 2), **POSE)]).view(Lens())
    for name in ("range_m", "flux", "steady_per_ns"):
        differ = ~np.isclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3, atol=0, equal_nan=True)
        assert differ.sum() < 0.003 * (theirs.label == 0).sum()


def test_copies_of_a_mesh_share_their_triangles():
    ball = trimesh.creation.icosphere(1)
    scene = compose([Mesh(name=str(y), mesh=ball, position_m=(6, y)) for y in (-2, 2)])
    assert scene.parts[0].shape is scene.parts[1].shape
    assert np.unique(scene.view(Lens()).label).tolist() == [-1, 0, 1]


def test_meshes_that_cannot_be_used_are_refused(tmp_path, monkeypatch):
    (tmp_path / "junk.ply").write_text("not a mesh")
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(meshes.MOST_MESH_BYTES + 1)
    for name, words in [("junk.ply", "Export it"), ("huge.stl", "limit"), ("no.stl", "no mesh"), ("a.dwg", ".obj")]:
        with pytest.raises(InputError, match=words):
            compose([Mesh(file=tmp_path / name)])
    with pytest.raises(InputError, match="limit of 2,000,000"):
        Triangles(np.eye(3), np.broadcast_to([0, 1, 2], (MOST_TRIANGLES + 1, 3)))
    with pytest.raises(InputError, match="missing"):
        Triangles(np.eye(3), [[0, 1, 3]])
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(InputError, match=r"ads6311\[mesh\]"):
        compose([Mesh(file=tmp_path / "junk.ply")])
