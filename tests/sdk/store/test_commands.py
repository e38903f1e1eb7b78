import json
from pathlib import Path

import pytest
import sqlalchemy as sa

from ads6311 import Calibration
from ads6311.cli import main
from ads6311.store import Store


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, unit):
    """The output of a store command that must end with `status`, in a folder with two calibrations of unit A."""
    monkeypatch.chdir(tmp_path)
    unit(mark=1).save("1.cal")
    unit(mark=2).save("2.cal")

    def run(*words, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["store", *words])
        said = "".join(capsys.readouterr())
        assert ended.value.code == status, said
        return said

    return run


def test_a_unit_is_added_listed_compared_fetched_exported_and_revoked(run, url, unit, monkeypatch):
    said = run("list", "--store", url)
    assert "no such records" in said
    monkeypatch.setenv("ADS6311_STORE", url)
    said += run("add", "1.cal", "--operator", "day shift")
    assert "only one revision" in run("diff", "A", status=2)
    assert json.loads(run("add", "2.cal", "--json"))["revision"] == 2

    assert "day shift" in run("list").splitlines()[1]
    said += (listed := run("list", "A", "--json"))
    assert [each["state"] for each in json.loads(listed)["revisions"]] == ["superseded", "served"]
    assert ["calibration.exposure_unit_ns", "1", "2"] in [line.split() for line in run("diff", "A").splitlines()]
    assert json.loads(run("diff", "A", "2", "1", "--json"))["changes"][-1]["new"] == 1
    run("get", "A", "--output", "got.cal")
    assert Calibration.load("got.cal") == unit(mark=2)
    said += run("export", "--output", "line.csv")
    assert "no record of unit 'a'" in run("export", "a", "--output", "line.csv", status=2)
    assert len(Path("line.csv").read_text().splitlines()) == 3

    assert "Nothing is served" in run("revoke", "A", "--reason", "dropped")
    said += (refusal := run("get", "A", "--output", "no.cal", status=2))
    assert "dropped" in refusal
    assert not Path("no.cal").exists()
    run("get", "A", "--revision", "1", "--output", "got.cal")
    assert Calibration.load("got.cal") == unit(mark=1)
    if password := sa.make_url(url).password:
        assert password not in said


def test_the_default_store_is_made_by_adding_and_no_output_replaces_it(run, default_store):
    run("add", "missing.cal", status=2)
    run("list")
    assert not default_store.parent.exists()
    run("add", "1.cal")
    for words in (["get", "A"], ["export"]):
        assert "would replace" in run(*words, "--output", str(default_store), status=2)
    assert len(Store().history("A")) == 1
