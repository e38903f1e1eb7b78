from pathlib import Path

import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_sim import VirtualModule
from ads6311_sim.address import parse
from ads6311_sim.objects import KINDS, Mount, Person, Plane, Sign, Waypoint, compose
from ads6311_sim.scene.world import MOST_OBJECTS, Material
from ads6311_sim.scene_file import MOST_FILE_BYTES, load_scene

CROSSING = Path(__file__).with_name("crossing.toml")


def test_a_file_and_python_give_the_same_scene():
    path = [Waypoint(time_s=0, position_m=(5.1, -1.4)), Waypoint(time_s=2, position_m=(5.1, 0.6))]
    things = [
        Plane(name="road", material="asphalt"),
        Sign(name="stop sign", position_m=np.array([5, -0.6]), height_m=1.1),
        Person(name="child", height_m=1.15, material=Material(0.3), path=path),
    ]
    scene = compose(things, sunlight_lux=2000, sensor=Mount(position_m=(0, 0, 0.9), velocity_m_s=(1.5, 0)))
    assert parse(f"sim://{CROSSING}").build().scene == scene
    assert scene.ambient_per_ns == pytest.approx(1e-4)


def test_a_file_from_windows_is_read_alike(tmp_path):
    (tmp_path / "a.toml").write_text(CROSSING.read_text(), "utf-8-sig", newline="\r\n")
    assert load_scene(tmp_path / "a.toml") == load_scene(CROSSING)


def test_every_kind_of_object_stands_where_it_is_put(tmp_path):
    (tmp_path / "sheet.off").write_text("OFF\n3 1 0\n0 -0.5 0\n0 0.5 0\n0 0 1\n3 0 1 2\n")
    keys = {"box": "size_m = [1, 1, 1]", "ball": "diameter_m = 1", "pole": "height_m = 2", "mesh": "file = 'sheet.off'"}
    places = dict(zip([kind for kind in KINDS if kind != "plane"], np.linspace(-9, 9, 9).tolist(), strict=True))
    tables = (
        f"[[objects]]\nkind = '{kind}'\nposition_m = [9, {y}]\n{keys.get(kind, '')}\n" for kind, y in places.items()
    )
    (tmp_path / "all.toml").write_text("".join(tables))
    truth = VirtualModule(load_scene(tmp_path / "all.toml")).truth()
    for kind, y in places.items():
        assert np.median(truth.range_m[truth.mask(kind)]) == pytest.approx(np.hypot(9, y), abs=1.2)
    assert np.array_equal(truth.person, truth.mask("person"))


def test_a_sign_shines_only_from_the_front():
    front, back = (VirtualModule(compose([Sign(position_m=(4, 0), yaw_deg=yaw)])).truth() for yaw in (0, 180))
    assert front.sheeting.sum() > 400 and not back.sheeting.any() and back.mask("sign").sum() > 400


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("height_m = 1.15", "hieght_m = 1.15", r"line 25, in object 3 \('child'\).*Did you mean 'height_m'"),
        ("height_m = 1.15", "height_m = -1", "line 25.*height_m = -1.*greater than"),
        ("height_m = 1.15", "height_m = nan", "line 25.*finite"),
        ("height_m = 1.15", "height_m = '1.15'", "line 25.*number"),
        ("height_m = 1.15", "height_m = 1,15", "not valid TOML.*line 25"),
        ("height_m = 1.15", "velocity_m_s = [1, 0]", "line 25.*path already"),
        ('"sign"', '"sing"', "line 17.*Did you mean 'sign'"),
        ('kind = "sign"', "", "line 16.*kind is missing"),
        ("position_m = [5, -0.6]", "", "line 16.*position_m is missing"),
        ("[5, -0.6]", "[5]", "line 19.*three numbers"),
        ('= "raincoat"', '= "raincot"', "line 26.*Did you mean 'raincoat'"),
        ("albedo = 0.3", "albedo = 30", "line 9, in material 'raincoat'.*less than or equal to 1"),
        ("time_s = 2", "time_s = 0", "line 27.*later"),
        ("time_s = 2", "time = 2", "line 29.*Did you mean 'time_s'"),
        ("[5.1, 0.6]", "[5.1, true]", "line 29.*number"),
        ("[0, 0, 0.9]", "[0, 0]", "line 5, in the sensor.*height"),
        ("[sensor]", "[[sensor]]", "line 4.*one table"),
        ("= 2000", "= 2e6", "line 2.*sunlight_lux"),
        ("[[objects]]", "[[object]]", "line 11.*Did you mean 'objects'"),
        ('kind = "plane"', 'kind = "mesh"\nfile = "road.stl"', "line 13.*no mesh file"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_cause(tmp_path, right, wrong, words):
    (tmp_path / "a.toml").write_text(CROSSING.read_text().replace(right, wrong))
    with pytest.raises(InputError, match=rf"a\.toml.*{words}"):
        load_scene(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"[[objects]]\n" * (MOST_OBJECTS + 1), "limit of 10,000 objects"),
        (b"#" * (MOST_FILE_BYTES + 1), "over 4 MB"),
        (b"\n# caf\xe9", "not UTF-8"),
        (b"", "no list of objects"),
    ],
    ids=["objects", "bytes", "encoding", "empty"],
)
def test_a_file_that_is_no_scene_is_refused(tmp_path, data, words):
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(InputError, match=words):
        load_scene(tmp_path / "a.toml")
