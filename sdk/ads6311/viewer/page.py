"""One browser's controls and scene."""

import contextlib
import functools
import time
from typing import Any, get_args

import numpy as np
import viser

from ads6311.painting import GHOST, PAGE, TEXT
from ads6311.viewer import markup
from ads6311.viewer.board import Board, Rate, State
from ads6311.viewer.cloud import PIXEL_RAD, SURFACE, Cloud, Colouring, Look, fitting_span_m, paint
from ads6311.viewer.pixel import inspect
from ads6311.viewer.snapshot import Snapshot
from ads6311_core.geometry import COLS, ROWS
from ads6311_drivers.frames import GreyFrame

MOST_HZ = 30  # a faster sensor's frames are skipped
_GHOST_SIZE = 0.2  # of a point's
_MARKER_REACH = 0.98  # of the picked point's range, so that its neighbours do not cover the marker
_DEGLARED, _RAW = "de-glared", "raw"
_NO_POINTS = np.empty((0, 3), np.float32)


def decorate(server: viser.ViserServer) -> None:
    """What is the same for every browser."""
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False, brand_color=SURFACE)
    server.gui.set_panel_label("ADS6311")
    server.gui.main_panel.dock_right()
    server.gui.main_panel.set_width(290)
    server.scene.configure_default_lights(False)
    server.scene.configure_environment_map(None)
    server.scene.set_background_image(np.full((2, 2, 3), PAGE, np.uint8), "png")


class Page:
    """Each browser has its own, on a thread of its own. All of them share the source, its pause and its position."""

    def __init__(self, server: viser.ViserServer, client: viser.ClientHandle, board: Board) -> None:
        self._server, self._client, self._board, self._rate = server, client, board, Rate()
        self._drawn: tuple[Snapshot, Look] | None = None
        self._cloud: Cloud | None = None
        self._shown_hz: float | None = None
        self._pixel_m = 0.0
        self._add_controls()
        self._add_inspector()
        scene = client.scene
        add_points = functools.partial(scene.add_point_cloud, precision="float32", point_shading="flat")
        self._points = add_points("/cloud", _NO_POINTS, TEXT, point_shape="rounded")
        self._overlay = add_points("/ghosts", _NO_POINTS, GHOST, point_shape="circle")
        self._marker = add_points("/picked", _NO_POINTS, TEXT, point_shape="circle")
        self._axes = scene.add_frame("/sensor", axes_length=0.2, axes_radius=0.004, visible=False)
        scene.on_click()(self._pick)

    def run(self) -> None:
        """Until the browser leaves or the viewer stops."""
        client = self._client
        while not (state := self._board.state).stopped and client.client_id in self._server.get_clients():
            began_s = time.monotonic()
            self.draw(state)
            # A render is the only receipt that viser has. Without one, frames would pile up in a slow or hidden tab.
            with contextlib.suppress(RuntimeError):  # the browser has left, or could not render
                client.get_render(1, 1)
            time.sleep(max(began_s + 1 / MOST_HZ - time.monotonic(), 0))
            self._board.wait(state)

    def draw(self, state: State) -> None:
        self._pause.label = "Play" if state.paused else "Pause"
        self._pause.icon = viser.Icon.PLAYER_PLAY if state.paused else viser.Icon.PLAYER_PAUSE
        self._pause.disabled = state.frame_count == 1
        self._position.visible = (state.frame_count or 0) > 1
        if state.frame_count:
            self._position.max = state.frame_count - 1
            if not self._scrubbing or not state.paused:
                _move(self._position, state.index)
        if state.paused:
            self._rate.reset()
            self._shown_hz = None
        if state.snapshot:
            self._draw_snapshot(state.snapshot, state.paused)
        points = len(self._cloud.points) - self._cloud.overlaid if self._cloud and not self._cloud.flat else None
        watch = state.snapshot.watch if state.snapshot else None
        self._vitals.content = markup.vitals(state.vitals, self._shown_hz, points, state.frame_count is not None, watch)

    def _draw_snapshot(self, snapshot: Snapshot, paused: bool) -> None:
        grey = isinstance(snapshot.frame, GreyFrame)
        if not self._drawn:
            _move(self._span, span_m := fitting_span_m(snapshot))
            self._span.max = max(Look().span_m[1], 2 * span_m[1])
        near_m, far_m = map(int, self._span.value)
        look = Look(
            raw=self._stage.value == _RAW,
            colouring=self._colouring.value,
            ghosts=self._ghosts.value,
            blinded=self._blinded.value,
            span_m=(near_m, max(far_m, near_m + 1)),
        )
        if not self._cloud or self._drawn != (snapshot, look):
            if not paused and not (self._drawn and self._drawn[0] is snapshot):
                self._shown_hz = self._rate.tick()
            self._cloud, self._drawn = paint(snapshot, look), (snapshot, look)
            if not self._pixel_m and len(self._cloud.points):
                self._aim(snapshot, self._cloud)
            solid = len(self._cloud.points) - self._cloud.overlaid
            with self._client.atomic():
                self._points.points, self._points.colors = self._cloud.points[:solid], self._cloud.colours[:solid]
                self._overlay.points = self._cloud.points[solid:]
        cloud = self._cloud
        row, col = (int(np.clip(each, 0, size - 1)) for each, size in zip(self._pixel.value, (ROWS, COLS), strict=True))
        self._stage.disabled = self._ghosts.disabled = grey or not snapshot.has_raw
        self._colouring.disabled = self._blinded.disabled = self._span.disabled = grey
        self._points.point_size = size_m = self._pixel_m * self._size.value
        self._overlay.point_size = _GHOST_SIZE * size_m
        picked, eye = cloud.points[cloud.pixels == row * COLS + col], self._axes.position
        self._marker.points, self._marker.point_size = eye + (picked - eye) * _MARKER_REACH, 2.5 * self._pixel_m
        self._picture.content = markup.picture(cloud.picture, row, col)
        self._legend.content = markup.legend(cloud)
        if grey:
            self._echoes.content = markup.note("A grey frame has no ranges. Use echo or histogram mode for points.")
        else:
            advice = markup.note("Points need the lens coefficients: give --lens.") * cloud.flat
            self._echoes.content = markup.pixel(inspect(snapshot, row, col), snapshot.shots is not None) + advice

    def _aim(self, snapshot: Snapshot, cloud: Cloud) -> None:
        """Look at the first points from behind the sensor and to one side, where depth shows."""
        origin, ahead = np.zeros(3, np.float32), np.array([1, 0, 0], np.float32)
        if not cloud.flat:
            depth = snapshot.depth()
            assert depth.rays is not None
            origin[:], ahead[:] = 0 if depth.origin_m is None else depth.origin_m, depth.rays[ROWS // 2, COLS // 2]
            self._axes.position, self._axes.visible = origin, True
        reach_m = float(cloud.points[0, 0] if cloud.flat else np.median(np.linalg.norm(cloud.points - origin, axis=1)))
        aside = np.zeros(3) if cloud.flat else np.cross((0, 0, 0.25), ahead) + np.array((0, 0, 0.15))
        self._pixel_m = reach_m * PIXEL_RAD * (1.2 if cloud.flat else 0.75)
        for camera in (self._server.initial_camera, self._client.camera):
            camera.position = origin + reach_m * (aside - 0.3 * ahead)
            camera.look_at = origin + reach_m * ahead

    def _add_controls(self) -> None:
        gui, self._scrubbing = self._client.gui, False
        laser = "turns the laser off" if self._board.state.owns_laser else "does not touch any laser"
        self._pause = gui.add_button("Pause", hint=f"A pause holds the frame, and {laser}.")
        self._position = gui.add_slider("Frame", 0, 1, 1, 0, visible=False)
        with gui.add_folder("View"):
            self._stage = gui.add_dropdown("Depth", (_DEGLARED, _RAW))
            self._colouring = gui.add_dropdown("Colour by", get_args(Colouring))
            self._span = gui.add_multi_slider(
                "Range, m", *Look().span_m, 1, Look().span_m, min_range=1, hint="The ends of the colour scale."
            )
            self._ghosts = gui.add_checkbox("Ghosts", False, hint="Raw points that de-glaring removed.")
            self._blinded = gui.add_checkbox("Blinded", False, hint="Where glare could hide a dim surface.")
            self._size = gui.add_slider("Point size", 0.2, 4.0, 0.1, 1.0)
        with gui.add_folder("Stream"):
            self._vitals = gui.add_html(markup.note("Waiting for the first frame."))
        self._pause.on_click(self._toggle)
        self._position.on_update(self._scrub)
        for control in (self._stage, self._colouring, self._span, self._ghosts, self._blinded, self._size):
            control.on_update(self._redraw)

    def _add_inspector(self) -> None:
        gui = self._client.gui
        panel = gui.add_panel()
        with panel.add_tab("Image and echoes"):
            self._picture = gui.add_html("")
            self._legend = gui.add_html("")
            self._pixel = gui.add_vector2(
                "Row, column",
                (ROWS // 2, COLS // 2),
                min=(0, 0),
                max=(ROWS - 1, COLS - 1),
                step=1,
                hint="Or click a point of the cloud.",
            )
            self._echoes = gui.add_html("")
        panel.dock_left()
        panel.set_width(340)
        self._pixel.on_update(self._redraw)

    # viser runs coroutines in the order of their events, and plain functions in any order.

    async def _redraw(self, _: Any) -> None:
        self._board.post()

    async def _toggle(self, _: Any) -> None:
        self._scrubbing = False
        self._board.post(paused=not self._board.state.paused)

    async def _scrub(self, event: viser.GuiEvent[Any]) -> None:
        if event.client:  # and not `draw`, which moves the slider too
            self._scrubbing = True
            self._board.post(paused=True, wanted=int(np.clip(event.target.value, 0, self._position.max)))

    def _pick(self, event: viser.SceneClickEvent) -> None:
        if self._cloud and (pixel := self._cloud.pick(event.ray_origin, event.ray_direction)):
            _move(self._pixel, pixel)


def _move(control: Any, value: object) -> None:
    """viser's type hints call a control's value read-only."""
    control.value = value
