"""What the registers and the ROI memory tell the chip to do."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ads6311_core.errors import DeviceError
from ads6311_core.geometry import COLS, MAX_BINS, SEGMENT_COLS, WINDOW_BINS
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec import timing
from ads6311_drivers.spec.registers import SLOTS, WorkMode
from ads6311_drivers.spec.wire import GREY_ROLLS, WireFormat
from ads6311_sim.board.mcu import Channels
from ads6311_sim.chip.peaks import EchoFormat
from ads6311_sim.optics.roll import Aim, Flash, Roll, join_segments

_LAST_SEGMENT = COLS // SEGMENT_COLS - 1


@dataclass(frozen=True, kw_only=True)
class Program:
    """One image."""

    wire: WireFormat
    first_bin: int
    echo_format: EchoFormat
    zones: tuple[tuple[Roll, ...], ...]
    """The rolls of each zone."""


class _Clocks(NamedTuple):
    system_mhz: float
    overhead_us: float
    exposure_unit_ns: float


@functools.lru_cache(maxsize=4)
def read_program(memory: bytes, xclk_mhz: float, channels: Channels | None, exposure_unit_ns: float) -> Program:
    """Decode the chip's memory. `channels` is None while the MCU keeps the laser off."""
    first_bin = reg.MINBIN_STEP * reg.MINBIN_THRS.read(memory)
    wire = _read_wire(memory, reg.MAXBIN_STEP * (reg.MAXBIN_THRS.read(memory) + 1) - first_bin)
    _check(memory, wire, first_bin)
    clocks = _read_clocks(memory, wire, xclk_mhz, exposure_unit_ns)
    zone_words = reg.zone_words(memory)
    words = np.frombuffer(memory, "<u2", wire.zones * zone_words, reg.ROI_ADDRESS).reshape(wire.zones, -1).tolist()
    zones = tuple(_read_zone(memory, words[zone], zone, wire, clocks, channels) for zone in range(wire.zones))
    form = EchoFormat(wire.echoes, reg.PKS_ECHO_NUM.read(memory) + 1, reg.OUT_RLEN_SEG.read(memory))
    return Program(wire=wire, first_bin=first_bin, echo_format=form, zones=zones)


def _read_wire(memory: bytes, bins: int) -> WireFormat:
    mode = WorkMode(reg.WORK_MODE.read(memory))
    h_rolls = reg.H_ROLL_NUM.read(memory) + 1 if reg.SCAN_MODE.read(memory) else 1
    return WireFormat(
        mode=mode,
        bins=bins,
        echoes=5 if reg.OUT_BIN_NUM.read(memory) else 3,
        zones=reg.V_ROLL_NUM.read(memory) + 1,
        h_rolls=GREY_ROLLS if mode is WorkMode.GREY else h_rolls,
        segments=reg.H_VLD_SEG.read(memory) + 1,
        info_is_line=bool(reg.ONE_DT_MODE.read(memory)),
        whole_images=bool(reg.TX_FRM_MODE.read(memory)),
    )


def _check(memory: bytes, wire: WireFormat, first_bin: int) -> None:
    """Refuse what a real chip would do in a way that is not public, rather than invent it."""
    fewest_bins = WINDOW_BINS if wire.mode is WorkMode.ECHO else 1
    dividers = reg.PLL1_ID, reg.PLL1_FB, reg.MIPIPLL_MS, reg.MIPIPLL_PS
    faults = {
        "WORK_MODE selects ranging": wire.mode is WorkMode.RANGING,
        "SCAN_MODE selects 2D in grey mode": wire.mode is WorkMode.GREY and reg.SCAN_MODE.read(memory),
        "V_PXL_OUT_NUM selects one slot": not reg.V_PXL_OUT_NUM.read(memory),
        "UPSMP_MODE is neither 0 nor 3": reg.UPSMP_MODE.read(memory) not in reg.BINS_PER_CLOCK,
        "MINBIN_THRS and MAXBIN_THRS give no usable window": not fewest_bins <= wire.bins <= MAX_BINS - first_bin,
        "a PLL has a factor of 0": not all(field.read(memory) for field in dividers) or not _lane_multiplier(memory),
        f"VC0_WC and VC1_WC are not both {wire.packet_bytes}": any(
            field.read(memory) != wire.packet_bytes for field in (reg.VC0_WC, reg.VC1_WC)
        ),
        f"VC0_FLNR and VC1_FLNR are not both {wire.csi_frame_lines}": any(
            field.read(memory) != wire.csi_frame_lines for field in (reg.VC0_FLNR, reg.VC1_FLNR)
        ),
    }
    for fault, found in faults.items():
        if found:
            raise DeviceError(f"The simulated chip cannot run, as {fault}. Configure it with ads6311's Settings.")


def _lane_multiplier(memory: bytes) -> int:
    return reg.MIPIPLL_NS_HIGH.read(memory) << 8 | reg.MIPIPLL_NS.read(memory)


def _read_clocks(memory: bytes, wire: WireFormat, xclk_mhz: float, exposure_unit_ns: float) -> _Clocks:
    pll = timing.Pll(reg.PLL1_ID.read(memory), reg.PLL1_FB.read(memory), reg.PLL1_OD.read(memory))
    system_mhz = pll.output_mhz(xclk_mhz)
    lane_mbps = xclk_mhz * _lane_multiplier(memory) / (reg.MIPIPLL_MS.read(memory) * reg.MIPIPLL_PS.read(memory))
    overhead_us = timing.roll_overhead_us(wire, system_mhz, lane_mbps, reg.MIPI_PKTDLY.read(memory))
    overhead_us += timing.READOUT_END_US * (2 ** reg.MIPI_FENDDLY.read(memory) - 1)
    return _Clocks(system_mhz, overhead_us, exposure_unit_ns)


def _read_zone(
    memory: bytes, words: list[int], zone: int, wire: WireFormat, clocks: _Clocks, channels: Channels | None
) -> tuple[Roll, ...]:
    clock_ns = 1000 / clocks.system_mhz
    enabled = reg.PXL_SPAD_OUT_EN.read(memory) | reg.PXL_SPAD_OUT_EN_8.read(memory) << 8
    spads = tuple(spad for spad in range(3 * min(reg.SPADEN_IN3ROWS.read(words) + 1, 3)) if enabled >> spad & 1)
    code = reg.EXPO_PLSWC.read(words), reg.EXPO_PLSWF.read(words)
    width_ns = timing.pulse_width_ns(*code, clocks.system_mhz, reg.PLL1_OD.read(memory))
    channel = channels.of(zone) if channels and reg.TX_EN.read(words) and width_ns > 0 else None
    exposure_ns = round(clocks.exposure_unit_ns * reg.SUB_EXPOTIME.read(words))
    other_us = clocks.overhead_us + reg.IDLE_STEP_US * reg.SUB_IDLETIME.read(words)
    taps = tuple(tap.read(words) for tap in reg.MF_KN)

    coordinates = np.array(words[reg.ZONE_HEADER_WORDS :])
    rows = coordinates >> reg.COORDINATE_ROW.shift & reg.COORDINATE_ROW.maximum
    segments = coordinates >> reg.COORDINATE_SEGMENT.shift & reg.COORDINATE_SEGMENT.maximum
    two_d = reg.SCAN_MODE.read(memory)
    if two_d:  # a slot starts at its coordinate and runs to the right
        rows = rows.reshape(-1, SLOTS, 1).repeat(wire.segments, axis=2)
        segments = np.minimum(segments.reshape(-1, SLOTS, 1) + np.arange(wire.segments), _LAST_SEGMENT)
    shape = -1, SLOTS, wire.segments
    aims = []
    for roll_rows, roll_segments in zip(rows.reshape(shape), segments.reshape(shape), strict=True):
        slots = map(join_segments, roll_rows.tolist(), roll_segments.tolist())
        lit_from = SEGMENT_COLS * int(roll_segments.min()) if two_d else 0
        lit_cols = SEGMENT_COLS * wire.segments if two_d else COLS
        aims.append(
            Aim(
                strips=tuple(strip for slot in slots for strip in slot),
                spads=spads,
                flash=None if channel is None else Flash(channel, lit_from, lit_cols, width_ns),
                period_ns=(reg.EXPO_LASPRD.read(words) + 1) * clock_ns,
                bin_ns=clock_ns / reg.BINS_PER_CLOCK[reg.UPSMP_MODE.read(memory)],
            )
        )
    return tuple(
        Roll(
            aim=aims[index % len(aims)],  # the nine rolls of grey mode share one
            exposure_ns=exposure_ns,
            duration_ns=exposure_ns + round(1000 * other_us),
            taps=taps,
        )
        for index in range(wire.h_rolls)
    )
