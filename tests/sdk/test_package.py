import subprocess
import sys

import pytest

import ads6311


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ads6311", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "ads6311.cli" in imported
    assert not imported & {"numpy", "numba", "scipy", "pydantic", "PIL"}
    assert "deglare" in run.stdout


def test_every_listed_name_can_be_had():
    names = [name for name in dir(ads6311) if name[0].isupper() and name != "TYPE_CHECKING"]
    assert {"Calibration", "Deglarer", "Error", "Settings"} < set(names)
    assert [getattr(ads6311, name).__name__ for name in names] == names


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Deglare"):
        _ = ads6311.Deglare


def test_a_submodule_needs_no_import_of_its_own(monkeypatch):
    monkeypatch.delattr(ads6311, "scoring", raising=False)
    assert callable(ads6311.scoring.score)
