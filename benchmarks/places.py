"""The default method on random places, which are drawn afresh for each run. Exits 1 on a miss.

Give the printed seed to repeat a run. A place that it lists opens as `sim://place-N?model=M&unit=U`.
"""

import argparse
import secrets
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlencode

from harness import finish, heading, row

import ads6311
from ads6311.scoring import PATCH_PIXELS, SpaceScore, score, score_space
from ads6311_sim.optics.unit import MODELS

MODES = ("echo", "histogram")
MOST_LISTED = 8


class Result(NamedTuple):
    space: SpaceScore
    wrong: int
    paper_wrong: int


def run(query: str, modes: list[str], places: range) -> dict[str, dict[int, Result]]:
    """By mode and place, for the unit that an address's query names."""
    with ads6311.SimulatedSensor(f"sim://stop-sign?{query}") as sensor:
        calibration = sensor.find_calibration()
    ours, paper = ads6311.Deglarer(calibration), ads6311.Deglarer(calibration, "paper")
    results = defaultdict(dict)
    for place in places:
        with ads6311.SimulatedSensor(f"sim://place-{place}?{query}") as sensor:
            truth = sensor.truth()
            for mode in modes:
                sensor.configure(ads6311.Settings(mode=mode))
                frame = next(iter(sensor))
                depth = ours(frame)
                wrong = score(depth, truth).wrong, score(paper(frame), truth).wrong
                results[mode][place] = Result(score_space(depth, truth), *wrong)
    return results


def share_row(name: str, patches: dict[int, int], most: float) -> None:
    failed = sorted((place for place in patches if patches[place] >= PATCH_PIXELS), key=patches.get, reverse=True)
    worst = ", ".join(f"{place} ({patches[place]} px)" for place in failed[:MOST_LISTED])
    row(name, 100 * len(failed) / len(patches), "%", most=most, beside=worst)


def report(results: dict[int, Result]) -> None:
    spaces = {place: result.space for place, result in results.items()}
    share_row("Places with a phantom within 10 m", {place: it.phantom for place, it in spaces.items()}, 2)
    share_row("Places with a solid in the clear range", {place: it.overlooked for place, it in spaces.items()}, 1)
    clear = sum(it.clear_m for it in spaces.values()) / sum(it.empty_m for it in spaces.values())
    row("Empty space within 10 m shown clear", 100 * clear, "%", least=90)
    wrong = sum(result.wrong for result in results.values()) / len(results)
    paper = sum(result.paper_wrong for result in results.values()) / len(results)
    row("Wrong pixels in a place", wrong, "pixels", beside=f"paper {paper:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="how many places (default: 300)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first place's number")
    parser.add_argument("--model", choices=MODELS, help="default: both")
    parser.add_argument("--mode", choices=MODES, help="default: both")
    parser.add_argument("--unit", type=int, default=0, help="the simulated unit's number (default: 0)")
    parser.add_argument("--lines", help="a ROI memory file, or level (default: the unit's own)")
    asked = parser.parse_args()
    if asked.count < 1 or asked.seed < 0 or asked.unit < 0:
        parser.error("--count must be 1 or more, and --seed and --unit 0 or more")
    print(f"Simulated places: --seed {asked.seed} --count {asked.count} --unit {asked.unit}", flush=True)
    places, modes = range(asked.seed, asked.seed + asked.count), [asked.mode] if asked.mode else list(MODES)
    for model in [asked.model] if asked.model else MODELS:
        query = urlencode({"model": model, "unit": asked.unit} | ({"lines": asked.lines} if asked.lines else {}))
        for mode, results in run(query, modes, places).items():
            heading(f"Model {model}, {mode} mode")
            report(results)
    finish()
