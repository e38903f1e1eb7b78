"""CPU time that the viewer spends on a frame, de-glaring apart. Exits 1 if a target is missed."""

import itertools
import types

from harness import finish, heading, row, typical

import ads6311
from ads6311.viewer.board import Board, State
from ads6311.viewer.page import MOST_HZ, Page
from ads6311.viewer.server import Server
from ads6311.viewer.snapshot import Snapshot

TARGET_MS = 1000 / MOST_HZ / 2  # half a core at the page's top rate


def main() -> None:
    with ads6311.open("sim://stop-sign") as sensor:
        calibration = sensor.find_calibration()
        depths = itertools.cycle(list(itertools.islice(sensor.depth(calibration), 2)))
    leave_raw = ads6311.Deglarer(calibration, "none")
    server = Server("127.0.0.1", 0)
    # With no browser, the server's own controls stand in for a browser's. Messages are queued, but not sent.
    client = types.SimpleNamespace(
        gui=server.gui, scene=server.scene, atomic=server.atomic, camera=server.initial_camera
    )
    page = Page(server, client, Board())

    def draw() -> None:
        depth = next(depths)
        page.draw(State(snapshot=Snapshot(depth.frame, None, leave_raw, depth)))

    heading("Viewer")
    for name, ghosts, most_ms in (("drawing", False, TARGET_MS), ("drawing, raw depth and ghosts", True, None)):
        page._ghosts.value = ghosts
        row(name, 1e3 * typical(draw).cpu_s, "ms/frame", most=most_ms)
    server.stop()
    finish()


if __name__ == "__main__":
    main()
