import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

import ads6311
from ads6311 import CalibrationError, InputError
from ads6311.store import Measurement, Store, find_calibration, schema

SAMPLE = Path(__file__).with_name("schema-1.sqlite")  # every later release must open it: never regenerate it
GLARE = Measurement(name="glare", value=0.3, high=0.2)


def states(store, serial="A"):
    return [revision.state for revision in store.history(serial)]


def test_a_record_comes_back_as_it_was_added(store, url, unit):
    before = datetime.now(UTC)
    added = store.add(
        unit(),
        station="line 2",
        operator="nuit à 3",
        recipe={"limits": {"glare": 0.1 + 0.2}, "spots": [4, 4]},
        versions={"firmware": "1.2"},
        measurements=[
            Measurement(name="range", value=np.float32(0.5), unit="m", low=0),
            {"name": "x", "value": np.nan},
        ],
    )

    assert Store(url).history("A") == [added]
    assert (added.revision, added.verdict, added.state, added.operator) == (1, "PASS", "served", "nuit à 3")
    assert added.versions == {"ads6311": ads6311.__version__, "firmware": "1.2"}
    assert [each.value for each in added.measurements] == [0.5, None]
    assert before <= added.time <= datetime.now(UTC)
    assert find_calibration("A", url) == unit()


def test_the_newest_revision_is_served_and_older_ones_only_by_number(store, unit):
    assert [store.add(each).revision for each in (unit(mark=1), unit("B"), unit(mark=2))] == [1, 1, 2]
    assert (store.get("A"), store.get("A", 1)) == (unit(mark=2), unit(mark=1))
    assert states(store) == ["superseded", "served"]
    for number in (0, 3, 10**30):
        with pytest.raises(InputError, match="Choose from 1 to 2"):
            store.get("A", number)
    assert store.find("a") is None
    with pytest.raises(CalibrationError, match="no record of unit 'C'"):
        store.get("C")


def test_each_clock_and_pulse_width_has_a_calibration_of_its_own(store, unit):
    def made_for(mark, **settings):
        sampling = ads6311.Settings(**settings).sampling
        widths = {"bin_width_s": sampling.bin_width_s, "pulse_width_ns": sampling.pulse_width_ns}
        return unit(mark=mark, holds_for=unit().holds_for.model_copy(update=widths))

    def found(**settings):
        return store.find("A", ads6311.Settings(**settings).sampling).exposure_unit_ns

    for each in (made_for(1), made_for(2), made_for(3, system_clock_mhz=250), made_for(4, pulse_width_ns=6.06)):
        store.add(each)
    assert states(store) == ["superseded", "served", "served", "served"]
    assert (found(exposure=7, mode="histogram"), found(system_clock_mhz=250), found(pulse_width_ns=6.06)) == (2, 3, 4)

    store.revoke("A", 2)
    with pytest.raises(CalibrationError, match="was revoked"):
        found()
    assert found(system_clock_mhz=250) == 3

    store.add(made_for(5), passed=False)
    store.add(made_for(6))
    with pytest.raises(CalibrationError, match=r"Revision 3 .* was withdrawn"):
        found(system_clock_mhz=250)
    assert found() == found(system_clock_mhz=200) == 6


def test_a_fail_is_kept_but_never_served_and_withdraws_earlier_passes(store, unit):
    store.add(unit(mark=1))
    failed = store.add(unit(mark=2), passed=False, measurements=[GLARE])

    with pytest.raises(CalibrationError, match=r"FAIL \(glare\)"):
        store.find("A")
    assert store.read(failed) == unit(mark=2)

    store.add(unit(mark=3))
    assert store.find("A") == unit(mark=3)
    assert states(store) == ["withdrawn", "failed", "served"]
    for number, why in ((1, "withdrawn"), (2, "is a FAIL")):
        with pytest.raises(CalibrationError, match=why):
            store.get("A", number)


def test_a_unit_may_fail_before_it_has_a_calibration(store):
    failed = store.add(None, passed=False, serial="A", note="no return from the wall")
    with pytest.raises(CalibrationError, match="no return from the wall"):
        store.find("A")
    with pytest.raises(CalibrationError, match="holds no calibration"):
        store.read(failed)


@pytest.mark.parametrize("passed", [True, False])
def test_a_revocation_brings_no_older_revision_back(store, unit, passed):
    store.add(unit(mark=1))
    store.add(unit(mark=2), passed=passed)
    revoked = store.revoke("A", reason="wrong lens file", operator="quality")

    assert store.revoke("A", reason="again") == revoked
    assert (revoked.revocation.operator, states(store)) == ("quality", ["superseded", "revoked"])
    for ask in (lambda: store.find("A"), lambda: store.get("A", 2)):
        with pytest.raises(CalibrationError, match="wrong lens file"):
            ask()
    store.add(store.get("A", 1))
    assert store.find("A") == unit(mark=1)


def test_revoking_an_old_revision_leaves_the_newest_served(store, unit):
    store.add(unit(mark=1))
    store.add(unit(mark=2))
    store.revoke("A", 1)
    assert (states(store), store.find("A")) == (["revoked", "served"], unit(mark=2))


def test_looking_creates_nothing(store, url, tmp_path):
    assert (find_calibration("A", url), find_calibration("A"), list(store)) == (None, None, [])
    with pytest.raises(CalibrationError):
        store.revoke("A")
    assert not list(tmp_path.iterdir())
    if not store.path:
        with store._database._engine.connect() as connection:
            assert not sa.inspect(connection).get_table_names()


def test_preparing_creates_an_empty_store(store, sql):
    store.prepare()
    store.prepare()
    assert (sql("SELECT version FROM ads6311_schema"), list(store)) == ([(1,)], [])


def test_what_cannot_be_recorded_is_refused_before_anything_is_written(store, unit):
    for calibration, options in [
        (None, {"serial": "A"}),
        (None, {"passed": False}),
        (None, {"passed": False, "serial": " A"}),
        (unit(), {"serial": "B"}),
        (unit(mark=-1.0), {}),
        (unit(), {"measurements": [GLARE]}),
        (unit(), {"measurements": [Measurement(name="glare", value=np.float32("nan"), high=1)]}),
        (unit(), {"operator": "a\0b"}),
        (unit(), {"operator": "\udcff"}),
        (unit(), {"station": "\x1b[2J"}),
        (unit(), {"recipe": {"lens": object()}}),
        (unit(), {"recipe": {"raw": "x" * 1_000_001}}),
    ]:
        with pytest.raises(InputError):
            store.add(calibration, **options)
    for serial in ("", "a\0", "\udcff", "x" * 129, 7):
        with pytest.raises(InputError, match="cannot be a serial"):
            store.find(serial)
    assert not list(store)


def test_serials_and_names_stay_text_and_sort_alike(store, unit, monkeypatch, tmp_path):
    monkeypatch.setattr("ads6311.store.store.PAGE_SERIALS", 3)
    serials = ["7", "007", "7.0", "a", "A", "%", "../../x", "'; DROP TABLE ads6311_revisions; --", ":a %s", "Gerät"]
    for serial in serials:
        store.add(unit(serial), operator=serial)

    assert [(each.serial, each.operator, each.revision) for each in store] == [(s, s, 1) for s in sorted(serials)]
    assert [store.get(serial).serial for serial in serials] == serials
    assert {path.name for path in tmp_path.rglob("*")} <= {"line", "store.db"}


def test_equal_calibrations_share_a_payload_which_adding_again_repairs(store, sql, unit):
    store.add(unit())
    sql("UPDATE ads6311_payloads SET data = :data", data=b"rot")
    with pytest.raises(CalibrationError, match=r"Revision 1 of unit 'A' .* damaged"):
        store.find("A")
    store.add(unit())
    assert (store.get("A", 1), sql("SELECT count(*) FROM ads6311_payloads")) == (unit(), [(1,)])


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE ads6311_revisions SET verdict = 'PASS' WHERE serial = 'A'",
        "UPDATE ads6311_revisions SET measurements = '[' WHERE serial = 'A'",
        "UPDATE ads6311_revocations SET reason = 'none'",
    ],
)
def test_an_edited_record_is_noticed_and_harms_no_other(store, sql, unit, edit, caplog):
    store.add(unit("B"))
    store.add(unit(mark=1))
    store.add(unit(mark=2), passed=False)
    store.revoke("A")
    sql(edit)

    for ask in (lambda: store.find("A"), lambda: list(store)):
        with pytest.raises(CalibrationError, match="checksum"):
            ask()
    assert [each.serial for each in store.revisions(skip_damaged=True)] == ["B"]
    assert "of unit 'A'" in caplog.text
    store.add(unit(mark=3))
    assert store.find("A") == unit(mark=3)


def test_a_good_checksum_does_not_excuse_bad_content(store, sql, unit):
    other = store.add(unit("B"))
    store.add(unit())
    row = schema.unseal(sql("SELECT * FROM ads6311_revisions WHERE serial = 'A'")[0]._mapping)
    for change, why in (({"payload": other.payload}, "unit 'B'"), ({"verdict": "GOOD"}, "verdict")):
        edit = "UPDATE ads6311_revisions SET payload=:payload, verdict=:verdict, checksum=:checksum WHERE serial='A'"
        sql(edit, **schema.seal(row | change))
        with pytest.raises(CalibrationError, match=f"damaged.*{why}"):
            store.find("A")


def test_a_newer_schema_is_neither_read_nor_written(store, sql, unit):
    store.add(unit())
    sql("INSERT INTO ads6311_schema VALUES (2)")
    for ask in (lambda: store.find("A"), lambda: store.add(unit())):
        with pytest.raises(InputError, match="Upgrade"):
            ask()


def test_schema_1_still_opens_with_the_same_meaning(store, sql, unit):
    if store.path:
        store.path.parent.mkdir()
        shutil.copy(SAMPLE, store.path)
    else:  # the same tables and rows, as that release made them
        saved, engine = sa.MetaData(), sa.create_engine(f"sqlite:///{SAMPLE}", poolclass=sa.NullPool)
        saved.reflect(engine)
        with engine.connect() as source, store._database._engine.begin() as target:
            for table in saved.sorted_tables:
                for column in table.c:
                    column.type = column.type.as_generic()
                table.create(target)
                target.execute(table.insert(), source.execute(table.select()).mappings().all())

    assert states(store, "SAMPLE-1") == ["withdrawn", "failed", "revoked", "served"]
    first, failed, revoked, _ = store.history("SAMPLE-1")
    assert (first.station, first.operator, first.recipe) == ("line 1", "équipe A", {"limits": {"glare": 0.2}})
    assert (first.versions, first.time.tzname()) == ({"ads6311": "0.1.0", "firmware": "1.2.3"}, "UTC")
    assert (failed.measurements, revoked.revocation.reason) == ((GLARE,), "wrong lens file")
    assert store.get("SAMPLE-1").skew_ns[5, 200] == 0.25
    assert store.add(unit("SAMPLE-1")).revision == 5


def test_writers_that_start_together_on_an_empty_store_each_get_their_own_revision(url):
    def add(name):
        return Store(url).add(None, passed=False, serial="A", station=name).revision, name

    with ThreadPoolExecutor(8) as pool:
        acknowledged = sorted(pool.map(add, "abcdefghijklmnop"))
    assert [(each.revision, each.station) for each in Store(url)] == acknowledged
    assert [number for number, _ in acknowledged] == list(range(1, 17))


KILLED_BEFORE_COMMIT = """
import os, signal, sys, sqlalchemy as sa
from ads6311.store import Store
store = Store(sys.stdin.read())
sa.event.listen(sa.Engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
store.add(store.get("A").model_copy(update={"exposure_unit_ns": 2.0}))
"""


def test_a_writer_killed_before_its_commit_leaves_nothing(store, url, sql, unit):
    store.add(unit())
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_COMMIT], input=url, text=True)

    assert killed.returncode == -signal.SIGKILL
    assert (store.find("A"), sql("SELECT count(*) FROM ads6311_payloads")) == (unit(), [(1,)])
    assert store.add(unit()).revision == 2
