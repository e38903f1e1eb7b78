"""The figures that a unit is judged by."""

from dataclasses import fields

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration import Calibration, GlareSpread
from ads6311.calibration.capture.bench import Pixel
from ads6311.calibration.captures import Dark, Spots
from ads6311.calibration.fit.spots import Halos, all_halos, relative_glare
from ads6311.station.recipe import StationRecipe
from ads6311.station.sign import SignTest
from ads6311.store import Measurement
from ads6311_core.geometry import COLS, ROWS

# Name: unit, and what a value beyond its limit points to. Causes come before their effects, so that the first
# failure is the one to act on.
MEASUREMENTS = {
    "bad_cluster": ("pixels", "a dead row, column or patch"),
    "hot_pixels": ("pixels", "pixels that count in the dark"),
    "bad_pixels": ("pixels", "dead or blind pixels"),
    "core_glare": ("", "a lens out of focus"),
    "local_glare": ("x typical", "a smudge or scratch on part of the window"),
    "total_glare": ("", "a dirty or hazy window"),
    "laser_strength": ("photons/shot", "a weak or overdriven laser"),
    "fit_error": ("x noise", "captures that the calibration does not explain"),
    "spare_spot_error": ("", "glare that the calibration does not predict"),
    "range_error_m": ("m", "poor ranging"),
    "wrong_share": ("", "ghosts or holes that de-glaring leaves"),
}
FIELD_GRID = (9, 12)  # sources at which the glare is summed
RINGS_PX = (0, 4, 12, 25, 60, COLS)  # a spare spot is compared ring by ring, as single pixels are mostly noise


def measure(
    calibration: Calibration, dark: Dark, spots: Spots, spares: Spots, sign: SignTest, recipe: StationRecipe
) -> tuple[tuple[Measurement, ...], Pixel]:
    """Each of MEASUREMENTS, with the recipe's limits; and the spot with the most glare, where a smudge would be."""
    gsf, provenance, bad = calibration.gsf, calibration.provenance, calibration.bad_pixels
    fitted, unseen = (
        all_halos(each, calibration.dead_time, calibration.dark_hz.astype(float), bad | dark.hot, gsf.reach_rows)[0]
        for each in (spots, spares)
    )
    both = Halos(*(np.concatenate([getattr(fitted, part.name), getattr(unseen, part.name)]) for part in fields(Halos)))
    core, total = glare_maps(gsf)
    local = relative_glare(both)
    values = {
        # The core's light is counted in, so that a blurred lens is no weak laser.
        "laser_strength": sign.white_flux_at_1_m * (1 + core.mean()),
        "bad_pixels": bad.sum(),
        "bad_cluster": np.bincount(ndimage.label(bad, np.ones((3, 3)))[0][bad], minlength=1).max(),
        "hot_pixels": dark.hot.sum(),
        "core_glare": core.max(),
        "local_glare": local.max(),
        "total_glare": total.mean(),
        "fit_error": max(provenance.spots_misfit, provenance.ladder_misfit, provenance.wall_misfit),
        "spare_spot_error": _prediction_errors(unseen, gsf).max(),
        "range_error_m": sign.range_error_m,
        "wrong_share": sign.after.wrong_share,
    }
    measurements = tuple(
        Measurement(name=name, value=float(values[name]), unit=unit, low=low, high=high)
        for name, (unit, _) in MEASUREMENTS.items()
        for low, high in [recipe.limits.of(name)]
    )
    row, col = both.places[local.argmax()]
    return measurements, (int(row), int(col))


def glare_maps(gsf: GlareSpread) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For sources over the field: the light on the 8 nearest pixels, and on all within a band's reach."""
    rows, cols = np.meshgrid(*(np.linspace(0, n - 1, k) for n, k in zip((ROWS, COLS), FIELD_GRID, strict=True)))
    kernels, row = gsf.kernels(rows.T, cols.T), gsf.reach_rows
    # Half the array to either side, which is what spots all over the field have seen.
    core, near = kernels[:, row - 1 : row + 2, COLS - 2 : COLS + 1], kernels[..., COLS // 2 : 3 * COLS // 2 - 1]
    return core.sum((1, 2)).reshape(FIELD_GRID), near.sum((1, 2)).reshape(FIELD_GRID)


def _prediction_errors(halos: Halos, gsf: GlareSpread) -> NDArray[np.float64]:
    """[spots]: the RMS over the rings of measured glare over predicted, less 1."""
    seen, predicted = halos.events > 0, gsf.kernels(*halos.places.T)
    distance = np.hypot(*np.ogrid[-gsf.reach_rows : gsf.reach_rows + 1, 1 - COLS : COLS])
    rings = np.digitize(distance, RINGS_PX)[..., None] == np.arange(1, len(RINGS_PX))
    measured, expected = (np.tensordot(glare * seen, rings, 2) for glare in (halos.glare, predicted))
    return np.asarray(np.sqrt((((measured - expected) / np.maximum(expected, 1e-30)) ** 2).mean(1)))
