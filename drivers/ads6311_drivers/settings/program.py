"""Settings, compiled to the writes that configure the chip."""

import math
from dataclasses import dataclass

import numpy as np

from ads6311_core.geometry import SPADS_PER_SIDE, WINDOW_LEAD_BINS
from ads6311_drivers.links import ControlLink
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec import timing

FIFO_THRESHOLD = 0xC0
FIRST_CSI_ADDRESS = 0x0100  # registers from here on are written after the ROI memory
FILTER_CENTRE_TAP = 7
FILTER_PEAK = 64  # a quarter of a tap's range, as the width of the chip's accumulator is not public


@dataclass(frozen=True)
class Program:
    """Register writes as (address, value), before and after the ROI memory. They do not start the chip."""

    system: tuple[tuple[int, int], ...]
    roi: bytes
    output: tuple[tuple[int, int], ...]

    def write_to(self, control: ControlLink) -> None:
        for address, value in self.system:
            control.write_chip(address, value)
        control.write_chip_block(reg.ROI_ADDRESS, self.roi)
        for address, value in self.output:
            control.write_chip(address, value)


def compile_program(settings: Settings) -> Program:
    """Every register that matters is written, since the power-on values are not certain."""
    early = {address: value for address, value in settings.extra_registers if address < FIRST_CSI_ADDRESS}
    late = {address: value for address, value in settings.extra_registers if address >= FIRST_CSI_ADDRESS}
    system = _clocks(settings) | dict(sorted((_acquisition(settings) | reg.UNEXPLAINED_SYSTEM | early).items()))
    output = _output(settings) | late | reg.pack({reg.CONFIG_SWITCH: 1})
    return Program(tuple(system.items()), _roi_memory(settings), tuple(output.items()))


def _clocks(settings: Settings) -> dict[int, int]:
    pll0, pll1 = timing.PLL0[settings.xclk_mhz], settings.pll
    duty, count = timing.ESCAPE_DIVIDERS[settings.system_clock_mhz]
    return reg.pack(
        {
            reg.SUPPLY_SETUP: 0x11,
            reg.PLL0_ID: pll0.input_divider,
            reg.PLL0_OD: pll0.output_divider,
            reg.PLL0_FB: pll0.feedback,
            reg.PLL0_ENABLE: 0x01,
            reg.PLL1_ID: pll1.input_divider,
            reg.PLL1_OD: pll1.output_divider,
            reg.PLL1_FB: pll1.feedback,
            reg.SYSCLK1M_DIV: settings.system_clock_mhz - 1,
            reg.TXESC_DTY: duty,
            reg.TXESC_CNT: count,
            reg.PLL1_ENABLE: 0x03,
        }
    )


def _acquisition(settings: Settings) -> dict[int, int]:
    wire, two_d = settings.wire, settings.scan == "2d"
    return reg.pack(
        {
            reg.CONFIG_SWITCH: 0,
            reg.TX_FRM_MODE: wire.whole_images,
            reg.V_PXL_OUT_NUM: 1,
            reg.TRG_I_EN: settings.trigger_input,
            reg.SCAN_MODE: two_d,
            reg.WORK_MODE: wire.mode,
            reg.MST_MODE: settings.sync == "master",
            reg.V_ROLL_NUM: wire.zones - 1,
            reg.H_VLD_SEG: wire.segments - 1,
            reg.H_ROLL_NUM: wire.h_rolls - 1 if two_d else 0,
            reg.UPSMP_MODE: settings.upsampling,
            reg.MINBIN_THRS: settings.first_bin // reg.MINBIN_STEP,
            reg.MAXBIN_THRS: (settings.first_bin + settings.bins) // reg.MAXBIN_STEP - 1,
            reg.ONE_DT_MODE: wire.info_is_line,
            reg.OUT_BIN_NUM: settings.echoes == 5,
            reg.OUT_RLEN_SEG: WINDOW_LEAD_BINS,
            reg.PKS_ECHO_NUM: settings.echoes - 1,
            reg.PXL_SPAD_OUT_EN: 0xFF,
            reg.PXL_SPAD_OUT_EN_8: 1,
            reg.SPAD_RECHARGE_EN: 1,
            reg.LASDPW_EN: 1,
            reg.PHASE_DLY_OPT: 7 if settings.pll.output_divider else 3,
        }
    )


def _output(settings: Settings) -> dict[int, int]:
    wire = settings.wire
    ns, ms, ps = timing.MIPI_PLL[settings.xclk_mhz][settings.lane_mbps]
    link = {
        reg.MIPIPLL_NS_HIGH: 0,
        reg.MIPIPLL_NS: ns,
        reg.MIPIPLL_MS: ms,
        reg.MIPIPLL_PS: ps,
        reg.MIPI_PKTDLY: settings.packet_delay_us,
    }
    sizes = {
        reg.VC0_WC: wire.packet_bytes,
        reg.VC1_WC: wire.packet_bytes,
        reg.VC0_FLNR: wire.csi_frame_lines,
        reg.VC1_FLNR: wire.csi_frame_lines,
        reg.VC0_THRESHOLD: FIFO_THRESHOLD,
        reg.VC1_THRESHOLD: FIFO_THRESHOLD,
    }
    return reg.pack(link) | reg.UNEXPLAINED_CSI | reg.pack(sizes)


def _roi_memory(settings: Settings) -> bytes:
    coarse, fine = settings.pulse_code
    header = reg.pack(
        {
            reg.SUB_EXPOTIME: settings.exposure,
            reg.SUB_IDLETIME: settings.idle_steps,
            reg.EXPO_LASPRD: settings.period_clocks - 1,
            reg.EXPO_PLSWC: coarse,
            reg.EXPO_PLSWF: fine,
            reg.TX_EN: settings.laser_outputs,
            reg.SPADEN_IN3ROWS: SPADS_PER_SIDE - 1,
            **dict(zip(reg.MF_KN, settings.matched_filter or _bell(settings), strict=True)),
        }
    )
    rows = np.array(settings.row_table) << reg.COORDINATE_ROW.shift
    segments = np.array(settings.roll_starts)[:, None] + np.arange(settings.wire.segments)
    segments <<= reg.COORDINATE_SEGMENT.shift
    # 2D: [zone, horizontal roll, slot], with each roll's first segment. 1D: [zone, slot, segment].
    coordinates = rows | segments[:, :1] if settings.scan == "2d" else rows.transpose(0, 2, 1) | segments[0]
    headers = np.tile([header[word] for word in range(reg.ZONE_HEADER_WORDS)], (len(rows), 1))
    return np.hstack([headers, coordinates.reshape(len(rows), -1)]).astype("<u2").tobytes()


def _bell(settings: Settings) -> list[int]:
    """Gaussian taps whose full width at half maximum is the pulse's, but at least two bins, to allow for jitter."""
    width_bins = max(settings.pulse_width_ns / settings.bin_ns, 2)
    offsets = range(-FILTER_CENTRE_TAP, len(reg.MF_KN) - FILTER_CENTRE_TAP)
    return [round(FILTER_PEAK * math.exp2(-((2 * offset / width_bins) ** 2))) for offset in offsets]
