"""The chip's registers and ROI memory. Each is defined once, here.

The same definitions write and read: `SCAN_MODE.read(memory)` takes any mapping or array from address to byte.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Protocol, SupportsInt

from ads6311_core.geometry import BAND_ROWS, ROWS, SPADS_PER_SIDE


class Memory(Protocol):
    """Bytes by register address, or words by their index in a record."""

    def __getitem__(self, address: int, /) -> SupportsInt: ...


@dataclass(frozen=True)
class Field:
    """`width` bits, from bit `shift` of `address` upwards. A wider field runs on into the following addresses."""

    address: int
    shift: int = 0
    width: int = 8
    cell_bits: int = 8
    """Bits at each address: 8 for a register, 16 for a word of ROI memory."""

    @property
    def maximum(self) -> int:
        return (1 << self.width) - 1

    @cached_property
    def addresses(self) -> range:
        return range(self.address, self.address + (self.shift + self.width - 1) // self.cell_bits + 1)

    def read(self, memory: Memory) -> int:
        bits = 0
        for address in reversed(self.addresses):
            bits = bits << self.cell_bits | int(memory[address])
        return bits >> self.shift & self.maximum


def pack(values: Mapping[Field, int]) -> dict[int, int]:
    """The content of every address that these fields touch, in order of first mention. Other bits are 0."""
    cells: dict[int, int] = {}
    for field, value in values.items():
        if not 0 <= value <= field.maximum:
            raise ValueError(f"{value} does not fit in {field}")
        for index, address in enumerate(field.addresses):
            part = value << field.shift >> field.cell_bits * index & (1 << field.cell_bits) - 1
            cells[address] = cells.get(address, 0) | part
    return cells


class WorkMode(IntEnum):
    RANGING = 0
    ECHO = 1
    HISTOGRAM = 2
    GREY = 3


# Scan
TX_FRM_MODE = Field(0x0004, 7, 1)  # a CSI-2 frame holds 0: one roll, 1: a whole image
V_PXL_OUT_NUM = Field(0x0004, 6, 1)  # slots sent per roll, 0: one, 1: six
TRG_I_EN = Field(0x0004, 5, 1)
SINT_EN = Field(0x0004, 4, 1)
SCAN_MODE = Field(0x0004, 3, 1)  # 0: 1D, 1: 2D
WORK_MODE = Field(0x0004, 1, 2)  # a WorkMode
MST_MODE = Field(0x0004, 0, 1)  # 0: slave, 1: master
V_ROLL_NUM = Field(0x000D, 0, 5)  # zones - 1
H_VLD_SEG = Field(0x000E, 4, 4)  # segments per roll - 1
H_ROLL_NUM = Field(0x000E, 0, 4)  # horizontal rolls - 1

# Histogram and echoes
UPSMP_MODE = Field(0x0015, 0, 2)  # a key of BINS_PER_CLOCK
MINBIN_THRS = Field(0x0016)  # the window opens at bin MINBIN_STEP * this
MAXBIN_THRS = Field(0x0017)  # and closes before bin MAXBIN_STEP * (this + 1)
OUT_BIN_NUM = Field(0x001F, 4, 1)  # 0: three echoes of 12 bins, 1: five
OUT_RLEN_SEG = Field(0x001F, 0, 4)  # bins sent before a peak
PKS_ECHO_NUM = Field(0x0020, 1, 3)  # echoes - 1
MF_KNLEN = Field(0x0020, 0, 1)
BINS_PER_CLOCK = {3: 4, 0: 2}
MINBIN_STEP, MAXBIN_STEP = 2, 4

# SPADs and timing circuits
PXL_SPAD_OUT_EN = Field(0x0055)  # bit 3r + c enables SPAD row r, column c of each pixel
PXL_SPAD_OUT_EN_8 = Field(0x0056, 7, 1)  # the ninth SPAD
SPAD_RECHARGE_EN = Field(0x0056, 2, 1)
LASDPW_EN = Field(0x005A, 4, 1)
PHASE_DLY_OPT = Field(0x005A, 1, 3)
REFTDC_DLY_EN = Field(0x005A, 0, 1)

# Clocks. A PLL gives XCLK * FB / ID / 2^(OD + 1), and a lane XCLK * NS / (MS * PS). PLL1 is the system clock.
SYSCLK1M_DIV = Field(0x0005, 0, 9)  # system clock in MHz - 1
XCLK1M_DIV = Field(0x0006, 2, 6)
PLL0_ID, PLL0_OD, PLL0_FB = Field(0x006A, 4, 3), Field(0x006A, 0, 2), Field(0x006B)
PLL1_ID, PLL1_OD, PLL1_FB = Field(0x006E, 4, 3), Field(0x006E, 0, 2), Field(0x006F)
MIPIPLL_NS_HIGH, MIPIPLL_NS = Field(0x0074, 0, 1), Field(0x0075)
MIPIPLL_MS, MIPIPLL_PS = Field(0x0077, 5, 3), Field(0x0077, 0, 5)
TXESC_DTY, TXESC_CNT = Field(0x0079, 5, 3), Field(0x0079, 0, 5)

# CSI-2 output
MIPI_FENDDLY = Field(0x001B, 6, 2)  # 4 * 2^n us at the end of a read-out
MIPI_PKTDLY = Field(0x001B, 0, 6)  # us between packet pairs
ONE_DT_MODE = Field(0x001C, 0, 1)  # the info packet is 0: of type 0x30, 1: a RAW12 line
VC0_WC, VC1_WC = Field(0x0118, 0, 16), Field(0x011A, 0, 16)  # bytes per packet
VC0_FLNR, VC1_FLNR = Field(0x0128, 0, 13), Field(0x012A, 0, 13)  # lines per CSI-2 frame
VC0_THRESHOLD, VC1_THRESHOLD = Field(0x0150), Field(0x0151)

# Public scripts write these without comment, so their names and roles are inferred.
START = Field(0x0007)  # 1 starts, 0 stops
CONFIG_SWITCH = Field(0x000A)  # 0 while a configuration is written, then 1
SUPPLY_SETUP = Field(0x0063)
PLL0_ENABLE, PLL1_ENABLE = Field(0x0069), Field(0x006D)
UNEXPLAINED_SYSTEM = {
    0x0008: 0x00,
    0x000B: 0x8A,
    0x000C: 0x8A,
    0x0021: 0xC6,
    0x0022: 0x14,
    0x0023: 0xFF,
    0x0024: 0x05,
    0x0025: 0x00,
    0x002A: 0x81,
    0x0054: 0xD2,
    0x0057: 0x04,
    0x0058: 0x00,
    0x00A7: 0x01,
}
UNEXPLAINED_CSI = {0x0104: 0x0C, 0x0108: 0xFA, 0x010C: 0x05, 0x010D: 0x05, 0x0114: 0x2C, 0x0115: 0x2C}

# The documented registers that do not power up as 0.
POWER_ON = {
    0x0004: 0x40,
    0x0005: 0xF9,
    0x001F: 0x04,
    0x0020: 0x04,
    0x0056: 0x04,
    0x006A: 0x32,
    0x006B: 0xFA,
    0x006E: 0x31,
    0x006F: 0x7D,
    0x0075: 0x54,
    0x0077: 0x41,
    0x0079: 0xCE,
    0x022B: 2,
    0x022D: 50,
    0x022E: 17,
}

# ROI memory: 16-bit words, low byte first. Each zone is a header and then six coordinates for each segment (1D, at
# index slot * segments + segment) or for each horizontal roll (2D, at index roll * 6 + slot).
ROI_ADDRESS = 0x1000
ROI_MAX_WORDS = 3488
MEMORY_BYTES = ROI_ADDRESS + 2 * ROI_MAX_WORDS
ZONE_HEADER_WORDS = 13
SLOTS = BAND_ROWS

# Header fields, addressed by word within the zone. T is the period of the system clock.
SUB_EXPOTIME = Field(0, 0, 12, 16)
SUB_IDLETIME = Field(1, 0, 12, 16)  # in steps of IDLE_STEP_US
EXPO_LASPRD = Field(2, 0, 12, 16)  # laser period = (this + 1) * T
EXPO_PLSWC = Field(3, 5, 6, 16)  # pulse width = (PLSWC + 1) * T - PLSWF * T / (8 * 2^(PLL1_OD + 1))
EXPO_PLSWF = Field(3, 0, 5, 16)  # at most MAX_PLSWF
TX_EN = Field(4, 2, 4, 16)  # a bit for each laser trigger output
SPADEN_IN3ROWS = Field(4, 0, 2, 16)  # SPAD rows per slot - 1
MF_KN = tuple(Field(5 + tap // 2, 8 * (tap % 2), 8, 16) for tap in range(16))  # matched-filter taps
IDLE_STEP_US = 10
MAX_IDLE_US = SUB_IDLETIME.maximum * IDLE_STEP_US
MAX_PLSWF = 16

# Fields of one coordinate word: `COORDINATE_ROW.read([word])`.
COORDINATE_SEGMENT = Field(0, 10, 4, 16)
COORDINATE_ROW = Field(0, 0, 10, 16)  # the top SPAD row of the slot
ROW_OFF = ROWS * SPADS_PER_SIDE  # the row of a slot that reads nothing


def zone_words(memory: Memory) -> int:
    """The length of each zone in the ROI memory of a chip with these registers."""
    return ZONE_HEADER_WORDS + SLOTS * ((H_ROLL_NUM if SCAN_MODE.read(memory) else H_VLD_SEG).read(memory) + 1)
