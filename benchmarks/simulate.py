"""The simulator's speed and memory, through the driver and on every core. Exits 1 if a target is missed."""

import os
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import trimesh
from harness import Cost, finish, fresh, heading, median, peak_mb, row, timed

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, MAX_BINS, ROWS
from ads6311_drivers.device import Device
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import SCENES, Scene, SimulatedFixture, VirtualModule
from ads6311_sim.objects import Box, Cone, Mesh, Mount, Person, Sign, Thing, compose
from ads6311_sim.scene.shapes import MOST_TRIANGLES
from ads6311_sim.scene.world import MOST_OBJECTS
from ads6311_sim.scene_file import load_scene

MOST_STREAMING_MB = 200
MOST_MB = 1000
MOST_GROWTH = 10
TINY = Roi(first_band=16, bands=1, first_segment=8, segments=1)


def frame_times(module: VirtualModule, settings: Settings, count: int) -> list[Cost]:
    with Device(module.control, module.data, module.clock, limits=module.limits) as device:
        device.configure(settings)
        with closing(device.frames()) as frames:
            return [timed(lambda: next(frames)) for _ in range(count)]


def steady(module: VirtualModule, settings: Settings, count: int) -> Cost:
    """The median frame after the first."""
    return median(frame_times(module, settings, count + 1)[1:])


def hall(*things: Thing, speed_m_s: float = 1.0) -> Scene:
    """A robot drives at a sign, and a worker crosses before it."""
    usual = [
        Box(name="hall", position_m=(3, 0), size_m=(12, 9, 4), material="wall-paint"),
        Sign(position_m=(4.5, -0.8)),
        Cone(position_m=(3.5, 1.5)),
        Person(position_m=(4, 1), vest=True, velocity_m_s=(0, -speed_m_s)),
    ]
    return compose([*usual, *things], sensor=Mount(velocity_m_s=(speed_m_s, 0), turn_deg_s=5 * speed_m_s))


def boxes(count: int) -> Scene:
    places = np.random.default_rng(0).uniform((2, -4, 0), (8, 4, 3.5), (count, 3))
    return hall(*(Box(position_m=place, size_m=(0.1, 0.1, 0.1), velocity_m_s=(0, 0.1)) for place in places))


def terrain(triangles: int) -> trimesh.Trimesh:
    """A rough floor that fills the lower half of the view."""
    side = int((triangles / 2) ** 0.5) + 1
    x, y = np.mgrid[1 : 8 : side * 1j, -4 : 4 : side * 1j].reshape(2, -1)
    first = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (first + np.array([0, 1, side, 1, side + 1, side])).reshape(-1, 3)
    return trimesh.Trimesh(np.c_[x, y, 0.3 + 0.2 * np.sin(3 * x) * np.sin(4 * y)], faces, process=False)


def first_frames(build: Callable[[], Scene], count: int = 1) -> Cost:
    """From nothing: making the scene and the module count too."""
    return timed(lambda: frame_times(VirtualModule(build()), Settings(), count))


def refusal(path: Path, text: str) -> Cost:
    path.write_text(text)

    def load() -> None:
        try:
            load_scene(path)
        except InputError as error:
            if "limit" in str(error):
                return
        raise SystemExit(f"{path.name} was not refused for its size.")

    return timed(load)


def largest_mb(path: Path) -> float:
    """The largest mesh file, moving, in the mode with the largest frames."""
    frame_times(VirtualModule(hall(Mesh(file=path))), Settings(mode="histogram"), 2)
    return peak_mb()


def every_mode() -> None:
    for mode in ("echo", "histogram", "grey"):
        frame_times(VirtualModule(), Settings(mode=mode, roi=TINY), 1)


def stream() -> tuple[Cost, float]:
    """The cost of the first frames, and the memory that numba alone takes."""
    numba.njit(lambda: 0)()  # the compiler's own memory is shared with the decoder and the DSP
    loaded_mb, cost = peak_mb(), timed(every_mode)
    frame_times(VirtualModule(), Settings(), 10)
    return cost._replace(peak_mb=peak_mb()), loaded_mb


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
            (cold, _), (warm, loaded_mb) = fresh(stream), fresh(stream)
        terrain(MOST_TRIANGLES).export(mesh := Path(folder, "terrain.stl"))
        mesh_mb = fresh(largest_mb, mesh)
        box = '[[objects]]\nkind = "box"\nposition_m = [3, 0]\nsize_m = [1, 1, 1]\n'
        refused = refusal(Path(folder, "large.toml"), box * (MOST_OBJECTS + 1))
    every_mode()
    few, many = terrain(50_000), terrain(500_000)
    first_frames(lambda: hall(Mesh(mesh=terrain(8))))
    growth = {
        "two frames, 500 to 5,000 moving boxes": [first_frames(lambda n=n: boxes(n), 2) for n in (500, 5000)],
        "two frames, 50,000 to 500,000 triangles": [
            first_frames(lambda m=m: hall(Mesh(mesh=m)), 2) for m in (few, many)
        ],
    }
    bench = VirtualModule()
    SimulatedFixture(bench).set_target("reflector", 3.5)
    draws = ROWS * COLS * MAX_BINS
    every_bin = timed(lambda: np.random.default_rng(0).binomial(3600, 1.5e-5, draws // 8))
    rows = [  # name, cost, most seconds on the wall
        ("still indoor scene, echo frame", steady(VirtualModule(), Settings(), 30), 1 / 20),
        ("  baseline: one numpy draw a bin", Cost(8 * every_bin.wall_s, 8 * every_bin.cpu_s), None),
        ("moving indoor scene, echo frame", steady(VirtualModule(hall()), Settings(), 5), 1 / 3),
        ("moving, histogram frame", steady(VirtualModule(hall()), Settings(mode="histogram"), 1), 2),
        ("noon sun, echo frame", steady(VirtualModule("noon-sun"), Settings(), 2), None),
        ("indoor histogram frame", steady(VirtualModule(), Settings(mode="histogram"), 3), 2),
        ("noon sun, histogram frame", steady(VirtualModule("noon-sun"), Settings(mode="histogram"), 2), 2),
        (
            "slowest first frame of a scene",
            max(frame_times(VirtualModule(each), Settings(), 1)[0] for each in SCENES),
            2,
        ),
        ("first frame, 500,000 triangles", first_frames(lambda: hall(Mesh(mesh=many, scale=0.9), speed_m_s=0)), 2),
        ("refusing a file past the limit", refused, 0.5),
        ("grey frame, laser off", steady(bench, Settings(mode="grey", laser_outputs=0), 10), None),
        ("histogram frame of 96 pixels", steady(bench, Settings(mode="histogram", roi=TINY), 200), None),
        ("compiling, decoder included", cold, 20),
    ]
    heading("Simulator")
    for name, cost, most_s in rows:
        row(name, 1e3 * cost.wall_s, "ms", most=most_s and 1e3 * most_s, beside=f"CPU: {1e3 * cost.cpu_s:,.1f}")
    for name, (small, large) in growth.items():
        row(name, large.wall_s / small.wall_s, "times", most=MOST_GROWTH, beside=f"from {small.wall_s:.2f} s")
    row("memory for a moving mesh at the limit", mesh_mb, "MB", most=MOST_MB)
    row("memory to stream, above numba's", warm.peak_mb - loaded_mb, "MB", most=MOST_STREAMING_MB, peak_mb=warm.peak_mb)
    finish()


if __name__ == "__main__":
    main()
