"""Frames of random places, for the scripts that judge and fit the method's parameters."""

import argparse
import secrets
from collections.abc import Iterator

import ads6311
from ads6311_sim.optics.unit import MODELS
from ads6311_sim.truth import Truth


def places_asked(description: str, count: int) -> range:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=count, help=f"places for each model (default: {count})")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first place's number")
    asked = parser.parse_args()
    print(f"Simulated places: --seed {asked.seed} --count {asked.count}", flush=True)
    return range(asked.seed, asked.seed + asked.count)


def calibrations() -> dict[str, ads6311.Calibration]:
    found = {}
    for model in MODELS:
        with ads6311.SimulatedSensor(f"sim://stop-sign?model={model}") as sensor:
            found[model] = sensor.find_calibration()
    return found


def frames(model: str, places: range) -> Iterator[tuple[ads6311.EchoFrame, Truth]]:
    for place in places:
        with ads6311.SimulatedSensor(f"sim://place-{place}?model={model}") as sensor:
            yield next(iter(sensor)), sensor.truth()
