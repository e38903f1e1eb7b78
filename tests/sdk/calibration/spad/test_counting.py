import numpy as np
import pytest
from scipy import stats

from ads6311.calibration import DeadTime, Pulse
from ads6311.calibration.spad import counting
from ads6311.calibration.spad.pileup import tabulate_pileup

BIN_NS = 1e3 / 330 / 4
DEAD_TIME = DeadTime(dead_ns=8.8, rearm_ns=1.7)
CDF = stats.norm(20, 1.3).cdf
SHOTS, BINS = 200_000, 64


def counted(photon_by_photon, flux, per_ns):
    t = np.arange(-60, BINS * BIN_NS, 0.01)
    arrived = flux * CDF(t) + per_ns * (t - t[0])
    return photon_by_photon(np.random.default_rng(1), t, arrived, SHOTS, 8.8, 1.7, BINS) / SHOTS


@pytest.mark.parametrize(("flux", "per_ns"), [(0.3, 1e-4), (5, 0.02), (1000, 1e-3)])
def test_forward_model_matches_a_photon_by_photon_count(photon_by_photon, flux, per_ns):
    edges_ns = np.linspace(0, BINS * BIN_NS, BINS * counting.STEPS_PER_BIN + 1)
    light = np.diff(flux * CDF(edges_ns) + per_ns * edges_ns)[:, None]
    before = counting.steady_counts(np.full((40, 1), per_ns * BIN_NS), DEAD_TIME, BIN_NS)
    model = counting.expected_counts(light, before, DEAD_TIME, BIN_NS)[:, 0]
    assert (
        np.abs(counted(photon_by_photon, flux, per_ns) - model) < 4 * np.sqrt(model / SHOTS) + 1e-3 * model.max()
    ).all()


def test_undoing_dead_time_gives_back_the_light(photon_by_photon):
    counts = counted(photon_by_photon, 2.0, 0.01)
    ambient = counting.steady_counts(np.array([0.01 * BIN_NS]), DEAD_TIME, BIN_NS)
    light, _ = counting.undo_dead_time(counts[None], ambient, DEAD_TIME, BIN_NS)
    assert light.sum() == pytest.approx(2.0 + 0.01 * BINS * BIN_NS, rel=0.01)
    assert counts.sum() < 0.6 * light.sum()


def test_pileup_tables_go_from_the_pulse_itself_to_an_early_narrow_full_count():
    arrived = CDF(np.arange(12, 28, 0.02))
    pulse = Pulse(start_ns=12, step_ns=0.02, arrived=(arrived - arrived[0]) / (arrived[-1] - arrived[0]))
    table = tabulate_pileup(pulse, DEAD_TIME, BIN_NS)
    moderate = table.flux < 3
    np.testing.assert_allclose(table.counts[0, moderate], -np.expm1(-table.flux[moderate]), rtol=0.005)
    assert table.shift_ns[0, 0] == pytest.approx(20, abs=0.01)
    assert table.variance_ns2[0, 0] == pytest.approx(1.3**2 + BIN_NS**2 / 12, rel=0.03)
    assert (np.diff(table.shift_ns[0]) < 0).all()
    assert table.counts[0, -1] == pytest.approx(1, abs=1e-3)
    # Sunlight blinds a share of the shots before the return comes.
    armed = 1 - table.ambient * DEAD_TIME.blind_ns / BIN_NS
    np.testing.assert_allclose(table.counts[:4, 0] / table.counts[0, 0], armed[:4], rtol=0.04)
