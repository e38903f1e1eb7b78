"""The default method beside the published one, against the truth, on every case in deglaring/cases.py.

"Tuned" is the published method with the confidence threshold that is best for each scene. Name cases as arguments to
run only those. Exits 1 on a miss.
"""

import functools
import itertools
import sys
from dataclasses import replace

import numpy as np
from deglaring.cases import ALL_SCENES, CASES, Case
from deglaring.figures import Judge
from harness import finish, heading, row

import ads6311
from ads6311.scoring import ghost_pixels
from ads6311_sim import Unit
from ads6311_sim.true_glare import TrueGlare

RISKS = (0, 1e-4, 1e-3, 1e-2, 1)
Figures = dict[str, float]


def run(case: Case, risks: list[np.ndarray]) -> dict[str, list[Figures]]:
    """Each contestant's figures for each scene. Adds [(stated risk, wrong), ranged pixels] to `risks`."""
    with ads6311.SimulatedSensor(unit=case.unit, settings=case.settings) as sensor:
        calibration = sensor.find_calibration()
    ours, paper = ads6311.Deglarer(calibration), ads6311.Deglarer(calibration, "paper")
    unit = case.unit if isinstance(case.unit, Unit) else Unit.draw(case.unit)
    unit, results = replace(unit, halo=unit.halo.with_dirt(case.dirt)) if case.dirt else unit, {}
    for scene in case.scenes:
        with ads6311.SimulatedSensor(ALL_SCENES[scene], unit, case.settings) as sensor:
            frame = next(itertools.islice(sensor, 1, None))  # confidence was fitted on the noise of the first
            shots = calibration.pulses(frame.sampling) * frame.sampling.spads_per_pixel
            judge = Judge(sensor.truth(), TrueGlare(sensor.module), shots)
        depth, published = ours(frame), paper(frame)
        for who, result in (("ours", depth), ("paper", published), ("tuned", judge.tuned(published))):
            results.setdefault(who, []).append(judge.figures(result))
        ranged = np.isfinite(depth.range_m)
        risks.append(np.stack([1 - depth.confidence[ranged], ghost_pixels(depth, judge.truth)[ranged]]))
    return results


def column(results: dict[str, list[Figures]], name: str, who: str = "ours") -> np.ndarray:
    return np.array([figures[name] for figures in results[who]], float)


def report(results: dict[str, list[Figures]]) -> None:
    of = functools.partial(column, results)
    wrong, tuned = of("wrong"), of("wrong", "tuned")
    beside = f"{wrong.sum():,.0f}; tuned {tuned.sum():,.0f}; paper {of('wrong', 'paper').sum():,.0f}"
    row("Wrong pixels over tuned's", wrong.sum() / tuned.sum(), most=0.1, beside=beside)
    row("Most beyond tuned's in one scene", (wrong - tuned).max(), "pixels", most=25)
    row("Pixels ranged right over the paper's", of("found").sum() / of("found", "paper").sum(), least=1)
    row("RMS error over the paper's", of("rmse_m").sum() / of("rmse_m", "paper").sum(), most=0.2)
    row("Median error over the paper's", of("median_m").sum() / of("median_m", "paper").sum(), most=1.02)
    row("Share of people ranged right", np.nanmean(of("people")), least=np.nanmean(of("people", "paper")))
    row("The same for buried surfaces", np.nanmean(of("buried")), least=0.95 * np.nanmean(of("buried", "paper")))
    row("Share of sheeting within 5 cm", np.nanmean(of("sheeting")), least=0.98)
    row("Share of hidden surfaces ranged or blinded", np.nanmean(of("accounted")), least=0.98)


def report_trust(results: dict[str, list[Figures]], risks: np.ndarray) -> None:
    of = functools.partial(column, results)
    heading("Status, over all cases")
    hiding, marked = of("hiding").sum(), of("marked").sum()
    row(
        "Unranged in glare, and not blinded",
        of("unmarked").sum(),
        "pixels",
        most=hiding / 1e3,
        beside=f"of {hiding:,.0f}",
    )
    row("Most blinded with next to no glare in one scene", of("overmarked").max(), "pixels", most=25)
    row(
        "Blinded at a range that has none",
        of("misplaced").sum(),
        "pixels",
        most=marked / 100,
        beside=f"of {marked:,.0f}",
    )
    people, paper = of("people_pixels").sum(), of("erased", "paper").sum()
    beside = f"of {people:,.0f}; paper {paper:,.0f}"
    row("On people, and free or too far with no mark", of("erased").sum(), "pixels", most=people / 1e3, beside=beside)
    heading("Wrong ranges over those that confidence foretells")
    for low, high in itertools.pairwise(RISKS):
        stated, wrong = risks[:, (risks[0] >= low) & (risks[0] < high)]
        beside = f"{wrong.sum():,.0f} of {len(wrong):,}; foretold {stated.sum():,.0f}"
        row(f"Confidence {1 - high:g} to {1 - low:g}", wrong.sum() / stated.sum(), least=1 / 3, most=3, beside=beside)


if __name__ == "__main__":
    everything, risks = {}, []
    for name in sys.argv[1:] or CASES:
        heading(name)
        report(results := run(CASES[name], risks))
        everything = {who: everything.get(who, []) + figures for who, figures in results.items()}
    report_trust(everything, np.hstack(risks))
    finish()
