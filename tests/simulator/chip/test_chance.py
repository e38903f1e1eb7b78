import numpy as np
import pytest
from scipy import stats


@pytest.mark.parametrize(
    ("shots", "flux"),
    [
        (3600, 1e-4),
        (3600, 6e-4),
        (3600, 5e-5),
        (3600, 0.0038),
        (3600, 0.004),
        (3600, 0.0105),
        (3600, 0.012),
        (3600, 0.5),
        (3600, 2.0),
        (3600, 6.0),
        (9, 1.0),
        (60, 0.68),
    ],
)
def test_one_lit_bin_is_binomial(draw, shots, flux):
    counts = draw([flux], 0.0, shots, repeats=100_000, bins=1)[:, 0]
    law = stats.binom(shots, -np.expm1(-flux))
    edges = np.unique(law.ppf(np.r_[1e-4, 1e-3, np.linspace(0.01, 0.99, 40), 1 - 1e-3, 1 - 1e-4]))
    edges = edges[law.sf(edges) > 5e-5]
    expected = len(counts) * np.diff(np.r_[0, law.cdf(edges), 1])
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-4


def test_the_bins_of_one_pixel_have_independent_noise(draw):
    counts = draw([], 1e-5, 3600, 2000, 600).astype(float)
    counts = (counts - counts.mean()) / counts.std()
    assert all(abs((counts[:, lag:] * counts[:, :-lag]).mean()) < 4.5 / np.sqrt(counts.size) for lag in range(1, 33))
    assert counts.sum(axis=1).var() == pytest.approx(600, rel=0.12)


def test_neighbouring_pixels_and_rolls_have_independent_noise(draw):
    first, second = (draw([0.01], 0.0, 3600, 20_000, 1, number=number)[:, 0] for number in (0, 1))
    for a, b in ((first, second), (first[1:], first[:-1]), (first[1:], second[:-1])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / np.sqrt(len(a))
