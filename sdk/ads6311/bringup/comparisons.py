"""Tests of our guesses about echo mode, against histograms of the same still scene, whose layout is public."""

import numpy as np
from numpy.typing import NDArray

from ads6311.bringup.findings import Check, Verdict
from ads6311_core.geometry import WINDOW_BINS, WINDOW_LEAD_BINS
from ads6311_drivers.frames import EchoFrame, HistogramFrame
from ads6311_drivers.settings.guesses import Guesses
from ads6311_drivers.spec.wire import POSITION_STEPS

Counts = NDArray[np.float64]

SIGMAS = 5.0
FEWEST_PIXELS = 30  # for a median to mean something
STRONG_COUNTS = 60  # in a window, above the ambient level: enough to show a pulse's shape and place
MOST_MISFIT = 2.5  # two Poisson draws of the same light give 1; the rest allows for a laser that drifts
MOST_SHIFT_BINS = 16
LEAST_LIGHT = 0.1  # of that in the fullest bins near the windows
AMBIENT_TOLERANCE = 0.2  # lamps flicker, and a wrong divisor is likely to be off by a factor of 1.3 or more
FEWEST_AMBIENT_COUNTS = 2500  # their noise is a tenth of that tolerance
FEWEST_TWINS = 5

AIM = "Aim at a still scene 1 to 5 m away, with upright edges in the middle of the view, and run this again."
REPORT_IT = "Use mode='histogram' for now, and send us this report."


def misfit(a: Counts, b: Counts) -> Counts:
    """Chi-square per bin along the last axis, for two draws of the same Poisson means."""
    total = a + b
    result: Counts = ((a - b) ** 2 / np.maximum(total, 1)).sum(-1) / np.maximum((total > 0).sum(-1), 1)
    return result


class StrongEchoes:
    """The first echo of each pixel where that is strong, and the same bins of a histogram frame."""

    def __init__(self, echoes: EchoFrame, histograms: HistogramFrame) -> None:
        self._histograms, self._first_bin = histograms.histograms, histograms.sampling.first_bin
        usable = echoes.measured & histograms.measured & (echoes.window_start[..., 0] >= 0)
        ambient = np.median(self._histograms[usable], axis=-1)
        usable[usable] = echoes.windows[usable, 0].sum(-1) - WINDOW_BINS * ambient >= STRONG_COUNTS
        self.rows, self.cols = np.nonzero(usable)
        self.starts = echoes.window_start[usable, 0].astype(np.int64)
        self.windows = echoes.windows[usable, 0].astype(np.float64)

    def __len__(self) -> int:
        return len(self.rows)

    def expected(self, *, shift: int = 0, swapped: bool = False) -> Counts:
        bins = (self.starts + shift - self._first_bin)[:, None] + np.arange(WINDOW_BINS)
        bins = bins.clip(0, self._histograms.shape[-1] - 1)
        return np.asarray(self._histograms[self.rows[:, None], self.cols[:, None] ^ swapped, bins], np.float64)

    def best_shift(self) -> int:
        """The bins by which the windows lie later in the histogram than the decoder put them."""
        shifts = sorted(range(-MOST_SHIFT_BINS, MOST_SHIFT_BINS + 1), key=abs)
        # Scaled down to bins that hold next to nothing, any window would fit them.
        least = LEAST_LIGHT * max(self.expected(shift=shift).sum() for shift in shifts)
        lit = [shift for shift in shifts if self.expected(shift=shift).sum() >= least]
        return min(lit, key=lambda shift: np.median(self.shape_misfit(shift)))

    def shape_misfit(self, shift: int, *, swapped: bool = False) -> Counts:
        """Whatever the windows' overall scale, so that one wrong guess does not fail the checks of the others."""
        expected = self.expected(shift=shift, swapped=swapped)
        return misfit(self.windows * (expected.sum() / self.windows.sum()), expected) / max(expected.mean(), 1e-9)


def check_scene(before: HistogramFrame, after: HistogramFrame) -> Check:
    """Whether the laser's light comes back, and the same at both ends of the comparison."""
    usable = before.measured & after.measured
    first, second = before.histograms[usable], after.histograms[usable]
    peaks = (first + second).argmax(-1)[:, None] + np.arange(WINDOW_BINS) - WINDOW_LEAD_BINS
    a, b = (np.take_along_axis(h, peaks.clip(0, h.shape[-1] - 1), -1).astype(np.float64) for h in (first, second))
    ambient = WINDOW_BINS * first.mean(-1)
    strong = (a + b).sum(-1) / 2 - ambient >= STRONG_COUNTS + SIGMAS * np.sqrt(ambient)
    seen = f"{strong.sum()} of {usable.sum()} pixels have a strong return"
    if strong.sum() < FEWEST_PIXELS:
        advice = f"{AIM} If nothing comes back then, check the lens cap, the laser's cable and `laser_outputs`."
        return Check("scene", Verdict.WARN, f"Only {seen}.", advice)
    if np.median(misfit(a[strong], b[strong])) > MOST_MISFIT:
        return Check("scene", Verdict.WARN, "The returns changed between two histogram frames.", AIM)
    return Check("scene", Verdict.PASS, f"{seen}, and they hold still.")


def check_echoes(echoes: EchoFrame, histograms: HistogramFrame, guesses: Guesses) -> list[Check]:
    """Column order, the windows' place and their counts."""
    strong = StrongEchoes(echoes, histograms)
    if len(strong) < FEWEST_PIXELS:
        detail = f"The histograms show strong returns, but only {len(strong)} pixels have a strong first echo."
        return [Check("echo-counts", Verdict.FAIL, detail, REPORT_IT)]
    shift = strong.best_shift()
    order = _check_column_order(strong, shift, guesses)
    if shift:
        detail = f"Echo windows match the histograms {abs(shift)} bins {'later' if shift > 0 else 'earlier'}."
        place = Check("echo-windows", Verdict.FAIL, detail, REPORT_IT)
    else:
        place = Check("echo-windows", Verdict.PASS, f"{len(strong)} windows lie where the histograms have them.")
    expected = strong.expected(shift=shift, swapped=order.verdict is Verdict.FAIL)
    found = float(np.median(misfit(strong.windows, expected)))
    detail = (
        f"Echo windows hold {strong.windows.sum() / max(expected.sum(), 1):.2f} times the histograms' counts, "
        f"with a misfit of {found:.1f} (1 is noise alone)."
    )
    if found > MOST_MISFIT:
        return [order, place, Check("echo-counts", Verdict.FAIL, f"{detail} They are not raw counts.", REPORT_IT)]
    return [order, place, Check("echo-counts", Verdict.PASS, detail)]


def _check_column_order(strong: StrongEchoes, shift: int, guesses: Guesses) -> Check:
    """A sign test: where neighbours look alike, either fits better equally often."""
    votes = np.sign(strong.shape_misfit(shift, swapped=True) - strong.shape_misfit(shift))
    sigmas = votes.sum() / np.sqrt(max(int(np.count_nonzero(votes)), 1))
    if sigmas >= SIGMAS:
        return Check("column-order", Verdict.PASS, f"Echoes match their own column ({sigmas:.0f} sigma).")
    if sigmas > -SIGMAS:
        return Check("column-order", Verdict.SKIP, "Neighbouring columns look too much alike to tell.", AIM)
    detail = f"Echoes match the neighbouring column ({-sigmas:.0f} sigma), so pairs of columns are swapped."
    return corrected("column-order", detail, echo_odd_column_first=not guesses.echo_odd_column_first)


def check_position_origin(whole: EchoFrame, late: EchoFrame, guesses: Guesses) -> Check:
    """`late` has a bin window that opens later than that of `whole`. The echoes must stay where they were."""
    opened = late.sampling.first_bin - whole.sampling.first_bin
    start, moved = whole.window_start[..., 0], late.window_start[..., 0]
    counts = whole.windows[..., 0, :]
    strong = counts.sum(-1) - WINDOW_BINS * counts.min(-1).astype(np.int64) >= STRONG_COUNTS
    usable = strong & late.measured & (moved >= 0) & (start >= late.sampling.first_bin + opened)
    if usable.sum() < FEWEST_PIXELS:
        return Check("position-origin", Verdict.SKIP, "Too few strong echoes are far enough away.", AIM)
    shift = round(float(np.median((moved - start)[usable])))
    detail = f"Echoes move by {shift} bins when the bin window opens {opened} bins later."
    if not shift:
        return Check("position-origin", Verdict.PASS, detail)
    if shift == (opened if guesses.positions_from_window else -opened):
        return corrected("position-origin", detail, positions_from_window=not guesses.positions_from_window)
    return Check("position-origin", Verdict.FAIL, detail, "Keep first_bin=0, and send us this report.")


def check_ambient(echoes: EchoFrame, histograms: HistogramFrame, guesses: Guesses) -> Check:
    """Both frames are taken with the laser off, so every count is ambient."""
    usable = echoes.measured & histograms.measured
    counts, told = histograms.histograms[usable], echoes.ambient[usable]
    if counts.sum() < FEWEST_AMBIENT_COUNTS:
        return Check("ambient", Verdict.SKIP, "It is too dark to tell.", "Light the scene with daylight or halogen.")
    ratio = float(told.mean() / counts.mean())
    detail = f"The ambient field is {ratio:.2f} times the histograms' {counts.mean():.3g} counts a bin."
    # Pairs of columns are summed, so that their order does not matter here.
    a, b = (values.reshape(-1, 2).sum(-1) for values in (told * (counts.shape[-1] / (ratio or 1)), counts.sum(-1)))
    spread = np.mean((a - b) ** 2 / np.maximum(a + b, 1))
    coarseness = 1 + counts.shape[-1] / max(ratio * guesses.ambient_bins, 1)  # a sum of fewer bins is noisier
    if ratio * guesses.ambient_bins < 0.5 or spread > MOST_MISFIT * coarseness:
        return Check("ambient", Verdict.FAIL, f"{detail} It does not follow them from pixel to pixel.", REPORT_IT)
    if abs(ratio - 1) > AMBIENT_TOLERANCE:
        return corrected("ambient", detail, ambient_bins=round(ratio * guesses.ambient_bins))
    return Check("ambient", Verdict.PASS, detail)


def check_missing_echoes(dim: EchoFrame, guesses: Guesses) -> Check:
    """`dim` has about one photon a pixel, so most echoes are missing. A mark taken for an echo comes in twins."""
    starts = np.sort(dim.window_start[dim.measured], axis=-1)
    twins = starts[:, 1:][(starts[:, 1:] == starts[:, :-1]) & (starts[:, 1:] >= 0)]
    if len(twins) and (tally := np.bincount(twins)).max() >= FEWEST_TWINS:
        start = int(tally.argmax())
        detail = f"{tally.max()} pixels in the dark have the same echo twice, from bin {start} on."
        origin = dim.sampling.first_bin if guesses.positions_from_window else 0
        peak = origin if start == dim.sampling.first_bin else start + WINDOW_LEAD_BINS
        return corrected("missing-echoes", detail, no_echo_position=POSITION_STEPS * (peak - origin))
    if (missing := int((starts[:, 1] < 0).sum())) < FEWEST_PIXELS:
        return Check("missing-echoes", Verdict.SKIP, "Nearly every pixel has echoes, even at the shortest exposure.")
    return Check("missing-echoes", Verdict.PASS, f"{missing} pixels in the dark lack echoes, and none is invented.")


def corrected(name: str, detail: str, **correction: float) -> Check:
    """A failure that a value of `Guesses` puts right."""
    lines = ", ".join(f"`{key} = {str(value).lower()}`" for key, value in correction.items())
    advice = f"Put {lines} under [settings.guesses] in the rig file, and send us this report."
    return Check(name, Verdict.FAIL, detail, advice, correction)
