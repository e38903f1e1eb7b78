"""How the chip measures. A Settings object that exists is one that the chip can run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ads6311_core.errors import SettingsError
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_BINS, SEGMENT_COLS
from ads6311_core.model import SettingsModel
from ads6311_drivers.frames import Sampling
from ads6311_drivers.settings import feasibility
from ads6311_drivers.settings.guesses import Guesses
from ads6311_drivers.settings.roi import SEGMENTS, Roi
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec import timing
from ads6311_drivers.spec.wire import GREY_ROLLS, WireFormat

__all__ = ["Guesses", "Roi", "Settings"]


Byte = Annotated[int, Field(ge=0, le=255)]
Address = Annotated[int, Field(ge=0, lt=reg.ROI_ADDRESS)]

GOVERNED_ADDRESSES = frozenset(
    address
    for field in vars(reg).values()
    if isinstance(field, reg.Field) and field.cell_bits == 8
    for address in field.addresses
)
"""The registers with a known meaning. Only the named settings may set them, so that those can be trusted."""

BOARD_FIELDS = frozenset({"xclk_mhz", "lane_mbps", "csi_frame", "info_packet", "extra_registers", "guesses"})
"""These describe a board and its receiver, and not a measurement."""


class Settings(SettingsModel):
    """Acquisition settings. docs/settings.md describes each."""

    mode: Literal["echo", "histogram", "grey"] = "echo"
    echoes: Literal[3, 5] = 3
    matched_filter: tuple[Byte, ...] | None = Field(default=None, min_length=len(reg.MF_KN), max_length=len(reg.MF_KN))
    """The taps of the chip's peak finder. None gives a bell as wide as the pulse."""

    exposure: int = Field(default=400, ge=1, le=reg.SUB_EXPOTIME.maximum)
    """Of each roll, in the chip's own unit."""
    laser_period_ns: float = Field(default=1000.0, gt=0, le=1e9)
    """Rounded to whole system clocks; `sampling` has the result."""
    pulse_width_ns: float = Field(default=3.0, gt=0, le=1e9)
    laser_outputs: int = Field(default=0b0011, ge=0, le=reg.TX_EN.maximum)
    """A bit for each of the chip's four laser triggers. 0 keeps the laser off."""

    first_bin: int = Field(default=0, ge=0, le=reg.MINBIN_THRS.maximum * reg.MINBIN_STEP, multiple_of=reg.MINBIN_STEP)
    bins: int = Field(default=MAX_BINS, ge=reg.MINBIN_STEP, le=MAX_BINS)
    wide_bins: bool = False
    """A bin is half a system clock, not a quarter."""

    roi: Roi = Roi()
    scan: Literal["1d", "2d"] = "1d"
    segments_per_roll: int | None = Field(default=None, ge=1, le=SEGMENTS)
    """2D scan only."""

    frame_rate_hz: float | None = Field(default=None, ge=1e-6)
    """Reached by idling after each roll. None runs as fast as `idle_us` allows."""
    idle_us: int = Field(default=0, ge=0, le=reg.MAX_IDLE_US, multiple_of=reg.IDLE_STEP_US)
    sync: Literal["master", "slave"] = "master"
    trigger_input: bool = False

    system_clock_mhz: Literal[330, 250, 200] = 330
    xclk_mhz: Literal[24, 25] = 24
    lane_mbps: Literal[800, 1000, 1200, 1500] = 1000
    csi_frame: Literal["roll", "image"] = "roll"
    info_packet: Literal["short", "line"] = "short"

    extra_registers: tuple[tuple[Address, Byte], ...] = Field(default=(), max_length=reg.ROI_ADDRESS)
    """(address, value) for registers whose meaning is not public, as a module's maker may ask for."""
    guesses: Guesses = Guesses()

    def carry_into(self, other: "Settings") -> "Settings":
        """`other`, with this board's facts wherever it does not state its own. A default could be wrong in silence."""
        other = Settings.model_validate(other)
        unstated = (BOARD_FIELDS & self.model_fields_set) - other.model_fields_set
        return other.replace(**{name: getattr(self, name) for name in unstated}) if unstated else other

    @property
    def pll(self) -> timing.Pll:
        return timing.PLL1[self.xclk_mhz][self.system_clock_mhz]

    @property
    def clock_mhz(self) -> float:
        """The true system clock: "330" is 333.3 MHz from a 25 MHz reference."""
        return self.pll.output_mhz(self.xclk_mhz)

    @property
    def upsampling(self) -> int:
        """UPSMP_MODE"""
        return 0 if self.wide_bins else 3

    @property
    def bin_ns(self) -> float:
        return 1000 / self.clock_mhz / reg.BINS_PER_CLOCK[self.upsampling]

    @property
    def period_clocks(self) -> int:
        return round(self.laser_period_ns * self.clock_mhz / 1000)

    @property
    def pulse_code(self) -> tuple[int, int]:
        """EXPO_PLSWC and EXPO_PLSWF"""
        return timing.nearest_pulse_code(self.pulse_width_ns, self.clock_mhz, self.pll.output_divider)

    @property
    def sampling(self) -> Sampling:
        """With the period and pulse width that the chip really makes."""
        return Sampling(
            bin_width_s=self.bin_ns * 1e-9,
            exposure=self.exposure,
            laser_period_ns=self.period_clocks * 1000 / self.clock_mhz,
            pulse_width_ns=self.true_pulse_width_ns,
            first_bin=self.first_bin,
            band_rows=BAND_ROWS if self.roi.reads_lit_rows and self.rolls_tile_the_roi else 0,
            band_cols=self.segments_per_roll * SEGMENT_COLS if self.segments_per_roll else COLS,
            band_first_col=self.roi.first_segment * SEGMENT_COLS if self.segments_per_roll else 0,
        )

    @property
    def roll_starts(self) -> tuple[int, ...]:
        """The first segment of each roll of a band."""
        return self.roi.roll_starts or self._even_starts

    @property
    def row_table(self) -> tuple[tuple[tuple[int, ...], ...], ...]:
        """[bands, places, slots]: the top SPAD rows in each segment, or in a 2D scan in each roll."""
        return tuple(band * self.places if len(band) == 1 else band for band in self.roi.spad_rows)

    @property
    def wire(self) -> WireFormat:
        return WireFormat(
            mode=reg.WorkMode[self.mode.upper()],
            bins=self.bins,
            echoes=self.echoes,
            zones=self.roi.bands,
            h_rolls=GREY_ROLLS if self.mode == "grey" else len(self.roll_starts),
            segments=self.segments_per_roll or self.roi.segments,
            info_is_line=self.info_packet == "line",
            whole_images=self.csi_frame == "image",
        )

    @property
    def packet_delay_us(self) -> int:
        return timing.packet_delay_us(self.wire, self.system_clock_mhz, self.lane_mbps)

    @property
    def idle_steps(self) -> int:
        """SUB_IDLETIME"""
        if self.frame_rate_hz is None:
            return self.idle_us // reg.IDLE_STEP_US
        return round((1e6 / self.frame_rate_hz / self.wire.rolls - self.busy_us) / reg.IDLE_STEP_US)

    @property
    def roll_time_us(self) -> float:
        """By the timing model."""
        return self.busy_us + self.idle_steps * reg.IDLE_STEP_US

    @property
    def expected_frame_rate_hz(self) -> float:
        """By the timing model, as master."""
        return 1e6 / (self.roll_time_us * self.wire.rolls)

    @property
    def places(self) -> int:
        """Of a band: its segments, or in a 2D scan its rolls."""
        return len(self.roll_starts) if self.scan == "2d" else self.roi.segments

    @property
    def _even_starts(self) -> tuple[int, ...]:
        first, count = self.roi.first_segment, self.roi.segments
        return tuple(range(first, first + count, self.segments_per_roll or count))

    @property
    def rolls_tile_the_roi(self) -> bool:
        """Rolls that come after those add nothing, as the first reading of a segment is the one that is kept."""
        return self.roll_starts[: len(self._even_starts)] == self._even_starts

    @property
    def busy_us(self) -> float:
        """A roll's time, less its idle time."""
        overhead_us = timing.roll_overhead_us(self.wire, self.clock_mhz, self.lane_mbps, self.packet_delay_us)
        return overhead_us + self.exposure * self.guesses.exposure_unit_us

    @property
    def true_pulse_width_ns(self) -> float:
        return timing.pulse_width_ns(*self.pulse_code, self.clock_mhz, self.pll.output_divider)

    @field_validator("mode", mode="before")
    @classmethod
    def _refuse_ranging(cls, mode: Any) -> Any:
        if isinstance(mode, str) and mode == "ranging":
            raise SettingsError("Ranging mode cannot be decoded, as its layout is not public. Use mode='echo'.")
        return mode

    @model_validator(mode="after")
    def _check(self) -> Self:
        feasibility.check(self)
        for address, _ in self.extra_registers:
            if address in GOVERNED_ADDRESSES:
                raise SettingsError(
                    f"Register {address:#06x} follows from the other settings, so extra_registers cannot set it. "
                    "Change the setting that it belongs to."
                )
        return self
