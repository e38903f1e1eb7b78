"""The chip's clocks, and how long it takes over a roll."""

import math
from dataclasses import dataclass

from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.registers import WorkMode
from ads6311_drivers.spec.wire import CHANNELS, WireFormat

LANES = 4
LANE_RATES_MBPS = (800, 1000, 1200, 1500)

# The link's pause around a packet, in bit times of a lane. It is about 1 us; this value gives the known read-out times.
PACKET_GAP_BITS = 1110
READOUT_END_US = 4  # with MIPI_FENDDLY = 0
MASK_CLOCKS, MASK_CLOCKS_PER_SEGMENT, CLEAR_CLOCKS = 75, 60, 684
ECHO_PAIR_CLOCKS, HISTOGRAM_PAIR_CLOCKS = 58, 48  # on top of those for the bins and words


@dataclass(frozen=True)
class Pll:
    input_divider: int
    feedback: int
    output_divider: int

    def output_mhz(self, xclk_mhz: float) -> float:
        return xclk_mhz * self.feedback / self.input_divider / (2 << self.output_divider)


# By reference clock in MHz, then by nominal system clock in MHz or lane rate in Mbit/s.
PLL0 = {24: Pll(3, 250, 2), 25: Pll(2, 160, 2)}
PLL1 = {
    24: {330: Pll(2, 55, 0), 250: Pll(3, 125, 1), 200: Pll(3, 100, 1)},
    25: {330: Pll(3, 80, 0), 250: Pll(2, 80, 1), 200: Pll(2, 64, 1)},
}
MIPI_PLL = {  # NS, MS, PS
    24: {800: (200, 3, 2), 1000: (84, 2, 1), 1200: (100, 2, 1), 1500: (125, 2, 1)},
    25: {800: (192, 3, 2), 1000: (80, 2, 1), 1200: (96, 2, 1), 1500: (120, 2, 1)},
}
ESCAPE_DIVIDERS = {330: (7, 16), 250: (6, 14), 200: (6, 11)}  # DTY, CNT


def packet_delay_us(wire: WireFormat, system_clock_mhz: int, lane_mbps: int) -> int:
    """The MIPI_PKTDLY that keeps the chip's output FIFO from overflowing."""
    fast = system_clock_mhz == 330
    if wire.mode is WorkMode.GREY:
        return 2
    if wire.mode is WorkMode.HISTOGRAM:
        delays = (15, 11, 11, 11) if fast else (13, 9, 9, 9)
    elif wire.echoes == 3:
        delays = (3, 2, 2, 0) if fast else (2, 1, 0, 0)
    else:
        delays = (5, 3, 2, 2) if fast else (3, 1, 0, 0)
    return delays[LANE_RATES_MBPS.index(lane_mbps)]


def readout_us(wire: WireFormat, clock_mhz: float, lane_mbps: float, delay_us: int) -> float:
    """The time to send one roll's image packets: that of the chip or of the link, whichever is slower."""
    if wire.mode is WorkMode.ECHO:
        chip_us = (wire.bins + wire.packet_words + ECHO_PAIR_CLOCKS) / clock_mhz
    else:
        chip_us = (4 * wire.bins + HISTOGRAM_PAIR_CLOCKS) / clock_mhz
    if delay_us:
        chip_us = math.floor(chip_us) + delay_us
    link_us = CHANNELS * (8 * wire.packet_bytes / LANES + PACKET_GAP_BITS) / lane_mbps
    return wire.packet_pairs * max(chip_us, link_us)


def roll_overhead_us(wire: WireFormat, clock_mhz: float, lane_mbps: float, delay_us: int) -> float:
    """All of a roll but its exposure and idle time."""
    setup_clocks = MASK_CLOCKS + MASK_CLOCKS_PER_SEGMENT * (wire.segments - 1) + CLEAR_CLOCKS
    return setup_clocks / clock_mhz + readout_us(wire, clock_mhz, lane_mbps, delay_us) + READOUT_END_US


def pulse_width_ns(coarse: int, fine: int, clock_mhz: float, output_divider: int) -> float:
    """The width that EXPO_PLSWC and EXPO_PLSWF give, with PLL1's output divider."""
    return (coarse + 1 - fine / (16 << output_divider)) * 1000 / clock_mhz


def nearest_pulse_code(width_ns: float, clock_mhz: float, output_divider: int) -> tuple[int, int]:
    """The EXPO_PLSWC and EXPO_PLSWF whose pulse is nearest to this width."""
    above = min(int(width_ns * clock_mhz / 1000), reg.EXPO_PLSWC.maximum)
    widths = {
        (coarse, fine): pulse_width_ns(coarse, fine, clock_mhz, output_divider)
        for coarse in range(max(above - 1, 0), above + 1)
        for fine in range(reg.MAX_PLSWF + 1)
    }
    return min((code for code in widths if widths[code] > 0), key=lambda code: abs(widths[code] - width_ns))
