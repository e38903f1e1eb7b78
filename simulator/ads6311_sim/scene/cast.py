"""Ray casting, sixteen neighbouring SPADs at once. Each part is met in its own axes, about its own centre."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.jit.kernels import helper, kernel
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    anywhere,
    lane,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS, Lens, spad_rays
from ads6311_sim.scene.tree import Tree

TILE_ROWS = 9  # a part is tried only on the tiles of 9 by 16 SPADs that its bounding ball touches
RANGE, PART, COSINE, LIT = range(4)  # what is kept of each ray's nearest hit
_FAR_M = 1e30
_NEAREST_M = 1e-4  # the sensor does not see a surface that it lies in
_OVERLAP = 1e-3  # of a triangle's size, so that rounding opens no crack between neighbours

Floats = NDArray[np.float32]
Vector = tuple[Lanes, Lanes, Lanes]
Hit = tuple[Lanes, Lanes, Lanes]  # the distance, and the unit normal's product with the ray and with the light


class Placed(NamedTuple):
    """Parts as the sensor finds them at one moment."""

    turn: Floats
    """[parts, 3, 3]: from the sensor's axes to the part's."""
    eye: Floats
    """[parts, 3]: the sensor, in the part's axes."""
    light: Floats
    """[parts, 3]: towards the steady light, in the part's axes."""
    ball: Floats
    """[parts, 4]: the centre of its bounding ball in the sensor's axes, and the radius."""


class Solids(NamedTuple):
    """Convex solids: each is what lies behind all of its faces and inside its curved surface."""

    starts: NDArray[np.int64]
    """[parts + 1]: where each one's faces begin."""
    faces: Floats
    """[faces, 4]: a unit normal n and a height h, for n . p <= h."""
    curves: Floats
    """[parts, 5]: a x^2 + b y^2 + c z^2 + d z + e <= 0. All zeros for none."""


@functools.lru_cache(maxsize=1)
def rays_and_tiles(lens: Lens) -> tuple[Floats, Floats]:
    """Unit rays [3, 576, 768], and the cone about each tile [64, 5, 48]: its axis, and its half angle's cos and sin."""
    rays = np.ascontiguousarray(spad_rays(lens).transpose(2, 0, 1))
    tiles = rays.reshape(3, SPAD_ROWS // TILE_ROWS, TILE_ROWS, SPAD_COLS // WIDTH, WIDTH)
    axis = tiles[:, :, TILE_ROWS // 2, :, WIDTH // 2]
    angle = np.arccos(np.einsum("krycx,krc->rycx", tiles, axis).min(axis=1).min(axis=2).clip(-1, 1)) + 2e-3
    return rays, np.stack([*axis, np.cos(angle), np.sin(angle)], axis=1)


def no_hits(rows: int) -> Floats:
    """[4, rows, 768], for `cast` to fill. The part is -1 where a ray has met nothing."""
    hits = np.zeros((4, rows, SPAD_COLS), np.float32)
    hits[RANGE], hits[PART] = _FAR_M, -1
    return hits


@helper
def _dot(vector: Vector, rows: Floats, row: int) -> Lanes:
    product: Lanes = vector[0] * rows[row, 0] + vector[1] * rows[row, 1] + vector[2] * rows[row, 2]
    return product


@helper
def _meet_solid(ray: Vector, placed: Placed, solids: Solids, part: int) -> Hit:
    """Where the ray enters, or leaves if the sensor is inside."""
    eye, light, curve = placed.eye[part], placed.light, solids.curves[part]
    # Starting from the point nearest to the centre keeps float32 exact enough for a thin pole far away.
    start = 0.0 - _dot(ray, placed.eye, part)
    at = ray[0] * start + eye[0], ray[1] * start + eye[1], ray[2] * start + eye[2]
    enter, leave = splat(-_FAR_M), splat(_FAR_M)
    enter_face = leave_face = splat(-1.0)
    if curve[0] > 0:
        a = curve[0] * ray[0] * ray[0] + curve[1] * ray[1] * ray[1] + curve[2] * ray[2] * ray[2]
        b = curve[0] * at[0] * ray[0] + curve[1] * at[1] * ray[1] + (curve[2] * at[2] + curve[3] / 2) * ray[2]
        c = curve[0] * at[0] * at[0] + curve[1] * at[1] * at[1] + (curve[2] * at[2] + curve[3]) * at[2] + curve[4]
        a = where(absolute(a) > 1e-9, a, 1e-9)
        square = b * b - a * c
        half = sqrt(maximum(square, 0.0))
        # A ray that is steeper than a cone's side crosses it once: inwards if the cone widens that way.
        enter = where((a > 0.0) | (ray[2] * curve[3] < 0.0), (0.0 - b - half) / a, enter)
        leave = where((a > 0.0) | (ray[2] * curve[3] > 0.0), (half - b) / a, leave)
        enter = where(square < 0.0, _FAR_M, enter)
    for face in range(solids.starts[part], solids.starts[part + 1]):
        slope = _dot(ray, solids.faces, face)
        slope = where(absolute(slope) > 1e-12, slope, 1e-12)
        cross = (solids.faces[face, 3] - _dot(at, solids.faces, face)) / slope
        inwards, outwards = where(slope < 0.0, cross, -_FAR_M), where(slope < 0.0, _FAR_M, cross)
        enter_face, enter = where(inwards > enter, face, enter_face), maximum(inwards, enter)
        leave_face, leave = where(outwards < leave, face, leave_face), minimum(outwards, leave)
    outside = enter + start > _NEAREST_M
    step, met = where(outside, enter, leave), where(outside, enter_face, leave_face)
    distance = where((leave >= enter) & (step + start > _NEAREST_M), step + start, _FAR_M)
    step = where(distance < _FAR_M, step, 0.0)
    x, y = curve[0] * (at[0] + step * ray[0]), curve[1] * (at[1] + step * ray[1])
    z = curve[2] * (at[2] + step * ray[2]) + curve[3] / 2
    for face in range(solids.starts[part], solids.starts[part + 1]):
        this, normal = absolute(met - face) < 0.5, solids.faces[face]
        x, y, z = where(this, normal[0], x), where(this, normal[1], y), where(this, normal[2], z)
    scale = 1.0 / sqrt(x * x + y * y + z * z + 1e-30)
    return distance, (x * ray[0] + y * ray[1] + z * ray[2]) * scale, _dot((x, y, z), light, part) * scale


@helper
def _meet_mesh(ray: Vector, placed: Placed, tree: Tree, part: int, nearest: Lanes, stack: NDArray[np.int64]) -> Hit:
    """The nearest triangle, from either side, if it is nearer than `nearest`. Moeller and Trumbore's test."""
    eye, light, boxes = placed.eye[part], placed.light[part], tree.boxes
    over_x = 1.0 / where(absolute(ray[0]) > 1e-12, ray[0], 1e-12)
    over_y = 1.0 / where(absolute(ray[1]) > 1e-12, ray[1], 1e-12)
    over_z = 1.0 / where(absolute(ray[2]) > 1e-12, ray[2], 1e-12)
    cosine = lit = splat(0.0)
    stack[0], depth = 1, 1
    while depth:
        depth -= 1
        node = stack[depth]
        x0, x1 = (boxes[node, 0] - eye[0]) * over_x, (boxes[node, 3] - eye[0]) * over_x
        y0, y1 = (boxes[node, 1] - eye[1]) * over_y, (boxes[node, 4] - eye[1]) * over_y
        z0, z1 = (boxes[node, 2] - eye[2]) * over_z, (boxes[node, 5] - eye[2]) * over_z
        enter = maximum(maximum(minimum(x0, x1), minimum(y0, y1)), maximum(minimum(z0, z1), 0.0))
        leave = minimum(minimum(maximum(x0, x1), maximum(y0, y1)), minimum(maximum(z0, z1), nearest))
        if not anywhere(leave * 1.00001 >= enter):
            continue
        if node < len(tree.leaves):
            axis = tree.axes[node]
            nearer = 2 * node + (eye[axis] > boxes[2 * node + 1, axis])
            stack[depth], stack[depth + 1], depth = nearer ^ 1, nearer, depth + 2
            continue
        for index in range(tree.leaves.shape[1]):
            t = tree.leaves[node - len(tree.leaves), index]
            sx, sy, sz = eye[0] - t[0], eye[1] - t[1], eye[2] - t[2]
            nx, ny, nz = t[4] * t[8] - t[5] * t[7], t[5] * t[6] - t[3] * t[8], t[3] * t[7] - t[4] * t[6]
            slope = ray[0] * nx + ray[1] * ny + ray[2] * nz
            u = ray[0] * (sy * t[8] - sz * t[7]) + ray[1] * (sz * t[6] - sx * t[8]) + ray[2] * (sx * t[7] - sy * t[6])
            v = ray[0] * (t[4] * sz - t[5] * sy) + ray[1] * (t[5] * sx - t[3] * sz) + ray[2] * (t[3] * sy - t[4] * sx)
            over = 1.0 / slope
            u, v, distance = u * over, v * over, over * -(sx * nx + sy * ny + sz * nz)
            inside = minimum(minimum(u, v), 1.0 - u - v) > -_OVERLAP
            met = inside & (distance > _NEAREST_M) & (distance < nearest)
            if anywhere(met):
                scale = 1 / np.sqrt(float(nx) * nx + float(ny) * ny + float(nz) * nz)
                nearest, cosine = where(met, distance, nearest), where(met, slope * scale, cosine)
                lit = where(met, (nx * light[0] + ny * light[1] + nz * light[2]) * scale, lit)
    return nearest, cosine, lit


@kernel
def cast(
    rays: Floats,
    tiles: Floats,
    top: int,
    placed: Placed,
    parts: NDArray[np.int64],
    solids: Solids | None,
    tree: Tree | None,
    stack: NDArray[np.int64],
    hits: Floats,
) -> None:
    """Bring `hits`, whose first row is the SPAD row `top`, up to date with those parts.

    They are either `solids`, or all copies of the mesh `tree`. Only the code for the kind in use is ever compiled.
    """
    for part in parts:
        x, y, z, radius = placed.ball[part, 0], placed.ball[part, 1], placed.ball[part, 2], placed.ball[part, 3]
        square = x * x + y * y + z * z - radius * radius
        along, turn = np.sqrt(max(square, 0)), placed.turn[part]
        for down in range(top // TILE_ROWS, (top + hits.shape[1]) // TILE_ROWS):
            for first in range(0, tiles.shape[2], WIDTH):
                reach = load(tiles, (down, 0, first)) * x + load(tiles, (down, 1, first)) * y
                reach = reach + load(tiles, (down, 2, first)) * z - load(tiles, (down, 3, first)) * along
                reach = reach + load(tiles, (down, 4, first)) * radius if square > 0 else splat(1.0)
                for side in range(WIDTH * anywhere(reach > 0.0)):
                    col = WIDTH * (first + side)
                    for row in range(TILE_ROWS * down, TILE_ROWS * (down + (lane(reach, side) > 0))):
                        seen = load(rays, (0, row, col)), load(rays, (1, row, col)), load(rays, (2, row, col))
                        ray = _dot(seen, turn, 0), _dot(seen, turn, 1), _dot(seen, turn, 2)
                        distance = cosine = lit = nearest = load(hits, (RANGE, row - top, col))
                        if solids is not None:
                            distance, cosine, lit = _meet_solid(ray, placed, solids, part)
                        if tree is not None:
                            distance, cosine, lit = _meet_mesh(ray, placed, tree, part, nearest, stack)
                        nearer = distance < nearest
                        if anywhere(nearer):
                            found = distance, splat(part), absolute(cosine), where(cosine > 0.0, 0.0 - lit, lit)
                            for kept in range(4):
                                place = kept, row - top, col
                                store(hits, place, where(nearer, found[kept], load(hits, place)))
