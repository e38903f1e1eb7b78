import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import VirtualModule
from ads6311_sim.address import parse
from ads6311_sim.objects import Box, Mount, Plane, compose
from ads6311_sim.scene.lens import Lens
from ads6311_sim.scene_file import load_scene

MIDDLE = {"mode": "histogram", "bins": 256, "roi": Roi(first_band=16, bands=1, first_segment=7, segments=2)}
WALL = Plane(position_m=(8, 0), normal=(1, 0, 0), material={"albedo": 0.8})


def summed(take, module):
    return take(module, exposure=4000, **MIDDLE).histograms[96:102, 112:144].sum(axis=(0, 1), dtype=float)


def test_fog_dims_a_wall_and_returns_light_from_the_air_before_it(take, perfect_unit):
    modules = [VirtualModule(compose([WALL], sunlight_lux=0, visibility_m=v), perfect_unit) for v in (None, 48)]
    clear, foggy = (summed(take, module) for module in modules)
    air = np.median(foggy[74:79])
    assert (foggy[82:96].sum() - 5 * air) / clear[82:96].sum() == pytest.approx(np.exp(-1), rel=0.08)
    assert not clear[:80].any() and air > 0 and not foggy[140:].any()
    assert 22 < foggy[:80].argmax() < 32 and not foggy[:15].any()  # the beam enters the view within 1.5 m
    for module in modules:
        assert module.truth().reflectivity[96, 128] == pytest.approx(0.8, rel=1e-3)
    assert module.truth().reflectivity[96, 20] < 0.6  # seen at a slant


def test_the_suns_disc_is_one_pixel_unless_it_is_hidden_or_outside_the_field():
    def lamps(*things, sun_deg=(20, 0), **mount):
        return compose(things, sunlight_lux=100_000, sun_deg=sun_deg, sensor=Mount(**mount)).view(Lens()).lamps

    ((row, col, per_ns),) = lamps(yaw_deg=20)
    assert (row, col) == (96, 128) and per_ns == pytest.approx(46_000 * 0.01, rel=0.01)
    ((row, col, _),) = lamps(sun_deg=(20, 10))
    assert row < 80 and col < 95
    assert not lamps(Box(position_m=(5, 1.8), size_m=(1, 2, 3))) and not lamps(sun_deg=(100, 10))


def test_a_scene_file_takes_fog_and_sun_and_refuses_what_cannot_be(tmp_path):
    def load(line):
        (path := tmp_path / "scene.toml").write_text(f'{line}\n[[objects]]\nkind = "plane"')
        return load_scene(path)

    scene = load("visibility_m = 50\nsun_deg = [10, 20]")
    assert (scene.visibility_m, scene.sun_deg) == (50, (10, 20))
    for line, words in (("visibility_m = 0", "line 1.*visibility_m"), ("sun_deg = 10", "two angles")):
        with pytest.raises(InputError, match=words):
            load(line)


def test_heat_delays_and_dims_the_laser_and_raises_the_dark_counts(take, perfect_unit, unit):
    scene = compose([WALL], sunlight_lux=0)
    room, hot = (summed(take, VirtualModule(scene, perfect_unit, temperature_c=c)) for c in (25, 65))
    assert 0.75 < hot.sum() / room.sum() < 0.93
    assert 0.02 < 0.1136 * np.arange(256) @ (hot / hot.sum() - room / room.sum()) < 0.12
    module = parse("sim://child?temperature_c=65").build()
    assert 16 <= np.median(module.unit.dark_hz) / np.median(unit.dark_hz) <= 32
    assert module.unit.dead_time.dead_ns > unit.dead_time.dead_ns
    with module.open_device(Settings()) as device:
        assert device.telemetry().laser_temperature_c == 65
