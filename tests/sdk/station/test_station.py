import io
import json
import math
import re
from pathlib import Path

import pytest

import ads6311
from ads6311.calibration import Lens
from ads6311.calibration.captures import Ladder, Spots, Wall
from ads6311.frame_file import load_frame
from ads6311.sources.sensor import Sensor
from ads6311.station import Station, StationFault, StationRecipe
from ads6311.station import run as steps
from ads6311.station.recipe import Verify
from ads6311.station.sign import judge_sign
from ads6311.store import Store
from ads6311_core.errors import CalibrationError, InputError
from ads6311_sim import SimulatedFixture, defects


def test_a_good_unit_passes_and_is_served_with_its_record(real_run):
    (record,) = real_run.store.history(real_run.serial)
    assert (real_run.facts["verdict"], real_run.facts["failures"], real_run.facts["revision"]) == ("PASS", [], 1)
    assert [each.value for each in record.measurements] == [each["value"] for each in real_run.facts["measurements"]]
    assert (record.operator, record.recipe["capture"]["wall_frames"]) == ("<script>x</script>", 1)
    assert {"ads6311", "firmware"} <= set(record.versions)
    assert real_run.store.get(real_run.serial).lens == Lens(**ads6311.SimulatedSensor(unit=2).module.lens)


def test_the_sign_casts_a_ghost_that_the_new_calibration_removes(real_run):
    after = next(each["value"] for each in real_run.facts["measurements"] if each["name"] == "wrong_share")
    assert real_run.facts["wrong_share_before"] > 0.2
    assert after < 0.005


def test_an_interrupted_run_records_nothing_and_resumes_with_its_captures(real_run):
    assert (real_run.interrupted[0], real_run.records_between) == (130, [])
    assert [step["name"] for step in real_run.facts["steps"] if step["resumed"]] == ["ladder", "spots"]


def test_the_captures_are_kept_inside_their_folder_and_ready_for_a_refit(real_run):
    folder = Path(real_run.facts["captures"])
    assert folder.resolve().parents[1] == (real_run.folder / "captures").resolve()
    assert {path.stem for path in folder.iterdir()} == {"dark", "ladder", "spots", "spares", "wall", "sign"}
    assert Ladder.load(folder / "ladder.npz").pulses == 400
    assert Wall.load(folder / "wall.npz").pulses == 4000
    assert len(Spots.load(folder / "spots.npz").lit) == 9


def test_the_report_needs_no_other_file_and_keeps_names_as_text(real_run):
    page = (real_run.folder / "report.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="(.{22})', page) == ["data:image/png;base64,"] * 3
    assert "<b>" not in page
    assert "<script" not in page
    assert "PASS<span>../&lt;b&gt;A&amp;&#39;1" in page
    assert all(each["name"] in page for each in real_run.facts["measurements"])


def test_a_failed_unit_exits_1_names_the_measurement_and_withdraws_its_pass(
    command, shortcut, recipe_file, calibration
):
    Store().add(calibration.model_copy(update={"serial": "A1"}))
    status, out, _ = command("run", "sim://stop-sign?defect=weak-laser", "--serial", "A1", "--recipe", recipe_file)
    assert status == 1
    assert out.startswith("FAIL A1\n  laser_strength is ")
    assert [record.state for record in Store().history("A1")] == ["withdrawn", "failed"]
    assert Store().read(Store().revision("A1")).serial == "A1"
    with pytest.raises(CalibrationError, match="laser_strength"):
        Store().get("A1")


def test_a_smudge_is_still_there_when_retaken_and_fails_the_unit(station, unit, shortcut):
    defects.apply(unit.module, "smudge")
    result = station.run(unit, "A1")
    assert result.retakes
    assert result.failures[0].name == "local_glare"
    assert "row {}, column {}".format(*result.worst_spot) in result.reasons[0]
    assert math.dist(result.worst_spot, (defects.SMUDGE.row, defects.SMUDGE.col)) < defects.SMUDGE.radius_px


def test_a_fault_of_the_bench_exits_3_and_leaves_an_earlier_pass(command, monkeypatch, calibration):
    Store().add(calibration)
    monkeypatch.setattr(SimulatedFixture, "set_shutter", lambda *_: None)
    status, out, err = command("run", "sim://stop-sign", "--serial", calibration.serial)
    assert (status, out) == (3, "")
    assert "No lamp shows" in err
    assert [record.state for record in Store().history(calibration.serial)] == ["served"]


def test_a_simulated_run_never_takes_the_place_of_a_physical_units(command, real_run):
    note = real_run.store.revision(real_run.serial).note.removeprefix("Simulated unit. ")
    Store().add(None, passed=False, serial="A1", note=note)
    status, _, err = command("run", "sim://stop-sign", "--serial", "A1")
    assert (status, "is a physical unit" in err, len(Store().history("A1"))) == (2, True, 1)


def test_a_crash_is_no_failed_unit(command, monkeypatch):
    monkeypatch.setattr(steps, "take_dark", lambda bench: 1 / 0)
    status, _, err = command("run", "sim://stop-sign", "--serial", "A1")
    assert status == 3
    assert "no verdict on the unit" in err


@pytest.mark.parametrize(
    ("misplace", "message"),
    [(lambda m: ("sign", m + 0.4), r"sign stands \+0\.40 m from"), (lambda m: ("wall", 5.5), "sign does not show")],
)
def test_a_misplaced_or_missing_sign_is_the_stations_fault(tmp_path, recipe_file, unit, shortcut, misplace, message):
    class Careless(SimulatedFixture):
        def set_target(self, kind, range_m):
            super().set_target(*(misplace(range_m) if kind == "sign" else (kind, range_m)))

    station = Station(recipe_file, Careless(unit.module), store=tmp_path / "store.sqlite", captures=tmp_path)
    with pytest.raises(StationFault, match=message):
        station.run(unit, "A1")
    assert station.store.history("A1") == []
    assert not unit.module.laser_gate_open


def test_a_physical_unit_gets_no_default_recipe_lens_or_fixture(unit, tmp_path):
    physical, places = Sensor(unit.device, unit.settings), {"store": tmp_path / "store.sqlite", "captures": tmp_path}
    with pytest.raises(InputError, match=r"needs a recipe \(--recipe\) and a lens file \(--lens\) and a fixture"):
        Station(**places).run(physical, "A1")
    with pytest.raises(InputError, match=r"needs a fixture \(--fixture\)\."):
        Station(StationRecipe.simulated(), "simulated", lens=unit.lens, **places).run(physical, "A1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--serial", " A"], "cannot be a serial"),
        ([], "needs a serial"),
        (["--serial", "A", "--report", "no/such.html"], "there is no folder"),
        (["--serial", "A", "--report", "."], "it is a folder"),
        (["--serial", "A", "--operator", "a\nb"], "cannot be recorded"),
        (["--serial", "A", "--fixture", "robot"], "simulated or manual"),
        (["--recipe", "none.toml"], "Cannot read the recipe"),
    ],
)
def test_bad_usage_exits_2_before_any_capture(command, monkeypatch, words, message):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    status, _, err = command("run", "sim://stop-sign", *words)
    assert status == 2
    assert message in err
    assert not list(Path().rglob("*.npz"))


def test_an_operator_can_scan_a_serial_and_rehearse_the_manual_bench(command, shortcut, recipe_file, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("A17\r\n" + "\n" * 200))
    status, out, err = command("run", "sim://stop-sign", "--fixture", "manual", "--recipe", recipe_file, "--json")
    assert (status, json.loads(out)["serial"]) == (0, "A17")
    assert err.count("Turn the sensor") >= 13
    assert "Verifying" in err


def test_a_golden_unit_repeats_well_and_is_not_recorded(command, shortcut, recipe_file):
    status, out, _ = command("check", "sim://stop-sign", "--recipe", recipe_file, "--repeats", 2, "--json")
    laser = next(each for each in json.loads(out)["measurements"] if each["name"] == "laser_strength")
    assert status == 0, out
    assert 0 < laser["spread_share"] < 0.3
    assert list(Store()) == []


def test_ghosts_that_a_wrong_calibration_leaves_fail_the_unit_and_not_the_station(real_run):
    frame, right = load_frame(Path(real_run.facts["captures"], "sign.npz")), real_run.store.get(real_run.serial)
    wrong = right.model_copy(update={"gsf": right.gsf.model_copy(update={"modes": right.gsf.modes / 100})})
    assert judge_sign(frame, wrong, right.lens, Verify()).after.wrong_share > 0.1
