"""The report's pictures. No pyplot, so no window opens and no global state changes."""

import base64
import io

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure

from ads6311.calibration import Calibration
from ads6311.station.measure import glare_maps
from ads6311.station.sign import SignTest
from ads6311_core.geometry import COLS, RANGE_M_PER_NS, ROWS

WIDTH_IN, DPI = 10.0, 120
HALO_COLS = 70  # shown on either side of a source
SOURCES = {"left": (ROWS // 2, 20), "middle": (ROWS // 2, COLS // 2), "top right": (12, COLS - 21)}
WRONG = "#ff2d82"


def glare_chart(calibration: Calibration) -> str:
    """The halo of three sources, and the total glare over the field with the bad pixels."""
    gsf, figure = calibration.gsf, Figure((WIDTH_IN, 3.6))
    reach = gsf.reach_rows + 0.5
    for index, (name, source) in enumerate(SOURCES.items()):
        axes = figure.add_axes((0.05, 0.72 - 0.29 * index, 0.42, 0.19))
        halo = gsf.kernels(*source)[0, :, COLS - 1 - HALO_COLS : COLS + HALO_COLS].clip(1e-9)
        extent = (-HALO_COLS - 0.5, HALO_COLS + 0.5, reach, -reach)
        image = axes.imshow(halo, "magma", LogNorm(1e-5, 1e-2), extent=extent, aspect="auto")
        axes.set_title(f"Halo of a source at the {name}", fontsize=10, pad=3)
        axes.tick_params(labelbottom=index == len(SOURCES) - 1)
    axes.set_xlabel("pixels from the source")
    figure.colorbar(image, figure.add_axes((0.48, 0.14, 0.012, 0.77)))
    axes = figure.add_axes((0.6, 0.14, 0.31, 0.77), title="Total glare; dots are bad pixels", xlabel="column")
    image = axes.imshow(
        glare_maps(gsf)[1], "viridis", extent=(0, COLS, ROWS, 0), interpolation="bilinear", aspect="auto"
    )
    axes.plot(*np.nonzero(calibration.bad_pixels)[::-1], ".", color=WRONG, markersize=4)
    figure.colorbar(image, figure.add_axes((0.92, 0.14, 0.012, 0.77)))
    return _embedded(figure)


def pileup_chart(calibration: Calibration) -> str:
    """The pulse, and what pile-up does to a return's count and range."""
    pulse, pileup, figure = calibration.pulse, calibration.pileup, Figure((WIDTH_IN, 3.0))
    shape, counts, shift = figure.subplots(1, 3)
    figure.subplots_adjust(0.07, 0.17, 0.98, 0.9, 0.3)
    times_ns = np.linspace(pulse.start_ns, pulse.quantile_ns(0.995), 200)
    shape.plot(times_ns, np.gradient(pulse.cdf(times_ns), times_ns))
    shape.set(title="Laser pulse", xlabel="ns", ylabel="share of the light per ns")
    decades = np.log10(pileup.flux)
    for row, name in ((0, "dark"), (len(pileup.background) // 2, "sunlit")):
        counts.plot(decades, pileup.counts[row], label=name)
        shift.plot(decades, 100 * RANGE_M_PER_NS * (pileup.shift_ns[row] - pileup.shift_ns[0, 0]))
    counts.set(title="Pile-up: count", xlabel="log10 photons a shot", ylabel="counts a shot")
    shift.set(title="Pile-up: range walk", xlabel="log10 photons a shot", ylabel="cm")
    counts.legend(loc="upper left")
    return _embedded(figure)


def sign_chart(sign: SignTest) -> str:
    """The reflector scene's depth, raw and de-glared."""
    figure = Figure((WIDTH_IN, 2.8))
    rows, cols = (np.flatnonzero(sign.after.judged.any(axis)) for axis in (1, 0))
    shown = np.s_[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] if rows.size else np.s_[:, :]
    near_m, far_m = np.percentile(np.nan_to_num(sign.after.range_m[shown]), (2, 98))
    colours = colormaps["cividis_r"].with_extremes(bad="black")
    for index, (name, view) in enumerate((("Before", sign.before), ("After", sign.after))):
        axes = figure.add_axes((0.01 + 0.455 * index, 0.03, 0.44, 0.85), xticks=[], yticks=[])
        image = axes.imshow(view.range_m[shown], colours, vmin=near_m, vmax=far_m, interpolation="nearest")
        axes.imshow(np.where(view.wrong[shown], 1, np.nan), ListedColormap([WRONG]), interpolation="nearest")
        axes.set_title(f"{name}: {view.wrong.sum():,} wrong of {view.judged.sum():,} pixels")
    figure.colorbar(image, figure.add_axes((0.92, 0.1, 0.012, 0.72)), label="range, m")
    return _embedded(figure)


def _embedded(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DPI)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
