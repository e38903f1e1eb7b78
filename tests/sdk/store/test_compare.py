import pytest

from ads6311.store import Measurement, diff


def test_a_diff_names_what_changed_and_nothing_else(store, unit):
    bad, gsf = unit().bad_pixels.copy(), unit().gsf
    bad[7, 9], bad[0, :2] = False, True
    old = store.add(unit(), recipe={"spots": 16}, measurements=[Measurement(name="glare", value=0.1)])
    new = store.add(
        unit(bad_pixels=bad, gsf=gsf.model_copy(update={"modes": gsf.modes * 2}), near_peak=None),
        recipe={"spots": 25},
        measurements=[Measurement(name="glare", value=0.2)],
    )

    changes = {change.name: change[1:] for change in diff(store, old, new)}

    assert changes.pop("recipe.spots") == (16, 25, "")
    assert changes.pop("measurements.glare") == (0.1, 0.2, "")
    assert changes.pop("calibration.bad_pixels") == (1, 2, "2 new, 1 gone")
    before, after, _ = changes.pop("calibration.gsf.glare")
    assert after == pytest.approx(2 * before)
    assert changes.pop("calibration.near_peak.flux")[1] is None
    assert set(changes) == {"time", "payload", "calibration.gsf.kernels", "calibration.near_peak.shape"}
    assert diff(store, new, new) == []


def test_a_record_without_a_calibration_can_be_compared(store, unit):
    old, new = store.add(unit()), store.add(None, passed=False, serial="A")
    assert [change.name for change in diff(store, old, new)] == ["verdict", "time", "payload"]
