"""Triangle meshes from files and from trimesh."""

import gc
import hashlib
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError
from ads6311_sim.scene.checked import FARTHEST_M, SceneError
from ads6311_sim.scene.shapes import MOST_TRIANGLES, Triangles, check_triangles

MOST_MESH_BYTES = 84 + 50 * MOST_TRIANGLES  # a binary STL file at the limit
MOST_TEXT_MESH_BYTES = 40_000_000  # for formats that may be text, whose reading takes up to 17 times their size
_MANY_TRIANGLES = 500_000
FORMATS = (".stl", ".ply", ".obj", ".off", ".glb", ".gltf")
_Y_UP = (".glb", ".gltf")

_in_use: weakref.WeakValueDictionary[tuple[object, ...], Triangles] = weakref.WeakValueDictionary()


def load_mesh(source: Path | Any, scale: float, up: str | None) -> Triangles:
    """From a file, or from anything with vertices and faces. Objects that use the same mesh share one copy."""
    if isinstance(source, Path):
        identity, up = _check_file(source), up or ("y" if source.suffix.lower() in _Y_UP else "z")
    else:
        check_triangles(len(source.faces))
        identity = tuple(hashlib.sha1(np.asarray(each).tobytes()).digest() for each in (source.vertices, source.faces))
    if (triangles := _in_use.get(key := (*identity, scale, up))) is None:
        vertices, faces = _read(source) if isinstance(source, Path) else _arrays(source)
        if len(faces) > _MANY_TRIANGLES:
            gc.collect()  # trimesh's copies are several times as large, and hold each other
        vertices *= scale
        if up == "y" and vertices.shape[1:] == (3,):
            vertices[:, 1], vertices[:, 2] = -vertices[:, 2], vertices[:, 1].copy()
        triangles = _in_use[key] = Triangles(vertices, faces)
    if triangles.radius_m > FARTHEST_M:
        raise SceneError(
            f"The mesh is {2 * triangles.radius_m:.0f} m across. If it is in mm, set scale = 0.001.", "file"
        )
    return triangles


def _check_file(path: Path) -> tuple[object, ...]:
    """What tells this file, as it is now, from any other."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise SceneError(f"{path} is not a known kind of mesh. Use one of: {', '.join(FORMATS)}.", "file")
    if not path.is_file():
        raise SceneError(
            f"There is no mesh file {path}. Check the path, which starts at the scene file's folder.", "file"
        )
    status, most = path.stat(), MOST_MESH_BYTES if suffix in (".stl", ".glb") else MOST_TEXT_MESH_BYTES
    if status.st_size > most:
        raise SceneError(f"{path} is over the limit of {most / 1e6:.0f} MB for {suffix}. Simplify the mesh.", "file")
    return path.resolve(), status.st_size, status.st_mtime_ns


def _arrays(mesh: Any) -> tuple[NDArray[np.float32], NDArray[Any]]:
    return np.array(mesh.vertices, np.float32), np.array(mesh.faces)


def _read(path: Path) -> tuple[NDArray[np.float32], NDArray[Any]]:
    try:
        import trimesh
    except ImportError as error:
        raise InputError("Mesh files need trimesh. Install it with: pip install 'ads6311[mesh]'") from error
    try:
        mesh = trimesh.load(path, process=False, skip_materials=True)
    except Exception as error:  # each of its readers fails in its own ways
        raise SceneError(f"{path} cannot be read as a mesh ({error}). Export it again.", "file") from error
    if isinstance(mesh, trimesh.Scene):
        pieces = [mesh.graph[node] for node in mesh.graph.nodes_geometry]
        pieces = [(pose, mesh.geometry[name]) for pose, name in pieces if hasattr(mesh.geometry[name], "faces")]
        check_triangles(sum(len(piece.faces) for _, piece in pieces))  # before the copies of a piece are made
        moved = (
            trimesh.Trimesh(trimesh.transform_points(each.vertices, pose), each.faces, process=False)
            for pose, each in pieces
        )
        mesh = trimesh.util.concatenate(list(moved))
    if not len(getattr(mesh, "faces", ())):
        raise SceneError(f"{path} holds no triangles. Export it again, as a mesh.", "file")
    return _arrays(mesh)
