"""Turns each rule and each term of the error budget off in turn, on random places. What does not pay should go."""

from collections import defaultdict

import numpy as np
from drawn import calibrations, frames, places_asked

import ads6311
from ads6311.dsp.parameters import Parameters
from ads6311.scoring import PATCH_PIXELS, score, score_space

NEVER = 1e6
OFF = {
    "rearm_std_bins": 0.0,
    "armed_std": 0.0,
    "gap_bins": 0.0,
    "tail_std": 0.0,
    "air_std": 0.0,
    "bin_std": 0.0,
    "time_std_bins": 0.0,
    "foot_std_bins": 0.0,
    "stray_glare": 0.0,
    "misplaced": 0.0,
    "most_strain": NEVER,
    "narrow": NEVER,
    "second_surface": NEVER,
    "tail_follows_bins": -NEVER,
    "beyond_bound": 1.0,
    "diffuse_albedo": NEVER,
    "blind_rise": NEVER,
    "most_halo": NEVER,
    "halo_lag_bins": 0.0,
    "dirt_prior": 1 / NEVER,
    "common_source_std": 0.0,
    "source_share": 0.0,
    "source_std_bins": 0.0,
    "wing_std": 0.0,
    "through_share": 0.0,
    "support": 0.0,
    "layer_pixels": NEVER,
    "own_share": -NEVER,
    "step_sigmas": NEVER,
    "vouching_flux": NEVER,
}

if __name__ == "__main__":
    places = places_asked(__doc__, 100)
    trials = {"nothing": Parameters()} | {name: Parameters()._replace(**{name: off}) for name, off in OFF.items()}
    figures = defaultdict(list)
    for model, calibration in calibrations().items():
        taken = list(frames(model, places))
        for name, parameters in trials.items():
            deglare = ads6311.Deglarer(calibration, parameters=parameters)
            for frame, truth in taken:
                pixels, space = score(depth := deglare(frame), truth), score_space(depth, truth)
                patches = 100 * (space.phantom >= PATCH_PIXELS), 100 * (space.overlooked >= PATCH_PIXELS)
                figures[name].append((pixels.ghosts, pixels.lost, *patches, space.clear_m, space.empty_m))
    print(f"{'Turned off':20}{'ghosts':>10}{'lost':>10}{'phantom %':>12}{'overlooked %':>14}{'clear %':>10}")
    for name, rows in figures.items():
        ghosts, lost, phantom, overlooked, clear_m, empty_m = np.mean(rows, 0)
        print(f"{name:20}{ghosts:10.1f}{lost:10.1f}{phantom:12.1f}{overlooked:14.1f}{100 * clear_m / empty_m:10.1f}")
