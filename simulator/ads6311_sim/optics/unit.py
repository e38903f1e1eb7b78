"""Everything that differs from one module to the next. The SDK above the links never sees these values."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS
from ads6311_core.model import choices
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.spec.mcu_registers import LASER_CHANNELS
from ads6311_sim.halo import Disc, Glow, Halo, Lobe, Skirt
from ads6311_sim.optics.focus import Focus
from ads6311_sim.optics.laser import AnyPulse, Beam, MeasuredBeam, Pulse
from ads6311_sim.optics.lines import draw_lines
from ads6311_sim.scene.lens import Lens

MODELS = ("ideal", "kit")
BIN_PERIOD = 4  # bins, after which their widths repeat
_DEAD_PIXELS = 6
_HOT_PIXELS = 60
_COOLEST_HOT_HZ, _HOTTEST_HZ = 2e4, 3e7
_BLIND_PIXELS = 3  # so hot that they are hardly ever armed
BLIND_HZ = 5e8


@dataclass(frozen=True, kw_only=True)
class DeadTime:
    """A SPAD that fires is blind for a fixed time, and then re-arms after an exponential wait."""

    dead_ns: float = 8.5
    rearm_ns: float = 2.2
    afterpulse: float = 0.0
    """The chance that it fires again as it re-arms, with no light. Grey mode leaves this out."""


@dataclass(frozen=True, kw_only=True, eq=False)
class NearPeak:
    """Laser light that reaches the chip without leaving the module."""

    flux: NDArray[np.float32]
    """[192, 256], photons a shot."""
    paths: tuple[tuple[float, float], ...] = ((4.4, 0.65), (7.2, 0.35))
    """Each path's time of flight in ns, and its share of the light."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Unit:
    """One module. Change a part of it with `dataclasses.replace`. Arrays are [192, 256]."""

    seed: int
    lens: Lens
    halo: Halo
    pulse: AnyPulse
    beam: Beam | MeasuredBeam
    dead_time: DeadTime
    near_peak: NearPeak
    efficiency: NDArray[np.float32]
    """Relative to the mean pixel; 0 for a dead one."""
    dark_hz: NDArray[np.float32]
    """For each SPAD of the pixel."""
    skew_ns: NDArray[np.float32]
    """How late the pixel stamps a photon."""
    laser_power: float = 1.0
    """Relative to an ideal unit's sound laser."""
    exposure_unit_ns: float = 1000.0
    """The real chip's is not public."""
    model: str = "ideal"
    focus: Focus | None = None
    """None is a perfect one, behind which a pixel's SPADs share the mean of their rays."""
    bin_widths: tuple[float, ...] = (1.0,) * BIN_PERIOD
    """Of bins 0 to 3 and so on, relative to their mean."""
    channel_power: tuple[float, ...] = (1.0,) * LASER_CHANNELS
    channel_delay_ns: tuple[float, ...] = (0.0,) * LASER_CHANNELS
    lines: LaserLines | None = None
    """None is level bands from the top down."""

    @property
    def serial(self) -> str:
        return f"SIM-{self.seed:04d}" if self.model == "ideal" else f"SIM-{self.model.upper()}-{self.seed:04d}"

    @classmethod
    def draw(cls, seed: int, model: str = "ideal") -> "Unit":
        """The unit with that number. A "kit" has the flaws and the light that are known of real evaluation kits."""
        if model not in MODELS:
            raise InputError(f"There is no simulated model {model!r}. {choices(model, MODELS)}")
        rng = np.random.default_rng([6311, seed])

        def near(value: float, spread: float) -> float:
            return value * rng.uniform(1 - spread, 1 + spread)

        def smooth_map() -> NDArray[np.float64]:
            """A tilted, bowed surface that spans -0.5 to 0.5."""
            y, x = np.linspace(-1, 1, ROWS)[:, None], np.linspace(-1, 1, COLS)
            surface = np.tensordot(rng.normal(size=5), np.broadcast_arrays(x, y, x * y, x * x, y * y), 1)
            return np.asarray((surface - surface.min()) / np.ptp(surface) - 0.5)

        def scatter(sigma: float, size: tuple[int, ...] = (ROWS, COLS)) -> NDArray[np.float64]:
            return rng.normal(0, sigma, size)

        efficiency, dark_hz = 1 + scatter(0.01), 150 * np.exp(scatter(0.6))
        faulty = rng.choice(ROWS * COLS, _DEAD_PIXELS + _BLIND_PIXELS + _HOT_PIXELS, replace=False)
        dead, blind, hot = np.split(faulty, [_DEAD_PIXELS, _DEAD_PIXELS + _BLIND_PIXELS])
        efficiency.flat[dead] = dark_hz.flat[dead] = 0
        dark_hz.flat[blind] = BLIND_HZ
        dark_hz.flat[hot] = np.exp(rng.uniform(np.log(_COOLEST_HOT_HZ), np.log(_HOTTEST_HZ), len(hot)))
        skew_ns = 0.7 * smooth_map() + scatter(0.05, (COLS,)) + scatter(0.04)
        leak = near(0.02, 0.2) * np.exp(0.8 * smooth_map() + scatter(0.1))
        ideal = cls(
            seed=seed,
            lens=_draw_lens(rng),
            halo=_draw_halo(rng),
            pulse=Pulse(
                delay_ns=near(Pulse.delay_ns, 0.03),
                stretch_ns=near(Pulse.stretch_ns, 0.1),
                arch_power=near(Pulse.arch_power, 0.15),
                jitter_ns=near(Pulse.jitter_ns, 0.15),
                fall_ns=near(Pulse.fall_ns, 0.1),
                tail_share=near(Pulse.tail_share, 0.25),
                tail_ns=near(Pulse.tail_ns, 0.15),
            ),
            beam=Beam(half_width_rows=near(Beam.half_width_rows, 0.04), steepness=near(Beam.steepness, 0.1)),
            dead_time=DeadTime(dead_ns=near(DeadTime.dead_ns, 0.05), rearm_ns=near(DeadTime.rearm_ns, 0.12)),
            near_peak=NearPeak(flux=leak.astype(np.float32)),
            efficiency=efficiency.astype(np.float32),
            dark_hz=dark_hz.astype(np.float32),
            skew_ns=(skew_ns - skew_ns.mean()).astype(np.float32),
        )
        return _as_kit(ideal, rng) if model == "kit" else ideal


def _as_kit(ideal: Unit, rng: np.random.Generator) -> Unit:
    def near(value: float, spread: float) -> float:
        return value * rng.uniform(1 - spread, 1 + spread)

    def spread_by(count: int, least: float, most: float) -> NDArray[np.float64]:
        """With a mean of 0, and the farthest from that between those two."""
        values = rng.uniform(-1, 1, count)
        values -= values.mean()
        return np.asarray(values / np.abs(values).max() * rng.uniform(least, most))

    # The window is a few cm away, and its echo is some five times the ideal unit's near-range peak, which stays.
    power, window = 10.0, near(5.0, 0.3)
    paths = ((near(0.15, 0.3), window), *ideal.near_peak.paths)
    return dataclasses.replace(
        ideal,
        model="kit",
        laser_power=power,
        pulse=Pulse(
            delay_ns=near(Pulse.delay_ns, 0.03),
            stretch_ns=near(3.1, 0.05),
            arch_power=near(0.04, 0.5),
            jitter_ns=near(0.6, 0.1),
            fall_ns=near(0.55, 0.1),
            tail_share=near(0.17, 0.1),
            tail_ns=near(12.0, 0.1),
        ),
        near_peak=NearPeak(
            flux=ideal.near_peak.flux * np.float32((1 + window) / power),
            paths=tuple((time_ns, share / (1 + window)) for time_ns, share in paths),
        ),
        focus=Focus(fall_px=near(Focus.fall_px, 0.05)),
        bin_widths=tuple((1 + spread_by(BIN_PERIOD, 0.02, 0.1)).tolist()),
        channel_power=tuple((1 + spread_by(LASER_CHANNELS, 0.05, 0.15)).tolist()),
        channel_delay_ns=tuple(spread_by(LASER_CHANNELS, 0.05, 0.25).tolist()),
        lines=draw_lines(rng),
    )


def _draw_lens(rng: np.random.Generator) -> Lens:
    zoom = rng.uniform(0.995, 1.015)
    return Lens(
        fx=Lens.fx * zoom,
        fy=Lens.fy * zoom,
        cx=Lens.cx + rng.uniform(-2.5, 1.5),
        cy=Lens.cy + rng.uniform(-2, 2),
        k1=Lens.k1 + rng.uniform(-0.002, 0.004),
        p1=rng.uniform(-3e-4, 3e-4),
        p2=rng.uniform(-3e-4, 3e-4),
    )


def _draw_halo(rng: np.random.Generator) -> Halo:
    """The published halo: a core, a disc 17 pixels in radius, a skirt, and a veil over the whole field."""

    def near(value: float) -> float:
        return value * rng.uniform(0.92, 1.08)

    def tilt() -> tuple[float, float]:
        return rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)

    # Coma: away from the middle, the skirt leans outwards.
    skirt = Lobe(Skirt(near(11.5)), near(2.1e-4), shift_px=near(4.0), tilt=(tilt()[0], 0.8), bow=near(0.3))
    return Halo(
        (
            Lobe(Glow(near(2.5), 4.0), near(6e-3), tilt=tilt(), bow=near(0.35)),
            Lobe(Disc(17.5 + rng.uniform(-0.7, 0.7), 0.7), near(2.5e-4), tilt=tilt(), bow=near(-0.35)),
            skirt,
            dataclasses.replace(skirt, shift_px=-skirt.shift_px, tilt=(skirt.tilt[0], -skirt.tilt[1])),
            Lobe(Glow(near(250.0), 1.0), near(3.1e-5), tilt=tilt(), bow=near(-0.15)),
        )
    )
