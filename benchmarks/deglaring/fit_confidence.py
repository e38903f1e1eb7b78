"""Fits `Parameters.risk` by logistic regression on random places, and shows how it holds on places kept out."""

import numpy as np
from drawn import calibrations, frames, places_asked
from scipy.optimize import minimize
from scipy.special import expit

import ads6311
from ads6311.dsp.fast.planes import Detected
from ads6311.dsp.reference.select import MOST_RISK, pooled_sigmas, risk_terms
from ads6311.scoring import ghost_pixels
from ads6311_core.geometry import COLS, ROWS
from ads6311_sim.truth import Truth


def samples(deglare: ads6311.Deglarer, frame: ads6311.EchoFrame, truth: Truth) -> np.ndarray:
    """[pixel with a range, 5]: 1, the three terms, and whether it is wrong."""
    depth, method, image = deglare(frame), deglare._method, np.s_[..., :ROWS, :COLS]
    kept = method._kept.space
    found = Detected(*(plane[image] for plane in kept.detected))
    sigmas = pooled_sigmas(found, found.layer > 0, method.timing, method.parameters)
    terms = risk_terms(sigmas, kept.measured.flux[image], kept.measured.wider[image])
    apart_m = np.abs((found.time - method.timing.zero) * method.timing.m_per_bin - depth.range_m)
    chosen = np.where(sigmas > method.parameters.surface_sigmas, apart_m, np.inf).argmin(0)[None]
    columns = np.ones_like(depth.range_m), *(np.take_along_axis(term, chosen, 0)[0] for term in terms)
    return np.stack([*columns, ghost_pixels(depth, truth)], -1)[np.isfinite(depth.range_m)]


def fit(rows: np.ndarray) -> np.ndarray:
    terms, wrong = rows[:, :-1].astype(float), rows[:, -1]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = terms @ weights
        return np.logaddexp(0, odds).sum() - wrong @ odds, (expit(odds) - wrong) @ terms

    return minimize(cost, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x


if __name__ == "__main__":
    places, each = places_asked(__doc__, 100), []
    for model, calibration in calibrations().items():
        deglare = ads6311.Deglarer(calibration)
        each += [samples(deglare, *taken) for taken in frames(model, places)]
    weights, kept_out = fit(np.concatenate(each[::2])), np.concatenate(each[1::2])
    print(f"risk = {tuple(weights.round(2).tolist())}")
    risk = np.minimum(expit(kept_out[:, :-1] @ weights), MOST_RISK)
    print(f"{'Risk up to':>12}{'pixels':>12}{'expected':>10}{'wrong':>10}")
    for low, high in zip((0, 1e-4, 1e-3, 1e-2, 0.1), (1e-4, 1e-3, 1e-2, 0.1, MOST_RISK), strict=True):
        these = (risk > low) & (risk <= high)
        print(f"{high:12g}{these.sum():12,}{risk[these].sum():10.0f}{kept_out[these, -1].sum():10.0f}")
