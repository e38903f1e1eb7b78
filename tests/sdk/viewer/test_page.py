import itertools
import types

import pytest

import ads6311
from ads6311.viewer import Viewer
from ads6311.viewer.board import Board, State
from ads6311.viewer.page import Page
from ads6311.viewer.server import Server
from ads6311.viewer.snapshot import Snapshot


@pytest.fixture
def page():
    """Drawn with the server's own controls, which are the same as a browser's."""
    server = Server("127.0.0.1", 0)
    client = types.SimpleNamespace(
        gui=server.gui, scene=server.scene, atomic=server.atomic, camera=server.initial_camera
    )
    yield Page(server, client, Board())
    server.stop()


def test_with_no_lens_or_calibration_the_page_shows_a_picture_and_asks_for_the_lens(page, snapshot):
    page._ghosts.value, page._colouring.value = True, "intensity"
    page.draw(State(snapshot=Snapshot(snapshot.frame, ads6311.Deglarer(None, "none"), None)))

    assert "--lens" in page._echoes.content
    assert "counts" in page._legend.content
    assert page._ghosts.disabled
    assert len(set(page._points.points[:, 0])) == 1


def test_ghosts_do_not_count_as_points(page, snapshot):
    page._ghosts.value = True
    page.draw(State(snapshot=snapshot))
    assert f">{len(snapshot.depth().points()):,}<" in page._vitals.content


def test_a_grey_frame_is_shown_as_a_picture(page, bands):
    with ads6311.open("sim://stop-sign?mode=grey", settings=bands) as sensor:
        page.draw(State(snapshot=Snapshot(next(iter(sensor)), None, None)))

    assert "no ranges" in page._echoes.content
    assert page._points.colors.max() == 255 > page._points.colors.min()


def test_the_page_tells_of_a_dirty_window(page, calibration, bands):
    with ads6311.open("sim://stop-sign?defect=dirty-window,smudge", settings=bands) as sensor:
        with Viewer(sensor, calibration, port=0) as viewer:
            for frame in itertools.islice(sensor, 3):
                page.draw(State(snapshot=viewer._snap(frame)))
        assert sensor.watch.glare_outgrown
    assert "Clean the window" in page._vitals.content


def test_a_swapped_unit_is_not_shown(page, calibration):
    with ads6311.open("sim://child?unit=5") as sensor:
        stolen = calibration.model_copy(update={"serial": sensor.serial})
        with Viewer(sensor, stolen, port=0) as viewer, pytest.raises(ads6311.CalibrationError, match="swapped"):
            page.draw(State(snapshot=viewer._snap(next(iter(sensor)))))
