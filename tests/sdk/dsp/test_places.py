"""A seeded part of `benchmarks/places.py`. It guards what the method reaches; the benchmark holds the targets."""

import pytest

from ads6311.scoring import PATCH_PIXELS, score, score_space

PLACES = range(7000, 7020)


@pytest.mark.parametrize(("model", "phantoms", "overlooked", "clear"), [("ideal", 5, 2, 0.87), ("kit", 12, 5, 0.8)])
def test_random_places(calibration, shoot, deglarer_of, model, phantoms, overlooked, clear):
    shots = (shoot(f"sim://place-{place}?model={model}") for place in PLACES)
    spaces = [score_space(deglarer_of(model)(frame), truth) for frame, truth in shots]
    assert sum(space.phantom >= PATCH_PIXELS for space in spaces) <= phantoms
    assert sum(space.overlooked >= PATCH_PIXELS for space in spaces) <= overlooked
    assert sum(space.clear_m for space in spaces) > clear * sum(space.empty_m for space in spaces)


@pytest.mark.parametrize("mode", ["echo", "histogram"])
def test_a_kit_sees_the_stop_sign_and_no_ghost(shoot, deglarer_of, mode):
    frame, truth = shoot("sim://stop-sign?model=kit", mode=mode)
    result = score(deglarer_of("kit")(frame), truth)
    assert result.ghosts < 50
    assert result.sheeting > 0.95
    assert result.found > 0.95 * frame.measured.sum()
